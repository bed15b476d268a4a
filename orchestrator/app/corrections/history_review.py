"""Reads the series and cells that excluded or included jobs have, and judges them again."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from sqlalchemy import Connection, Engine

from warpwatch_orchestrator.analysis.corrections.episodes import edits_between
from warpwatch_orchestrator.analysis.corrections.failures import failure_episodes
from warpwatch_orchestrator.analysis.corrections.series_revision import (
    CONTEXT,
    Revision,
    SeriesPast,
    revise,
)
from warpwatch_orchestrator.analysis.detection.whole_history import LOOK_BACK
from warpwatch_orchestrator.model.alerts import ReportedChange
from warpwatch_orchestrator.model.history import HISTORY_DEPTH
from warpwatch_orchestrator.model.job import Exclusion
from warpwatch_orchestrator.model.metric_rules import rule_for
from warpwatch_orchestrator.store.alerts.reported_changes import all_changes
from warpwatch_orchestrator.store.corrections import exclusions, histories
from warpwatch_orchestrator.store.projects.thresholds import read_thresholds
from warpwatch_orchestrator.store.series.marks import read_pins
from warpwatch_orchestrator.store.sql.bulk import chunks

_SERIES_PER_BATCH = 200
# About this many earlier values are judged again, in all. A longer series resumes from its stored
# marks, which is much faster, but its pin may then differ by the series' noise.
_EARLIER_VALUES = 1_000_000
# A step may have been confirmed by this many values, so judging starts that far before a change.
_LONGEST_CONFIRMATION = LOOK_BACK - HISTORY_DEPTH


@dataclass(frozen=True)
class JobChanges:
    """The jobs that are being excluded or included, and the alerts' changes before that."""

    project_id: int
    project: str
    leaving_jobs: set[int]
    entering_jobs: set[int]
    leaving: set[int]
    """The results of `leaving_jobs`."""
    entering: set[int]
    cells: set[int]
    """The cells that hold the series of the tracked ones among all those jobs."""
    reported: list[ReportedChange]


def read_job_changes(
    connection: Connection, project_id: int, states: Mapping[int, Exclusion]
) -> JobChanges:
    leaving = {job_id for job_id, state in states.items() if state == "excluding"}
    entering = states.keys() - leaving
    return JobChanges(
        project_id,
        exclusions.project_name(connection, project_id),
        leaving,
        entering,
        exclusions.results_of(connection, leaving),
        exclusions.results_of(connection, entering),
        histories.changed_cells(connection, project_id),
        all_changes(connection, project_id),
    )


def review_history(database: Engine, changes: JobChanges) -> Revision:
    """Returns what must change in the tracked series, and in the alerts about failures."""
    revision = Revision()
    reported: dict[tuple[int, int | None, str | None], list[ReportedChange]] = defaultdict(list)
    for change in changes.reported:
        if change.alert.tracked and change.alert.kind not in ("machine", "silence"):
            reported[change.cell, change.series, change.method].append(change)
    _review_series(database, changes, reported, revision)
    with database.connect() as connection:
        for runs, failed_again in histories.runs_of_failing_cells(connection, changes.cells):
            old = list(failure_episodes(runs, changes.entering, failed_again))
            new = list(failure_episodes(runs, changes.leaving, failed_again))
            positions = {run.result: position for position, run in enumerate(runs)}
            failures = reported[runs[0].history_cell, None, None]
            revision.edits += edits_between(old, new, failures, positions)
    return revision


def _review_series(
    database: Engine,
    changes: JobChanges,
    reported: Mapping[tuple[int, int | None, str | None], list[ReportedChange]],
    revision: Revision,
) -> None:
    with database.connect() as connection:
        if not (since := histories.first_changed_time(connection, changes.project_id)):
            return
        all_series = histories.changed_series(connection, changes.project_id)
        thresholds = read_thresholds(connection, changes.project)
        unjudged = histories.unjudged_results(connection, changes.project_id)
        backfilled = histories.backfilled_results(connection, changes.project_id)
        tracked = histories.tracked_among(connection, changes.leaving_jobs)
        leaving = exclusions.results_of(connection, tracked)
        leaving -= histories.reruns_among(connection, tracked)
    context = max(CONTEXT, _EARLIER_VALUES // max(len(all_series), 1))
    for batch in chunks(all_series, _SERIES_PER_BATCH):
        keys, ids = [s.named.series_key for s in batch], [s.named.series for s in batch]
        with database.connect() as connection:
            stored = histories.read_values_since(connection, keys, since, context)
            latest = {values.rows[-1].result_id for values in stored.values()}
            imported = histories.imported_results(connection, latest)
            measured = [k[0] for k, v in stored.items() if v.rows[-1].result_id not in imported]
            reruns, pins = histories.read_reruns(connection, measured), read_pins(connection, ids)
        pasts = []
        for named, cell in (s for s in batch if s.named.series_key in stored):
            key, (rows, has_earlier) = named.series_key, stored[named.series_key]
            kept = [
                (result, value, mark)
                for _, result, value, mark, purpose in rows
                if (result not in unjudged if purpose == "tracked" else result in leaving)
            ]
            results = [result for result, _, _ in kept]
            changed = (i for i, r in enumerate(results) if r in leaving or r in changes.entering)
            if (first := next(changed, None)) is None:
                continue
            marks = {result: mark for result, _, mark in kept if mark}
            start = max(first - _LONGEST_CONFIRMATION, 0) if has_earlier else 0
            while start and marks.get(results[start - 1]) == "pending":
                start -= 1
            past = SeriesPast(
                named,
                cell,
                rule_for(named.metric, named.benchmark, thresholds, named.better),
                results,
                [value for _, value, _ in kept],
                marks,
                start,
                pins.get(key),
                reported.get((cell, *key), ()),
                rows[-1].result_id in imported,
                reruns.get(key, {}),
                backfilled,
            )
            pasts.append(past)
        revise(pasts, leaving, changes.entering, revision)
