"""Reads the job's value of each cell that was re-run. See `analysis/summaries/job_value.py`."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, select

from warpwatch_orchestrator.analysis.detection.baseline import baselines
from warpwatch_orchestrator.analysis.summaries.job_value import Measurements, job_values
from warpwatch_orchestrator.model.history import Value, place_of
from warpwatch_orchestrator.model.metric_rules import is_watched, usual_rule
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record
from warpwatch_orchestrator.store.series.baselines import read_histories, read_values
from warpwatch_orchestrator.store.sql.bulk import rows_among
from warpwatch_orchestrator.store.sql.tables import points, results

_RERUNS = results.alias("reruns")
_SAME_CELL_AND_JOB = (_RERUNS.c.job_id == results.c.job_id) & (
    _RERUNS.c.cell_id == results.c.cell_id
)
_FIRSTS_WITH_RERUNS = (
    select(results.c.id, results.c.job_id, _RERUNS.c.id.label("rerun"))
    .add_columns(_RERUNS.c.worker.is_distinct_from(results.c.worker).label("is_elsewhere"))
    .join_from(results, _RERUNS, _SAME_CELL_AND_JOB & (_RERUNS.c.attempt > results.c.attempt))
    .where(results.c.purpose != "confirmation", _RERUNS.c.purpose == "confirmation")
)


class RerunValues(NamedTuple):
    """What a job's re-runs made of one cell's first result."""

    values: dict[str, float]
    """The job's value of each of the result's metrics."""
    counted: dict[str, list[float]]
    """For each watched metric that a re-run measured, the values of which that is the median."""


def read_rerun_values(
    connection: Connection, result_ids: Collection[int]
) -> dict[int, RerunValues]:
    """Has an entry for each of those results that has values, and that its job re-ran."""
    links = list(rows_among(connection, _FIRSTS_WITH_RERUNS, results.c.id, result_ids))
    if not links:
        return {}
    firsts = read_values(connection, {link.id for link in links}, watched_only=False)
    measured = _read_measurements(connection, firsts, links)
    with_outlier = [value for value, runs in measured.items() if runs.has_outlier]
    levels = _read_levels(connection, with_outlier, {link.id: link.job_id for link in links})
    first_values: dict[int, dict[str, float]] = defaultdict(dict)
    counted: dict[int, dict[str, list[float]]] = defaultdict(dict)
    for value in firsts:
        first_values[value.result][value.metric] = value.value
        if runs := measured.get(value):
            counted[value.result][value.metric] = runs.counted(levels.get(value))
    return {
        result: RerunValues(job_values(first, counted[result]), counted[result])
        for result, first in first_values.items()
    }


def read_job_values(
    connection: Connection, result_ids: Collection[int]
) -> dict[int, dict[str, float]]:
    """The job's values by result and metric, for those of the results that were re-run."""
    rerun = read_rerun_values(connection, result_ids)
    return {result: found.values for result, found in rerun.items()}


def _read_measurements(
    connection: Connection, firsts: Sequence[Value], links: Sequence[Row[Any]]
) -> dict[Value, Measurements]:
    """Has an entry for each watched value that a re-run measured by the same method."""
    link_of = {link.rerun: link for link in links}
    reruns = defaultdict(list)
    for value in read_values(connection, link_of):
        link = link_of[value.result]
        reruns[link.id, value.series_key, bool(link.is_elsewhere)].append(value.value)
    marked = select(*points.c["result_id", "series_id", "mark"]).where(points.c.mark.is_not(None))
    rows = rows_among(connection, marked, points.c.result_id, {link.id for link in links})
    marks = {(result, series): mark for result, series, mark in rows}
    measured = {}
    for value in firsts:
        here, elsewhere = (reruns[value.result, value.series_key, flag] for flag in (False, True))
        if is_watched(value.metric, value.better) and (here or elsewhere):
            measured[value] = Measurements(value.value, marks.get(value.key), here, elsewhere)
    return measured


def _read_levels(
    connection: Connection, values: Sequence[Value], job_of: Mapping[int, int]
) -> dict[Value, float]:
    """The level of each value's baseline before its job. A value without one has no entry."""
    by_job = defaultdict(list)
    for value in values:
        by_job[job_of[value.result]].append(value)
    levels: dict[Value, float] = {}
    for job_id, own in by_job.items():
        place = place_of(read_job_record(connection, job_id))
        histories = read_histories(connection, [value.series_key for value in own], place)
        rules = [usual_rule(value.metric, value.better) for value in own]
        found = baselines([histories[value.series_key] for value in own], rules)
        levels |= {value: past.level for value, past in zip(own, found, strict=True) if past}
    return levels
