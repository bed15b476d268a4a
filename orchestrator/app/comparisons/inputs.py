"""Loads the inputs of a comparison: each side's cells with their values and baselines."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import chain, starmap
from operator import itemgetter
from typing import NamedTuple

from sqlalchemy import Connection

from warpwatch.model.api.threshold import Threshold
from warpwatch_orchestrator.analysis.comparison.conditions import Conditions, is_unchanged
from warpwatch_orchestrator.analysis.comparison.measured_cells import (
    CellPair,
    MeasuredCell,
    Reading,
)
from warpwatch_orchestrator.analysis.comparison.same_code import group_unchanged
from warpwatch_orchestrator.analysis.detection.baseline import Baseline
from warpwatch_orchestrator.app.alerts.baselines import read_baselines_of_job
from warpwatch_orchestrator.model.history import SeriesKey, Value, place_of
from warpwatch_orchestrator.model.job import JobRecord
from warpwatch_orchestrator.store.alerts import arrivals
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record
from warpwatch_orchestrator.store.projects.environments import environments_by_id
from warpwatch_orchestrator.store.results import comparison_inputs
from warpwatch_orchestrator.store.results.comparison_inputs import JobPart, WatchedValue
from warpwatch_orchestrator.store.results.parallel_reads import read_in_parallel
from warpwatch_orchestrator.store.results.rerun_values import RerunValues, read_rerun_values
from warpwatch_orchestrator.store.results.result_queries import results_by_id
from warpwatch_orchestrator.store.sql.bulk import chunks

_SERIES_PER_PART = 1000


class _StoredSide(NamedTuple):
    cells: list[MeasuredCell]
    """Their `readings` are still empty."""
    values: list[WatchedValue]
    reruns: dict[int, RerunValues]


def read_measured(
    connection: Connection,
    parts: Sequence[JobPart],
    benchmark: str | None,
    *,
    past_of: JobRecord | None = None,
    thresholds: Sequence[Threshold] = (),
) -> list[list[MeasuredCell]]:
    """Each part's cells. With `past_of`, each reading has the baseline that this job saw."""
    read = read_in_parallel(connection, partial(_read_side, benchmark=benchmark), parts)
    baselines: dict[SeriesKey, Baseline | None] = {}
    if past_of is not None:
        baselines = _read_baselines(connection, read, past_of, thresholds)
    for cells, values, reruns in read:
        readings = {cell.result: cell.readings for cell in cells}
        for result, series, metric, unit, method, value, better, mark, margin in values:
            counted = reruns[result].counted.get(metric) if result in reruns else None
            baseline, was_rerun = baselines.get((series, method)), counted is not None
            readings[result][metric] = Reading(
                series, unit, method, counted or (value,), baseline, better, mark, was_rerun, margin
            )
    return [side.cells for side in read]


def _read_side(connection: Connection, part: JobPart, benchmark: str | None) -> _StoredSide:
    cells = comparison_inputs.read_cells(connection, part, benchmark)
    result_ids = [cell.result for cell in cells if cell.result]
    values = comparison_inputs.read_watched_values(connection, result_ids)
    return _StoredSide(cells, values, read_rerun_values(connection, result_ids))


def _read_baselines(
    connection: Connection,
    sides: Sequence[_StoredSide],
    job: JobRecord,
    thresholds: Sequence[Threshold],
) -> dict[SeriesKey, Baseline | None]:
    """The baselines that `job` saw. The sides share most series, and each is read only once."""
    benchmarks = {cell.result: cell.benchmark for side in sides for cell in side.cells}
    distinct = {(row[1], row[4]): row for side in sides for row in side.values}

    def read(own: Connection, keys: Sequence[SeriesKey]) -> list[Baseline | None]:
        values = [
            Value(result, series, benchmarks[result], metric, unit, method, value, better)
            for result, series, metric, unit, method, value, better, _, _ in map(
                distinct.__getitem__, keys
            )
        ]
        return read_baselines_of_job(own, job, values, thresholds)

    # By method, because each method of a part takes a query.
    keys = sorted(distinct, key=itemgetter(1, 0))
    parts = read_in_parallel(connection, read, list(chunks(keys, _SERIES_PER_PART)))
    return dict(zip(keys, chain.from_iterable(parts), strict=True))


def read_conditions(connection: Connection, pairs: Sequence[CellPair]) -> list[Conditions]:
    """The conditions of each pair. Both of its cells must have a result."""
    ids = [(a.result, b.result, a.variant == b.variant) for a, b in pairs if a and b]
    wanted = {result for *results, _ in ids for result in results if result}
    runs = comparison_inputs.read_surroundings(connection, wanted)
    environments = environments_by_id(connection, {run.environment for run in runs.values()})

    @cache
    def are_alike(before: int, after: int) -> bool:
        return is_unchanged(environments[before].facts, environments[after].facts)

    @cache  # A pair is listed once for each of its metrics that changed.
    def conditions_of(before: int, after: int, is_one_variant: bool) -> Conditions:
        a, b = runs[before], runs[after]
        is_same = is_one_variant and are_alike(a.environment, b.environment)
        return Conditions.of(a.calibration, b.calibration, is_same)

    return list(starmap(conditions_of, ids))


def read_unchanged(connection: Connection, pairs: Sequence[CellPair]) -> dict[int, int]:
    """Finds the cells that launch the same code in A and in B. See `group_unchanged`."""
    ids = {b.position: (a.result, b.result) for a, b in pairs if a and b and a.result and b.result}
    page = results_by_id(connection, {result_id for pair in ids.values() for result_id in pair})
    results = {result.id: result for result in page.results}
    return group_unchanged((position, results[a], results[b]) for position, (a, b) in ids.items())


def expected_cells(
    connection: Connection, job: JobRecord, benchmark: str | None
) -> tuple[Sequence[JobPart], list[MeasuredCell]]:
    """The cells that `job` should have, and the earlier jobs in which those cells ran.

    A measured job should have the cells of the previous job of its spec. An imported job has no
    spec, only a file name, so it should have the cells of the previous job that ran any of its own.
    A tracked imported job should also have the cells that a live alert reports as silent.
    """
    silent: dict[int, int] = {}
    if job.imported in (None, "warpwatch"):
        previous = comparison_inputs.previous_job_of_spec(connection, job)
    else:
        previous = arrivals.previous_job(connection, job.id, place_of(job))
        if job.purpose == "tracked":
            silent = arrivals.silent_cells(connection, job.project_id, job.created_at)
    job_ids = dict.fromkeys(filter(None, [previous, *silent.values()]))
    parts = [JobPart(read_job_record(connection, job_id)) for job_id in job_ids]
    return parts, [
        cell
        for part, cells in zip(parts, read_measured(connection, parts, benchmark), strict=True)
        for cell in cells
        if part.job.id in (previous, silent.get(cell.history))
    ]
