"""Writes measured results, with their environments, values, kernels and samples."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import UTC, datetime

from sqlalchemy import Connection, insert

from warpwatch.model.findings import Findings
from warpwatch.model.result import Result
from warpwatch_orchestrator.model.metric_rules import method_of
from warpwatch_orchestrator.store.kernels import kernel_column
from warpwatch_orchestrator.store.projects.shared_rows import (
    SeriesDescription,
    environment_ids,
    series_ids,
)
from warpwatch_orchestrator.store.sql import tables
from warpwatch_orchestrator.store.sql.bulk import insert_all
from warpwatch_orchestrator.store.sql.new_ids import with_new_ids


@dataclass(frozen=True)
class SeriesPlacement:
    """The purpose of a job's values, and their place in the history of their series."""

    purpose: str
    ordered_at: datetime
    depth: int


@dataclass(frozen=True)
class Attempt:
    """One result to store, and the cell that it belongs to."""

    cell_id: int
    number: int
    result: Result
    worker: str | None = None
    history_in: int | None = None
    """After a rename, the cell that holds this cell's series."""


def insert_results(
    connection: Connection, job_id: int, placement: SeriesPlacement, attempts: Sequence[Attempt]
) -> None:
    """Inserts the results of `attempts`, which are of different cells of one job."""
    now = datetime.now(UTC)
    results = [attempt.result for attempt in attempts]
    environments = environment_ids(connection, [result.environment for result in results])
    kernels = kernel_column.to_columns(connection, [result.kernels for result in results])
    rows = [
        {
            "job_id": job_id,
            "cell_id": attempt.cell_id,
            "environment_id": environment_id,
            "attempt": attempt.number,
            "purpose": placement.purpose,
            "status": result.status,
            "reason": result.reason,
            "warnings": result.warnings,
            "timer": result.timer,
            "checked": result.checked,
            "disturbed": result.disturbed,
            "kernels": its_kernels,
            "triton_configs": [vars(config) for config in result.triton_configs],
            "measured_at": now,
            "worker": attempt.worker,
            "findings": {
                f.name: value for f in fields(Findings) if (value := getattr(result, f.name))
            },
        }
        for attempt, result, environment_id, its_kernels in zip(
            attempts, results, environments, kernels, strict=True
        )
    ]
    inserted = insert(tables.results).returning(tables.results.c.cell_id, tables.results.c.id)
    stored = connection.execute(inserted, with_new_ids(connection, tables.results, rows))
    by_cell = {row.cell_id: row.id for row in stored}
    ids = [by_cell[attempt.cell_id] for attempt in attempts]
    _insert_points(connection, placement, now, dict(zip(ids, attempts, strict=True)))
    attachments = [
        {"result_id": result_id, "samples": result.samples, "log": result.log}
        for result_id, result in zip(ids, results, strict=True)
        if result.samples or result.log
    ]
    insert_all(connection, tables.attachments, attachments)


def _insert_points(
    connection: Connection, placement: SeriesPlacement, now: datetime, attempts: dict[int, Attempt]
) -> None:
    """Adds each metric of each attempt to its series. `attempts` is keyed by result id."""
    rows, descriptions = [], []
    for result_id, attempt in attempts.items():
        shared = {"result_id": result_id, "measured_at": now, **vars(placement)}
        for name, metric in attempt.result.metrics.items():
            method = method_of(name, attempt.result)
            rows.append(shared | {"value": metric.value, "margin": metric.margin, "method": method})
            cell_id = attempt.history_in or attempt.cell_id
            descriptions.append(SeriesDescription(cell_id, name, metric.unit, metric.better))
    ids = series_ids(connection, descriptions)
    points = [row | {"series_id": ids[key]} for row, key in zip(rows, descriptions, strict=True)]
    insert_all(connection, tables.points, points)
