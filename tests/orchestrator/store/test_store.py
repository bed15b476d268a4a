"""Each test runs on SQLite and on PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, select, text

from warpwatch.model.batch import DeviceInfo
from warpwatch.model.errors import BadInput, NoVerdict
from warpwatch.model.findings import Compilation, Convolution, Sizes, TritonKernel
from warpwatch.model.result import Kernel, Metric, Result, TritonConfig
from warpwatch.repository.git import Commit
from warpwatch.specs.provenance import Provenance
from warpwatch_migrations import VERSION_TABLE
from warpwatch_orchestrator.model.claims import Delivery
from warpwatch_orchestrator.store.jobs.plans import create_job
from warpwatch_orchestrator.store.results.result_queries import read_job_report
from warpwatch_orchestrator.store.sql import tables
from warpwatch_orchestrator.store.sql.database import open_database, write_transaction

CARD, OTHER_CARD = DeviceInfo("H100", "GPU-a", True), DeviceInfo("H100", "GPU-b", True)
TIMED = Result(
    "ok",
    warnings=["drifting"],
    timer="cupti",
    checked=True,
    metrics={"gpu_time": Metric(6.3e-06, "s", 0.002), "peak_memory": Metric(2.0**33 + 1, "B")},
    kernels=[Kernel("void add<float>()", 2, 3.1e-06)],
    triton_configs=[TritonConfig("mm", "(64,)", {"num_warps": 4})],
    samples={"gpu_time": [6.3e-06, 6.332e-06]},
    environment={"driver": "580", "arch_list": ["sm_90"]},
    log="hello",
    compatibility="ptx",
    compilation=Compilation(True, ["size"], [], ["mutated inputs"]),
    sizes=Sizes(53, [16, 472], 0.16),
    triton_kernels=[TritonKernel("mm", "sm_90a", 149, 0, 40960)],
    convolutions=[Convolution("forward", [1], [2], "float16", "Cudnn", True, 2**32 + 1, None)],
)


@pytest.fixture
def new_job(database, matrix_of):
    def new_job(text="", models=("H100",), provenance=Provenance()):  # noqa: B008
        return create_job(database, *matrix_of(text), models, provenance)

    return new_job


def measure_all(job, result=TIMED, device=CARD):
    job.accept([Delivery(dict.fromkeys(job.claim(device, 10**6), result), device, {})])
    job.finish("cancelled", "interrupted")


def count(database, table):
    with database.connect() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def test_the_migrations_give_the_schema_that_the_code_declares(database):
    with database.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        keys = (key for t in tables.metadata.sorted_tables for key in t.foreign_key_constraints)
        is_sqlite = database.dialect.name == "sqlite"
        absent = {
            ("add_fk", key.name) for key in keys if "sqlite_only" in key.info and not is_sqlite
        }
        differences = compare_metadata(context, tables.metadata)
        assert {(kind, item.name) for kind, item in differences} == absent
        if is_sqlite:
            assert connection.scalar(text("PRAGMA journal_mode")) == "wal"


def test_a_result_comes_back_whole(database, new_job):
    measure_all(new_job(provenance=Provenance(Commit("abc"), "main", False)))
    report = read_job_report(database, None, with_attachments=True)
    first = report.results[0]
    assert (report.job.status, report.job.reason, report.job.cells, len(report.results)) == (
        "done",
        None,
        10,
        10,
    )
    assert (first.benchmark, first.mode, first.cache, first.device) == (
        "mm",
        "eager",
        "cold",
        "H100",
    )
    assert first.params == {"provider": "torch", "n": 64, "dtype": "float16"}
    stored = vars(TIMED).keys() - {"files", "machine_code", "profile"}  # Those are stored apart.
    came_back = Result(**{name: getattr(first, name) for name in stored})
    assert came_back == replace(TIMED, environment=first.environment)
    assert report.environments == {
        first.environment: TIMED.environment
        | {"git_commit": "abc", "git_branch": "main", "git_dirty": False, "source_hash": "aa"}
    }


def test_any_text_can_be_stored(database, new_job):
    odd = "'); DROP TABLE jobs; --\0\udc80 µ"
    job = new_job('project: "it\'s; --"\naxes: {provider: ["a\\0b"]}')
    measure_all(job, Result("error", odd, warnings=[odd], log=odd))
    report = read_job_report(database, job.id, with_attachments=True)
    first = report.results[0]
    assert (first.warnings, first.log, first.params["provider"]) == ([odd], odd, "a\0b")
    assert (first.reason, report.job.project) == (
        "'); DROP TABLE jobs; --\\x00\\udc80 µ",
        "it's; --",
    )


def test_a_variants_secrets_are_not_stored(database, new_job):
    new_job("variants: {default: {env: {HF_TOKEN: hunter2, CUDA_LAUNCH_BLOCKING: 1}}}")
    with database.connect() as connection:
        stored = connection.scalar(select(tables.jobs.c.spec))["variants"]["default"]["env"]
    assert stored == {"HF_TOKEN": "(set)", "CUDA_LAUNCH_BLOCKING": "1"}


def test_an_upgrade_continues_a_series_and_a_project_starts_another(database, new_job):
    measure_all(new_job())
    measure_all(new_job(), replace(TIMED, environment={"driver": "590"}), OTHER_CARD)
    sizes = [
        count(database, t)
        for t in (tables.series, tables.points, tables.environments, tables.kernel_names)
    ]
    assert sizes == [20, 40, 2, 1]
    measure_all(new_job("project: other"))
    assert count(database, tables.series) == 40


def test_history_is_in_commit_order_whenever_it_was_measured(database, new_job):
    noon = datetime(2026, 1, 1, 12, tzinfo=UTC)
    for value, hour, depth in [(3, 13, 7), (2, 12, 6), (1, 12, 5), (4, 13, 7)]:
        provenance = Provenance(Commit(f"c{depth}", noon.replace(hour=hour), depth))
        measure_all(new_job(provenance=provenance), Result("ok", metrics={"t": Metric(value, "s")}))
    measure_all(
        new_job(provenance=Provenance(untracked_because="dirty")),
        Result("ok", metrics={"t": Metric(9, "s")}),
    )
    points = tables.points.c
    query = select(points.value).where(points.series_id == 1, points.purpose == "tracked")
    query = query.order_by(points.ordered_at, points.depth, points.measured_at)
    with database.connect() as connection:
        assert list(connection.scalars(query)) == [1, 2, 3, 4]


def test_results_are_visible_as_they_arrive_and_a_cancelled_job_keeps_them(database, new_job):
    job = new_job()
    job.accept([Delivery({min(job.claim(CARD, 1)): TIMED}, CARD, {})])
    assert (
        read_job_report(database, job.id).job.status,
        len(read_job_report(database, job.id).results),
    ) == (
        "running",
        1,
    )
    job.finish("cancelled", "interrupted")
    job.accept([Delivery({1: TIMED}, CARD, {})])
    report = read_job_report(database, job.id)
    assert (report.job.status, report.job.reason, len(report.results)) == (
        "cancelled",
        "interrupted",
        1,
    )


def test_only_one_attempt_at_a_cell_is_accepted(database, new_job):
    job = new_job()
    job.claim(CARD, 1)
    job.requeue_lost([0], [0], score=2)
    job.claim(CARD, 1)
    job.accept([Delivery({0: TIMED}, CARD, {})])
    job.accept([Delivery({0: Result("crashed", "late")}, CARD, {})])
    with database.connect() as connection:
        assert connection.execute(
            select(tables.results.c.attempt, tables.results.c.status)
        ).all() == [(2, "ok")]


def test_a_card_claims_whole_groups_of_its_model_and_first_those_it_had_last_time(new_job):
    job = new_job(models=["H100", "A100"])
    assert list(job.claim(CARD, 1)) == [0, 1, 2, 3]
    assert list(job.claim(DeviceInfo("A100", "GPU-c", True), 5)) == list(range(10, 18))
    job.accept([Delivery(dict.fromkeys(range(4), TIMED), CARD, {})])
    measure_all(job, device=OTHER_CARD)
    again = new_job()
    assert list(again.claim(OTHER_CARD, 1)) == [4, 5, 6, 7]
    assert list(again.claim(CARD, 4)) == [0, 1, 2, 3]
    assert list(again.claim(CARD, 1)) == [9]
    again.release([9])
    assert again.waiting("H100") == 2


def test_several_first_runs_at_once_all_succeed(database_url, matrix_of):
    spec, matrix = matrix_of()

    def run(_):
        with open_database(database_url) as database:
            job = create_job(database, spec, matrix, ["H100"], Provenance(Commit("abc")))
            measure_all(job)
            return len(read_job_report(database, job.id).results)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(4))) == [10] * 4


def test_a_database_from_a_newer_release_is_refused(database, database_url):
    with write_transaction(database) as connection:
        connection.execute(text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'"))
    with pytest.raises(NoVerdict, match="from a newer warpwatch"), open_database(database_url):
        pass


def test_a_job_that_is_not_there_is_bad_input(database, new_job):
    with pytest.raises(BadInput, match="no job is stored yet"):
        read_job_report(database, None)
    new_job()
    with pytest.raises(BadInput, match="The latest is 1"):
        read_job_report(database, 10**30)


def test_a_database_that_cannot_be_reached_is_named_without_its_password(tmp_path):
    with (
        pytest.raises(NoVerdict) as caught,
        open_database(f"postgresql://me:hunter2@/x?host={tmp_path}"),
    ):
        pass
    assert "postgresql+psycopg://me:***@/x" in str(caught.value)
    assert "hunter2" not in str(caught.value)
