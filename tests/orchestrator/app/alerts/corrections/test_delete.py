"""Deleting jobs and projects, and renaming projects."""

from datetime import UTC, datetime
from unittest.mock import patch

import pytest
import store_snapshots as snapshots
from imported_histories import FAILS, Line, nightly, steady
from judged_jobs import on_both_databases
from sqlalchemy import func, select

from warpwatch.model.errors import Conflict, NotFound
from warpwatch.repository.codebase import Codebase
from warpwatch_orchestrator.app import schedules
from warpwatch_orchestrator.app.corrections.jobs import preview_deletion
from warpwatch_orchestrator.app.corrections.projects import (
    RenameRequest,
    delete_project,
    rename_project,
)
from warpwatch_orchestrator.app.export_results import export
from warpwatch_orchestrator.app.imports.file_rows import ImportOptions
from warpwatch_orchestrator.app.imports.import_results import import_files
from warpwatch_orchestrator.app.projects.project_choice import assign_project
from warpwatch_orchestrator.app.submit import Sender, queue_submission, rerun, submit
from warpwatch_orchestrator.formats.files import open_files
from warpwatch_orchestrator.spec.schedule import ScheduleSpec
from warpwatch_orchestrator.spec.submission import Submission
from warpwatch_orchestrator.spec.trials import ComparisonRequest, Trial
from warpwatch_orchestrator.store.corrections import cascade, exclusions, job_deletion
from warpwatch_orchestrator.store.corrections.projects import list_projects
from warpwatch_orchestrator.store.imports.export_rows import ExportScope
from warpwatch_orchestrator.store.jobs.endings import cancel
from warpwatch_orchestrator.store.jobs.job_queries import read_job_with_spec
from warpwatch_orchestrator.store.sql import tables
from warpwatch_orchestrator.store.sql.database import write_transaction

ADA = Sender("ada", 50)
SMOKE = {"benchmarks": ["builtin:smoke"]}
# The tables that do not refer to a project, each with what a deletion does about it.
NOT_OF_A_PROJECT = {
    *("environments", "uploads"),  # The rows that nothing uses any more are deleted.
    *("fingerprints", "import_keys"),  # The project's name gets a new import key.
    *("kernel_names", "machine_code"),  # All projects share them.
    *("highest_ids", "leases", "outbox", "tokens", "workers"),  # They are the server's.
}
LOGS = ("audit_log", "highest_ids", "import_keys", "fingerprints", "outbox")


def row_counts(database, *ignored):
    with database.connect() as connection:
        return {
            name: connection.scalar(select(func.count()).select_from(table))
            for name, table in tables.metadata.tables.items()
            if name not in (*LOGS, *ignored)
        }


def schedule(database, name, **spec):
    request = ScheduleSpec.model_validate({"cron": "0 2 * * *", "spec": SMOKE | spec})
    schedules.save_schedule(database, name, request, "ada", datetime.now(UTC), replace=False)


def fire_and_cancel(database, name):
    job, _ = schedules.fire_now(database, name, ADA)
    cancel(database, job, "ada")
    return job


def rename(database, old, new):
    return rename_project(database, RenameRequest(project=old, name=new), "ada")


@on_both_databases
def test_a_deleted_job_leaves_no_row_and_its_ids_are_never_used_again(nights, correct):
    database = nights.database
    nights.quiet(100)
    before = row_counts(database, "alerts", "alert_events")
    bad = nights.run({"mm": 130, "typo": 100})
    old_series, old_result = nights.series("typo").id, bad.alert.changes[0].result
    preview = preview_deletion(database, bad.job, whole_import=False)
    assert (preview.jobs, preview.series, preview.alerts) == ([bad.job], 2, 1)
    correct("delete", bad.job)
    assert row_counts(database, "alerts", "alert_events") == before
    with pytest.raises(NotFound):
        correct("delete", bad.job)
    new = nights.run({"mm": 130, "typo": 100})
    assert new.job > bad.job and nights.series("typo").id > old_series
    assert new.alert.changes[0].result > old_result


def test_what_refers_to_a_deleted_job_is_mended(nights, correct):
    database = nights.database
    schedule(database, "nightly")
    first, second = fire_and_cancel(database, "nightly"), fire_and_cancel(database, "nightly")
    again, _ = rerun(database, second, None, ADA)
    correct("delete", second)
    assert schedules.read_schedule(database, "nightly").last_job == first
    assert read_job_with_spec(database, again).rerun_of is None
    sides = {name: SMOKE | {"only_variants": ["default"]} for name in "ab"}
    b, _ = submit(database, ComparisonRequest.model_validate(sides), ADA)
    cancel(database, b, "ada")
    assert preview_deletion(database, b - 1, whole_import=False).jobs == [b - 1, b]


def test_a_bisection_holds_up_the_deletion_and_leaves_its_alert_when_deleted(nights, correct):
    nights.quiet(100)
    bad, trial = nights.run(130), Trial("bisect", {}, None, nights.alerts()[0].id)
    with write_transaction(nights.database) as connection:
        bisection = queue_submission(connection, Submission.model_validate(SMOKE), ADA, trial)
    with pytest.raises(Conflict, match=f"job {bisection} is bisecting"):
        correct("delete", bad.job)
    cancel(nights.database, bisection, "ada")
    correct("delete", bisection)
    assert nights.reread(bad.alert) == bad.alert


@on_both_databases
def test_a_deleted_import_can_be_imported_again_once(nights, load, correct):
    good = nightly(steady(10, 3))
    wrong = [*nightly([20, 20, FAILS]), Line(1, "gemm", 22, good[1].commit)]
    load(good)
    correct("delete", load(wrong).job.id, whole_import=True)
    assert load(good).imported.added == 0
    assert [load(wrong).imported.added for _ in range(2)] == [3, 0]


def test_a_deleted_file_without_dates_can_be_imported_again(nights, correct, tmp_path):
    file = tmp_path / "times.csv"
    file.write_text("name,value,unit\ngemm,10,ms\n")

    def load():
        options = ImportOptions(device="H100")
        return import_files(nights.database, open_files(file, file.name), options).jobs

    correct("delete", *load())
    assert [len(load()) for _ in range(2)] == [1, 0]


@on_both_databases
def test_everything_follows_a_renamed_project(nights, load):
    database, lines = nights.database, nightly(steady(10, 2))
    load(lines)
    nights.quiet(100, 100)
    schedule(database, "named", project="default")
    schedule(database, "unnamed")
    schedule(database, "foreign", project="other")
    earlier = fire_and_cancel(database, "unnamed")
    queued, _ = submit(database, Submission.model_validate(SMOKE), ADA)
    assert rename(database, "default", "kernels").schedules == ["named", "unnamed"]
    new_jobs = [fire_and_cancel(database, "named"), rerun(database, earlier, None, ADA)[0]]
    for job in (read_job_with_spec(database, i) for i in (queued, earlier, *new_jobs)):
        assert (job.project, job.spec["project"]) == ("kernels", "kernels")
    assert nights.run(130, project="kernels").kinds == ["regression"]
    assert load(lines, project="kernels").imported.added == 0
    assert load(lines, project="default").imported.added == 2
    with pytest.raises(Conflict, match="is taken"):
        rename(database, "kernels", "default")


def test_a_repository_follows_its_project_away_from_default_and_back(nights):
    database, codebase = nights.database, Codebase("repo", roots=["a" * 40], files=["bench.py"])

    def project_of_the_repository():
        with write_transaction(database) as connection:
            return assign_project(connection, codebase)

    for name in ("kernels", "default"):
        rename(database, project_of_the_repository(), name)
        assert project_of_the_repository() == name
        assert [project.name for project in list_projects(database)] == [name]


def test_an_export_remembers_renames_and_deletions(nights, load, correct, tmp_path):
    database, lines, file = nights.database, nightly(steady(10, 3)), tmp_path / "all.jsonl"
    correct("delete", load(lines, project="old").job.id)
    rename(database, "old", "new")
    file.write_bytes(b"".join(export(database, "jsonl", ExportScope())))
    snapshots.empty(database)
    import_files(database, open_files(file, file.name), ImportOptions())
    assert [load(lines, project=name).imported.added for name in ("new", "old")] == [1, 3]


def test_what_an_export_brings_back_is_not_imported_twice(nights, load, correct, tmp_path):
    database, lines, file = nights.database, nightly(steady(10, 2)), tmp_path / "all.jsonl"
    job = load(lines).job.id
    file.write_bytes(b"".join(export(database, "jsonl", ExportScope())))
    for delete in (
        lambda: correct("delete", job),
        lambda: delete_project(database, "default", "a"),
    ):
        delete()
        assert import_files(database, open_files(file, file.name), ImportOptions()).added
        assert load(lines).imported.added == 0


@on_both_databases
def test_a_project_is_deleted_whole_even_after_an_interruption(nights, load, correct, monkeypatch):
    database, lines = nights.database, nightly([10, 10, 10, 20, 20, 20])
    nights.quiet(100, project="kept")
    with write_transaction(database) as connection:
        token = {"id": 1, "name": "ci", "role": "read", "digest": "0", "limited": True}
        connection.execute(tables.tokens.insert().values(**token, created_at=datetime.now(UTC)))
    before = row_counts(database)
    nights.quiet(100, project="gone")
    alert = nights.run(130, project="gone").alert
    correct("delete", load(lines, project="gone").job.id)
    schedule(database, "nightly", project="gone")
    with write_transaction(database) as connection:
        project_id = connection.scalar(select(tables.projects.c.id).filter_by(name="gone"))
        connection.execute(tables.token_projects.insert().values(token_id=1, project_id=project_id))
    queued, _ = schedules.fire_now(database, "nightly", ADA)
    with pytest.raises(Conflict, match=f"such as job {queued}"):
        delete_project(database, "gone", "ada")
    cancel(database, queued, "ada")
    monkeypatch.setattr(exclusions, "RESULTS_PER_TRANSACTION", 2)
    with (
        patch.object(job_deletion, "_delete_rows_of_jobs", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        delete_project(database, "gone", "ada")
    delete_project(database, "gone", "ada")
    assert row_counts(database) == before
    with database.connect() as connection:
        assert connection.scalar(select(tables.tokens.c.limited))
        log = connection.execute(select(tables.audit_log).order_by("id")).all()
    assert {entry.project_id for entry in log} == {None} and '"gone"' in log[-1].summary
    report = load(lines, project="gone")
    assert report.imported.added == 6 and min(report.imported.alerts) > alert.id
    with database.connect() as connection:
        assert connection.scalar(select(func.max(tables.projects.c.id))) > project_id


def test_the_deletion_of_a_project_reaches_every_table():
    reached, unvisited = set(), [tables.projects]
    while unvisited:
        reached.add((table := unvisited.pop()).name)
        unvisited += [column.table for column in cascade.references_to(table)]
    assert tables.metadata.tables.keys() - reached == NOT_OF_A_PROJECT
    unlinked = [
        name
        for name, table in tables.metadata.tables.items()
        if "project_id" in table.c and not table.c.project_id.foreign_keys
    ]
    assert unlinked == []


def test_deleting_a_row_of_a_large_table_scans_no_other_table():
    for table in (tables.results, tables.cells, tables.series, tables.environments):
        for column in cascade.references_to(table):
            keys = (*column.table.indexes, column.table.primary_key)
            keys += tuple(c for c in column.table.constraints if c.name.startswith("uq_"))
            assert any(next(iter(key.columns)) is column for key in keys), column
