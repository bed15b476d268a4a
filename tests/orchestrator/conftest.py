import itertools
import json
from pathlib import Path

import pytest
from rigs import Command, PostgreSql


@pytest.fixture(scope="session")
def postgresql_socket():
    with PostgreSql() as server:
        yield server.folder


_numbers = itertools.count()


@pytest.fixture
def postgresql_url(postgresql_socket):
    import psycopg

    name = f"store_{next(_numbers)}"
    with psycopg.connect(
        host=postgresql_socket, user="tester", dbname="postgres", autocommit=True
    ) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    return f"postgresql://tester@/{name}?host={postgresql_socket}"


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/state/store.db"
    return request.getfixturevalue("postgresql_url")


@pytest.fixture
def database(database_url):
    from warpwatch_orchestrator.store.database import open_database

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
    """A spec's text and flags, applied to two benchmarks as a runner would list them."""
    from warpwatch.records import Axis, Listing
    from warpwatch_orchestrator.jobs.matrix import Matrix
    from warpwatch_orchestrator.spec.request import Flags, assemble

    axes = {
        "provider": Axis(["torch", "triton"]),
        "n": Axis([64, 128]),
        "dtype": Axis(["float16"], holds_dtypes=True),
    }
    listings = [
        Listing("mm", "/bench.py", "bench.py:1", "aa", axes, versus="torch"),
        Listing(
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
    """`warpwatch run builtin:nightly --json` on an H100, trimmed.

    It keeps a few shapes of each benchmark, and each result's six longest kernels with their names
    cut short. The card's UUID is blanked, and the job's `warnings` are left out.
    """
    return json.loads((Path(__file__).parents[1] / "fixtures" / "nightly-h100.json").read_text())


@pytest.fixture
def store_nightly(nightly):
    """Stores those results as a job, and gives its id."""
    from warpwatch.git import Commit
    from warpwatch.provenance import Provenance
    from warpwatch.records import Axis, Device, Listing, Result, Variant, distinct
    from warpwatch.wire import decode
    from warpwatch_orchestrator.jobs.matrix import Matrix
    from warpwatch_orchestrator.spec.request import Flags, assemble
    from warpwatch_orchestrator.store.ledger.planning import create_job
    from warpwatch_orchestrator.store.ledger.queue import Delivery

    def listing(name, rows):
        axes = {
            axis: Axis(distinct(row["params"][axis] for row in rows)) for axis in rows[0]["params"]
        }
        modes, versus = distinct(row["mode"] for row in rows), rows[0]["params"].get("provider")
        source_hash = nightly["environments"][rows[0]["environment"]]["source_hash"]
        variants = {row["variant"]: Variant() for row in rows}
        return Listing(
            name, "builtin:nightly", "", source_hash, axes, modes, versus, None, variants
        )

    def result(row):
        data = {name: row[name] for name in vars(Result("ok")) if name in row}
        return decode(Result, data | {"environment": nightly["environments"][row["environment"]]})

    def store_nightly(database):
        rows, job = nightly["results"], nightly["job"]
        groups = itertools.groupby(rows, lambda row: row["benchmark"])
        request = assemble(["builtin:nightly"], Flags())
        matrix = Matrix(request, [listing(name, list(group)) for name, group in groups])
        card = Device(rows[0]["device"], "GPU-0", is_gpu=True)
        source = Provenance(Commit(job["commit"]), job["branch"], job["dirty"])
        ledger = create_job(database, request.spec, matrix, [card.model], source)
        positions = ledger.claim(card, len(rows))
        ledger.accept([Delivery(dict(zip(positions, map(result, rows), strict=True)), card, {})])
        ledger.finish("cancelled", "interrupted")
        return ledger.id

    return store_nightly
