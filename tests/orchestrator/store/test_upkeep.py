"""`warpwatch db`, and the databases that earlier schemas left."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from format_examples import RATES
from frozen_databases import RELEASED, thaw
from processes import in_this_process
from sqlalchemy import insert, select, update

import warpwatch_migrations
from warpwatch.model.api.pruning import Pruned
from warpwatch.model.findings import Compilation
from warpwatch.model.json_encoding import encode
from warpwatch_orchestrator.app.alerts.baselines import read_baselines
from warpwatch_orchestrator.app.comparisons.compare import ComparisonQuery, compare
from warpwatch_orchestrator.app.imports.file_rows import ImportOptions
from warpwatch_orchestrator.app.imports.import_results import import_files
from warpwatch_orchestrator.app.projects.notification_targets import list_targets
from warpwatch_orchestrator.app.schedules import list_schedules
from warpwatch_orchestrator.app.summaries.series import list_series
from warpwatch_orchestrator.formats.files import open_files
from warpwatch_orchestrator.model.history import Value
from warpwatch_orchestrator.render.job_document import job_document
from warpwatch_orchestrator.store.alerts.alert_queries import read_alert
from warpwatch_orchestrator.store.corrections.projects import list_projects
from warpwatch_orchestrator.store.jobs.job_queries import JobFilter, list_jobs
from warpwatch_orchestrator.store.jobs.submissions import read_submission, read_upload
from warpwatch_orchestrator.store.jobs.verdicts import ended_unjudged
from warpwatch_orchestrator.store.maintenance.prune import prune
from warpwatch_orchestrator.store.projects.cell_filter import CellFilter
from warpwatch_orchestrator.store.projects.thresholds import list_thresholds
from warpwatch_orchestrator.store.results.result_queries import read_job_report
from warpwatch_orchestrator.store.service import audit_log
from warpwatch_orchestrator.store.service.outbox import list_entries
from warpwatch_orchestrator.store.service.tokens import list_tokens
from warpwatch_orchestrator.store.sql import tables
from warpwatch_orchestrator.store.sql.database import open_database, upgrade_schema
from warpwatch_orchestrator.store.sql.pages import PageRequest

SCHEMAS = warpwatch_migrations.revisions()
READINGS = {
    "results --job 1 --details": lambda db: job_document(
        read_job_report(db, 1, with_attachments=True)
    ),
    "results --job 2 --details": lambda db: job_document(
        read_job_report(db, 2, with_attachments=True)
    ),
    "results --job 5": lambda db: job_document(read_job_report(db, 5)),
    "jobs": lambda db: {"jobs": list_jobs(db, JobFilter(), PageRequest())[0]},
    "schedule": lambda db: {"schedules": list_schedules(db)},
    "token": lambda db: {"tokens": list_tokens(db)},
    "alerts show 1": lambda db: {"alert": read_alert(db, 1)},
    "compare 4": lambda db: compare(db, ComparisonQuery("4")),
    "thresholds": lambda db: {"thresholds": list_thresholds(db, None)},
    "notify": lambda db: {
        "outbox": [vars(e) | {"name": None} for e in list_entries(db, 9)],
        "targets": list_targets(db, None),
    },
    "audit": lambda db: {
        "entries": audit_log.list_entries(db, audit_log.AuditFilter(), PageRequest())[0],
        "more": False,
    },
    "projects": lambda db: {"projects": list_projects(db)},
    "series --retired": lambda db: {
        "series": list_series(db, CellFilter(), None, PageRequest(), "retired")[0],
        "more": False,
    },
}
# These sentences are computed when a record is read, and are not stored.
OLD_WORDING = {
    "Nothing is worse (1 value compared).": "Nothing is worse, in 1 value compared.",
    "each value was re-run 3 times, in new processes": "3 re-runs of each, in fresh processes",
}


def as_then(now, then):
    """Returns `now` without the fields that were added since, and in the wording of `then`."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {name: as_then(now[name], value) for name, value in then.items()}
    if isinstance(then, list) and isinstance(now, list):
        return [as_then(*pair) for pair in zip(now, then, strict=True)]
    return then if isinstance(now, str) and OLD_WORDING.get(now, now) == then else now


@pytest.mark.parametrize("schema", SCHEMAS)
def test_a_frozen_database_opens_whole(schema, database_url, warpwatch, tmp_path):
    printed = thaw(schema, database_url)
    if database_url.startswith("postgresql") and schema == RELEASED:
        refusal = warpwatch("results", status=3, WARPWATCH_DB=database_url).stderr
        assert "`warpwatch db upgrade`" in refusal
        assert warpwatch.json("db", "upgrade", WARPWATCH_DB=database_url)["before"] == schema
    with open_database(database_url, upgrade=False) as database:
        upgrade_schema(database, asked=True)
        for command, then in printed.items():
            assert as_then(json.loads(encode(READINGS[command](database))), then) == then
        job = read_job_report(database, 1).job
        assert (job.cells_done, job.cells_failed) == (job.cells, 1)
        assert (
            job.cells_ok
            == sum(r.status == "ok" for r in read_job_report(database, job.id).results)
            > 0
        )
        if schema >= "0003":
            with database.connect() as connection:
                submission = read_submission(connection, 2).submission
                assert submission.benchmarks == list(read_upload(connection, 2))
        if schema >= "0004":
            assert printed["alerts show 1"]["alert"]["events"][1]["note"] == "it's the µ"
            assert [entry["state"] for entry in printed["notify"]["outbox"]] == ["waiting"]
            (naps,), _ = list_series(database, CellFilter(None, "naps"), "wall_time", PageRequest())
            (step,) = printed["alerts show 1"]["alert"]["changes"]
            assert (naps.id, naps.pinned is None) == (step["series"], False)
        if schema >= "0006":
            (file := tmp_path / "again.csv").write_text(RATES)
            again = import_files(database, open_files(file, file.name), ImportOptions(device="X"))
            assert (again.added, again.already_there) == (0, 2)
    if database_url.startswith("sqlite") and schema != SCHEMAS[-1]:
        (backup,) = tmp_path.glob(f"state/store.db.schema-{schema}-*[0-9]")
        with closing(sqlite3.connect(backup)) as copy:
            assert copy.execute("SELECT * FROM warpwatch_version").fetchall() == [(schema,)]


def test_values_from_before_alerts_are_the_baseline_of_those_taken_the_same_way(database_url):
    thaw("0003", database_url)
    series, points, results = tables.series, tables.points, tables.results
    with open_database(database_url, upgrade=False) as database:
        with database.begin() as connection:  # It was frozen on a CPU, with nothing compiled.
            columns = [column for column in points.c if column.name not in ("method", "mark")]
            query = select(*columns).where(points.c.series_id == 1).order_by(points.c.result_id)
            old = connection.execute(query).mappings().all()
            ids = {}
            for metric in ("gpu_time", "compile_time"):
                added = insert(series).values(cell_id=1, metric=metric, unit="s")
                ids[metric] = connection.scalar(added.returning(series.c.id))
                rows = [
                    {**row, "series_id": ids[metric], "value": n} for n, row in enumerate(old, 1)
                ]
                connection.execute(insert(points), rows)
            for row, timer, cached in zip(old, ("cupti", "events"), (False, True), strict=True):
                findings = {"compilation": Compilation(cached, [], [], [])}
                this = update(results).where(results.c.id == row["result_id"])
                connection.execute(this.values(timer=timer, findings=findings))
        upgrade_schema(database, asked=True)
        levels = {("gpu_time", "cupti"): 1, ("gpu_time", "events"): 2}
        levels |= {("compile_time", ""): 1, ("compile_time", "cached"): 2}
        asked = [Value(0, ids[metric], "add", metric, "s", method, 9) for metric, method in levels]
        with database.connect() as connection:
            found = read_baselines(connection, asked, [], None)
        assert [baseline.level for baseline in found] == pytest.approx(list(levels.values()))
        assert ended_unjudged(database) == []


def test_pruning_drops_samples_and_logs_and_no_value(database_url):
    thaw("0008", database_url)
    in_this_process("db upgrade", WARPWATCH_DB=database_url)
    said = in_this_process("db prune --older-than 9999d --json", WARPWATCH_DB=database_url)
    assert json.loads(said)["results"] == 0
    said = in_this_process("db prune --older-than 90", status=2, WARPWATCH_DB=database_url)
    assert "not an age" in said
    with open_database(database_url) as database:
        before = [read_job_report(database, job) for job in (1, 2)]
        second_began = datetime.fromisoformat(before[1].job.created_at)
        stopped = prune(database, second_began, dry_run=False, should_stop=lambda: True)
        assert stopped == Pruned(0, 0, 0)
        assert [prune(database, second_began, dry_run=dry) for dry in (True, False)] == [
            Pruned(5, 0, 0)
        ] * 2
        logs = [
            [r.log for r in read_job_report(database, job, with_attachments=True).results]
            for job in (1, 2)
        ]
        assert (any(logs[0]), logs[1][0]) == (False, "set up µ\n")
        assert prune(
            database, datetime.max.replace(tzinfo=UTC) - timedelta(1), dry_run=False
        ) == Pruned(7 + len(before[1].reruns), 3, 0)
        assert [read_job_report(database, job) for job in (1, 2)] == before
        with database.connect() as connection:  # The schedule still needs the job's files.
            assert len(connection.execute(select(tables.uploads.c.id)).all()) == 1
