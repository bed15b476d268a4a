"""Loads the inputs of a comparison: each side's cells with their values and baselines."""

from collections.abc import Sequence
from functools import cache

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
from warpwatch_orchestrator.model.history import place_of
from warpwatch_orchestrator.model.job import JobRecord
from warpwatch_orchestrator.store.alerts import arrivals
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record
from warpwatch_orchestrator.store.results import comparison_inputs
from warpwatch_orchestrator.store.results.comparison_inputs import JobPart
from warpwatch_orchestrator.store.results.rerun_values import read_rerun_values
from warpwatch_orchestrator.store.results.result_queries import results_by_id
from warpwatch_orchestrator.store.series.baselines import read_values


def read_measured(
    connection: Connection,
    parts: Sequence[JobPart],
    benchmark: str | None,
    *,
    past_of: JobRecord | None = None,
    thresholds: Sequence[Threshold] = (),
) -> list[list[MeasuredCell]]:
    """Each part's cells. With `past_of`, each reading has the baseline that this job saw."""
    sides = [comparison_inputs.read_cells(connection, part, benchmark) for part in parts]
    values = [read_values(connection, [c.result for c in side if c.result]) for side in sides]
    baselines: dict[tuple[int, str], Baseline | None] = {}
    if past_of is not None:  # The parts share most of their series, so each is read only once.
        distinct = {value.series_key: value for side in values for value in side}
        in_order = read_baselines_of_job(connection, past_of, list(distinct.values()), thresholds)
        baselines = dict(zip(distinct, in_order, strict=True))
    for part, cells, side_values in zip(parts, sides, values, strict=True):
        reruns = read_rerun_values(connection, {own.result for own in side_values})
        marks = comparison_inputs.marks_of_job(connection, part.job.id)
        by_result = {cell.result: cell for cell in cells}
        for own in side_values:
            counted = reruns[own.result].counted.get(own.metric) if own.result in reruns else None
            by_result[own.result].readings[own.metric] = Reading(
                own.series,
                own.unit,
                own.method,
                counted or [own.value],
                baselines.get(own.series_key),
                own.better,
                marks.get(own.key),
                was_rerun=counted is not None,
            )
    return sides


def read_conditions(connection: Connection, pairs: Sequence[CellPair]) -> list[Conditions]:
    """The conditions of each pair. Both of its cells must have a result."""
    ids = [[cell.result for cell in pair if cell and cell.result] for pair in pairs]
    page = results_by_id(connection, {result_id for pair in ids for result_id in pair})
    results = {result.id: result for result in page.results}

    @cache
    def are_alike(before: str, after: str) -> bool:
        return is_unchanged(page.environments[before], page.environments[after])

    return [
        Conditions.of(a, b, are_alike(a.environment, b.environment) and a.variant == b.variant)
        for a, b in (map(results.__getitem__, pair) for pair in ids)
    ]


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
