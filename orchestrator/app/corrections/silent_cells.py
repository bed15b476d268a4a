"""Checks the alerts about silent cells again, after jobs were excluded or included."""

from collections.abc import Iterator
from itertools import groupby

from sqlalchemy import Connection

from warpwatch_orchestrator.analysis.corrections.episodes import Edit
from warpwatch_orchestrator.model.alerts import Finding, ReportedChange
from warpwatch_orchestrator.model.history import place_of
from warpwatch_orchestrator.store.alerts.judged_cells import last_good_results
from warpwatch_orchestrator.store.corrections.histories import next_similar_job
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record

from .history_review import JobChanges


def review_silences(connection: Connection, changes: JobChanges) -> Iterator[Edit]:
    """If an alert's job is excluded, the next job takes its place, if that lacks the cells too."""
    affected = (change for change in changes.reported if _is_affected(change, changes))
    silent: set[int] = set()  # A cell's last result identifies its silence.
    for alert, group in groupby(affected, lambda change: change.alert):
        own = list(group)
        assert alert.job is not None
        job = read_job_record(connection, alert.job)
        job_id = next_similar_job(connection, job) if job.is_excluded else job.id
        cells = [change.cell for change in own] if job_id else []
        place = place_of(read_job_record(connection, job_id or job.id))
        before, latest = (last_good_results(connection, cells, at) for at in (place, None))
        for change in own:
            last = before.get(change.cell)
            is_back = last != latest.get(change.cell)
            if last is None or last in silent or (is_back and job_id != job.id):
                yield Edit(change, None)
                continue
            silent.add(last)
            is_same = (last, is_back, job_id) == (change.before_result, change.recovered, job.id)
            if not is_same or alert.state == "withdrawn":
                finding = Finding("silence", change.cell, None, last)
                yield Edit(
                    change, finding, is_back, latest[change.cell] if is_back else None, job_id
                )


def _is_affected(change: ReportedChange, changes: JobChanges) -> bool:
    alert = change.alert
    if alert.kind != "silence":
        return False
    if alert.state == "withdrawn":
        return alert.job in changes.entering_jobs or change.before_result in changes.entering
    return alert.job in changes.leaving_jobs or change.cell in changes.cells
