"""Fixtures for the orchestrator's tests: databases, the command, the API and recorded results."""

import itertools
import shutil
from pathlib import Path

import psycopg
import pytest
from api_server import serving_api
from processes import Command, PostgreSql

from warpwatch_orchestrator.store.sql.database import open_database


@pytest.fixture(scope="session")
def postgresql_socket():
    with PostgreSql() as server:
        yield server.folder


_numbers = itertools.count()


def _create_database(socket, name, template="template1"):
    with psycopg.connect(host=socket, user="tester", dbname="postgres", autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
    return f"postgresql://tester@/{name}?host={socket}"


# Migrating a store takes longer than most tests. So a test that uses `database` gets a copy of
# one of these two. For a test that uses only a URL, the database is empty.
@pytest.fixture(scope="session")
def postgresql_template(postgresql_socket):
    with open_database(_create_database(postgresql_socket, "migrated")):
        pass
    return "migrated"


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("migrated") / "state"
    with open_database(f"sqlite:///{folder}/store.db"):
        pass
    return folder


@pytest.fixture
def postgresql_url(request, postgresql_socket):
    is_migrated = "database" in request.fixturenames
    template = request.getfixturevalue("postgresql_template") if is_migrated else "template1"
    return _create_database(postgresql_socket, f"store_{next(_numbers)}", template)


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "postgresql":
        return request.getfixturevalue("postgresql_url")
    if "database" in request.fixturenames:
        shutil.copytree(request.getfixturevalue("sqlite_template"), tmp_path / "state")
    return f"sqlite:///{tmp_path}/state/store.db"


@pytest.fixture
def database(database_url):
    with open_database(database_url) as engine:
        yield engine


@pytest.fixture
def warpwatch(tmp_path):
    command = Command(tmp_path)
    yield command
    left = command.processes()
    for process in left:
        process.kill()
    assert left == []


@pytest.fixture
def matrix_of(tmp_path, monkeypatch):
    """Applies a spec's text and flags to two made-up benchmarks. Returns the spec and matrix."""
    from warpwatch.model.benchmark_info import Axis, BenchmarkInfo
    from warpwatch_orchestrator.spec.matrix import Matrix
    from warpwatch_orchestrator.spec.request import Flags, assemble

    axes = {
        "provider": Axis(["torch", "triton"]),
        "n": Axis([64, 128]),
        "dtype": Axis(["float16"], holds_dtypes=True),
    }
    listings = [
        BenchmarkInfo("mm", "/bench.py", "bench.py:1", "aa", axes, versus="torch"),
        BenchmarkInfo(
            "copy", "/bench.py", "bench.py:9", "aa", {"shape": Axis([[1, 2], None])}, ["eager"]
        ),
    ]
    monkeypatch.chdir(tmp_path)

    def matrix_of(text="", **flags):
        Path("job.yaml").write_text("benchmarks: [builtin:smoke]\n" + text)
        request = assemble(["job.yaml"], Flags(**flags))
        return request.spec, Matrix(request, listings)

    return matrix_of


@pytest.fixture
def nightly():
    from recorded_results import recorded

    return recorded()


@pytest.fixture
def store_nightly(nightly):
    """Stores the `nightly` results as a job, and returns its id."""
    from recorded_results import Replay

    from warpwatch.repository.git import Commit
    from warpwatch.specs.provenance import Provenance

    def store_nightly(database):
        job = nightly["job"]
        source = Provenance(Commit(job["commit"]), job["branch"], job["dirty"])
        ledger = Replay(database, nightly["results"], nightly["environments"], source).ledger
        ledger.finish("cancelled", "interrupted")
        return ledger.id

    return store_nightly


@pytest.fixture
def api(database, tmp_path, monkeypatch):
    monkeypatch.setenv("WARPWATCH_HOME", str(tmp_path / "api-state"))  # For the secret key.
    with serving_api(database) as served:
        yield served
