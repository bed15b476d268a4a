import glob
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest


@pytest.fixture(scope="session")
def postgresql_socket():
    """A server of the tests' own, reached through a socket in a private folder."""
    initdb = shutil.which("initdb") or max(
        glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None
    )
    if not initdb:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "PostgreSQL's initdb is not installed"
        )
    programs = Path(initdb).resolve().parent
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        options = {"check": True, "cwd": folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        setup = [
            "-D",
            "data",
            "-U",
            "tester",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-locale",
            "--no-sync",
        ]
        subprocess.run([programs / "initdb", *setup], **options)
        control = [programs / "pg_ctl", "-D", "data", "-l", "log", "-w"]
        subprocess.run([*control, "-o", f"-k {folder} -h '' -F", "start"], **options)
        yield folder
        subprocess.run([*control, "-m", "immediate", "stop"], **options)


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


class Command:
    """The real command, in a folder and with a state folder of its own, on the CPU."""

    def __init__(self, folder):
        self.folder = folder
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("WARPWATCH_")}
        self.environ = inherited | {
            "WARPWATCH_HOME": str(folder / ".state"),
            "CUDA_VISIBLE_DEVICES": "",
            # Or the tests that run side by side would take turns on one CPU worker's lock.
            "WARPWATCH_NODE_NAME": os.environ.get("PYTEST_XDIST_WORKER", "tests"),
        }

    def start(self, *arguments, **variables):
        return subprocess.Popen(
            [sys.executable, "-m", "warpwatch", *map(str, arguments)],
            cwd=self.folder,
            env=self.environ | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def __call__(self, *arguments, status=0, **variables):
        process = self.start(*arguments, **variables)
        stdout, stderr = process.communicate()
        assert process.returncode == status, stdout + stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def processes(self):
        """Every live process that it started, known by the state folder in their variables."""
        mine = self.environ["WARPWATCH_HOME"]
        everyone = psutil.process_iter(["environ"])
        return [p for p in everyone if (p.info["environ"] or {}).get("WARPWATCH_HOME") == mine]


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
