"""The use case of `warpwatch explain`."""

from collections.abc import Iterator
from dataclasses import replace

from sqlalchemy import Connection, Engine

from warpwatch.model.api.alert import Difference
from warpwatch.model.api.result import StoredResult
from warpwatch.model.api.result_diff import ProfileSide, ResultDiff
from warpwatch.model.errors import BadInput, NotFound
from warpwatch.model.labels import cell_label
from warpwatch.model.units import show_change, show_quantity
from warpwatch_orchestrator.analysis.explanation import causes
from warpwatch_orchestrator.analysis.explanation.phrases import show_difference
from warpwatch_orchestrator.store.alerts.alert_queries import read_alert
from warpwatch_orchestrator.store.kernels import profiles
from warpwatch_orchestrator.store.results.result_queries import results_by_id
from warpwatch_orchestrator.store.sql.columns import LARGEST_ID

from .result_diffs import diff_of, with_sass

_MAX_DIFFERENCES = 5


def explain_results(database: Engine, before: int, after: int) -> ResultDiff:
    """Compares any two stored results."""
    with database.connect() as connection:
        return _explain(connection, before, after)


def explain_alert(database: Engine, alert_id: int) -> ResultDiff:
    """Compares the worst cell's result with its last good one, or with the merge base."""
    alert = read_alert(database, alert_id, 1)
    worst = alert.changes[0] if alert.changes else None
    if not (worst and worst.result and worst.before_result):
        raise BadInput(f"alert {alert_id} has no two results to compare: {alert.summary}")
    with database.connect() as connection:
        return _explain(connection, worst.before_result, worst.result, alert.explanation.diff)


def profile_report(database: Engine, result_id: int, side: ProfileSide) -> bytes:
    """Returns one of the two Nsight Compute reports that are stored with an alert's result."""
    with database.connect() as connection:
        if (report := profiles.read_report(connection, result_id, side)) is None:
            raise NotFound(f"result {result_id} has no such report, or it has been pruned.")
    return report


def _explain(
    connection: Connection, before_id: int, after_id: int, stored: ResultDiff | None = None
) -> ResultDiff:
    page = results_by_id(connection, {min(i, LARGEST_ID) for i in (before_id, after_id)})
    results = {result.id: result for result in page.results}
    for wanted in (before_id, after_id):
        if wanted not in results:
            raise NotFound(f"there is no result {wanted}. `warpwatch results --details` shows ids.")
    before, after = results[before_id], results[after_id]
    profiled = profiles.read_profiles(connection, before_id, after_id)
    diff = stored or diff_of(connection, before, after, profiled)
    environments = (page.environments[result.environment] for result in (before, after))
    differences = causes.of_environment(*environments)
    if after.status in causes.CRASH_STATUSES or before.status in causes.CRASH_STATUSES:
        differences = causes.known_after_crash(differences)
    diff = with_sass(connection, diff) if diff else _without_kernels(before, after, differences)
    return replace(
        diff,
        sentences=[*diff.sentences, *_about_environment(differences)],
        notes=[*_about_cells(before, after), *diff.notes],
        before=before_id,
        after=after_id,
        reports=profiled.reports if profiled else [],
    )


def _without_kernels(
    before: StoredResult, after: StoredResult, differences: list[Difference]
) -> ResultDiff:
    """Gives the statuses and the values, which is all that such results have."""
    sentences = [
        f"Result {result.id} has no time: {result.status}: {(result.reason or '').rstrip('.')}."
        for result in (before, after)
        if result.status != "ok"
    ]
    if sentences:
        return ResultDiff(sentences)
    if name := next((name for name in after.metrics if name in before.metrics), None):
        old, new = before.metrics[name], after.metrics[name]
        values = f"{show_quantity(old.value, old.unit)} to {show_quantity(new.value, new.unit)}"
        is_comparable = old.value > 0 and old.unit == new.unit
        change = f" ({show_change(new.value / old.value - 1)})" if is_comparable else ""
        sentences.append(f"{name} went from {values}{change}.")
    sentences += (
        f"{show_difference(d)}." for d in causes.of_code(before, after)[:_MAX_DIFFERENCES]
    )
    if len(sentences) <= 1 and not differences:
        sentences.append("No difference found in the source or the environment.")
    note = "Kernels are not compared. Only the CUPTI timer records them, on a GPU."
    return ResultDiff(sentences, notes=[note])


def _about_environment(differences: list[Difference]) -> Iterator[str]:
    if others := [show_difference(d) for d in differences if d.name != causes.SOURCE]:
        more = f"; and {n:,} more" if (n := len(others) - _MAX_DIFFERENCES) > 0 else ""
        yield f"The environment differs: {'; '.join(others[:_MAX_DIFFERENCES])}{more}."
    if len(others) < len(differences):
        yield "The benchmark, or a file that it imports, has changed."


def _about_cells(before: StoredResult, after: StoredResult) -> Iterator[str]:
    if cell_label(before) != cell_label(after):
        yield f"These are different cells: {cell_label(before)}, and {cell_label(after)}."
    if before.timer and after.timer and before.timer != after.timer:
        yield f"The times are from different timers: {before.timer}, and {after.timer}."
