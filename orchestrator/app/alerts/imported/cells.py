"""Finds the imported cells that are failing or silent, and matches them with existing alerts."""

from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime

from sqlalchemy import Connection

from warpwatch_orchestrator.analysis.detection import cadence
from warpwatch_orchestrator.model.alerts import Finding, ReportedChange
from warpwatch_orchestrator.store.alerts import arrivals, imported_series
from warpwatch_orchestrator.store.alerts.arrivals import FailedRun, LastValue

from .review import AlertUpdate, Ending, Review


def review_cells(
    connection: Connection,
    project_id: int,
    reported: Sequence[ReportedChange],
    review: Review,
    cell_ids: Collection[int] = (),
) -> None:
    """Adds to `review`. `reported` are the stored changes that are about whole cells.

    `cell_ids` are the cells that have changed. By default, those of the unjudged jobs.
    """
    imported = cell_ids or imported_series.cells_of_unjudged_jobs(connection, project_id)
    cells = arrivals.history_cells_of(connection, imported)
    last = arrivals.last_values(connection, project_id)
    failing = [c for c in reported if c.kind == "failure" and c.cell in cells]
    _review_failures(arrivals.failures(connection, imported), last, failing, review)
    silent = [
        c for c in reported if c.kind == "silence" and (c.alert.is_imported or c.cell in cells)
    ]
    _review_silence(connection, project_id, last, silent, review)


def _review_failures(
    failures: Mapping[int, Sequence[FailedRun]],
    last: Mapping[int, LastValue],
    reported: Sequence[ReportedChange],
    review: Review,
) -> None:
    """A cell is failing if it has failed since its last value. A second failure confirms that."""
    unmatched = {(change.cell, change.result): change for change in reported}
    for cell, runs in failures.items():
        since = [failure for failure in runs if cell in last and failure.place > last[cell].place]
        matches = [unmatched.pop((cell, failure.run.result), None) for failure in since]
        existing = next(filter(None, reversed(matches)), None)
        if not (existing or any(failure.is_imported for failure in since)):
            continue
        first, good, confirmed = since[0].run, last[cell].result, len(since) > 1
        reason = first.failure_text
        finding = Finding("failure", cell, first.result, good, reason=reason, confirmed=confirmed)
        review.add(
            AlertUpdate(finding, existing, since[1].run.result if confirmed else first.result)
        )
        if not confirmed:
            review.doubtful.add(first.result)
    for change in unmatched.values():
        if change.cell in last and last[change.cell].result != change.before_result:
            review.end(change, Ending("recovered", last[change.cell].result))


def _review_silence(
    connection: Connection,
    project_id: int,
    last: Mapping[int, LastValue],
    reported: Sequence[ReportedChange],
    review: Review,
) -> None:
    runs = arrivals.imported_runs(connection, project_id)
    times = [run.at for run in runs]
    latest_run = times[-1] if times else datetime.fromtimestamp(0, UTC)
    forgotten_at = latest_run - cadence.FORGOTTEN_AFTER
    absent = {
        cell: value
        for cell, value in last.items()
        if forgotten_at <= arrivals.as_run_time(value.place.measured_at) < latest_run
    }
    silent = _silent_since(connection, absent, times)
    existing: dict[int, ReportedChange] = {}
    for change in reported:
        value = last.get(change.cell)
        is_unchanged = value is not None and value.result == change.before_result
        if change.cell in silent and (is_unchanged or change.alert.is_live):
            existing[change.cell] = change
        elif value and not is_unchanged:
            review.end(change, Ending("recovered", value.result))
        elif value and change.alert.is_imported:
            is_forgotten = value.place.measured_at < forgotten_at
            review.end(change, Ending("long ago" if is_forgotten else "not seen"))
    for cell, index in silent.items():
        finding = Finding("silence", cell, None, last[cell].result)
        review.add(AlertUpdate(finding, existing.get(cell), job=runs[index].job))


def _silent_since(
    connection: Connection, absent: Mapping[int, LastValue], run_times: Sequence[datetime]
) -> dict[int, int]:
    """Returns, for each silent cell, the index of the first run at which it counted as silent."""
    series_ids = [value.series for value in absent.values()]
    by_series = arrivals.latest_times(connection, series_ids, cadence.RECENT_ARRIVALS)
    overdue = {
        cell: by_series[value.series]
        for cell, value in absent.items()
        if cadence.run_that_shows_silence(by_series[value.series], run_times) is not None
    }
    silent = {}
    # A cell is not silent while it fails, is run on older commits, or is measured by warpwatch.
    for cell, last_at in arrivals.last_imported_at(connection, overdue).items():
        times = [*overdue[cell], last_at] if last_at > overdue[cell][-1] else overdue[cell]
        if (index := cadence.run_that_shows_silence(times, run_times)) is not None:
            silent[cell] = index
    return silent
