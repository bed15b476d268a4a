"""Writes measured results, with their values, kernels and samples, a whole column at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import Connection

from warpwatch.model.packed_result import PackedResult
from warpwatch_orchestrator.model.metric_rules import method_from
from warpwatch_orchestrator.store.kernels import kernel_column
from warpwatch_orchestrator.store.projects.shared_rows import series_ids
from warpwatch_orchestrator.store.sql import tables
from warpwatch_orchestrator.store.sql.columns import escape_text
from warpwatch_orchestrator.store.sql.encodings import storable_codec
from warpwatch_orchestrator.store.sql.new_ids import new_ids
from warpwatch_orchestrator.store.sql.raw_inserts import insert_typed_columns, typed_time


@dataclass(frozen=True)
class SeriesPlacement:
    """The purpose of a job's values, and their place in the history of their series."""

    purpose: str
    ordered_at: datetime
    depth: int


class Attempts(NamedTuple):
    """Results to store. Each field has one item for each result."""

    results: Sequence[PackedResult]
    cell_ids: Sequence[int]
    holders: Sequence[int]
    """The cell that holds the series. After a rename, it is not the result's own cell."""
    numbers: Sequence[int]
    environment_ids: Sequence[int]
    workers: Sequence[str]


def insert_results(
    connection: Connection, job_id: int, placement: SeriesPlacement, attempts: Attempts
) -> list[int]:
    """Inserts one or more results of one job, and returns their ids."""
    now, results, count = datetime.now(UTC), attempts.results, len(attempts.results)
    ids, codec = new_ids(connection, tables.results, count), storable_codec(connection.dialect)
    by_field = dict(zip(PackedResult._fields, zip(*results, strict=True), strict=True))
    as_packed = (
        "status",
        "warnings",
        "timer",
        "checked",
        "disturbed",
        "triton_configs",
        "findings",
    )
    insert_typed_columns(
        connection,
        tables.results,
        id=ids,
        job_id=[job_id] * count,
        cell_id=attempts.cell_ids,
        environment_id=attempts.environment_ids,
        attempt=attempts.numbers,
        purpose=[placement.purpose] * count,
        reason=[reason and escape_text(reason, codec) for reason in by_field["reason"]],
        kernels=kernel_column.packed_to_texts(connection, by_field["kernels"]),
        measured_at=[typed_time(connection, now)] * count,
        worker=attempts.workers,
        **{name: by_field[name] for name in as_packed},
    )
    _insert_points(connection, placement, now, ids, attempts)
    attached = [(i, *r.attachments) for i, r in zip(ids, results, strict=True) if r.attachments]
    if attached:
        owners, samples, logs = zip(*attached, strict=True)
        insert_typed_columns(
            connection, tables.attachments, result_id=owners, samples=samples, log=logs
        )
    return ids


def _insert_points(
    connection: Connection,
    placement: SeriesPlacement,
    now: datetime,
    ids: Sequence[int],
    attempts: Attempts,
) -> None:
    """Adds each metric of each result to its series."""
    result_ids, wanted, values, margins, methods = [], [], [], [], []
    for result_id, holder, result in zip(ids, attempts.holders, attempts.results, strict=True):
        timer, is_cached = result.timer, result.is_compilation_cached
        for name, value, unit, margin, better in result.metrics:
            result_ids.append(result_id)
            wanted.append((holder, name, unit, better))
            values.append(value)
            margins.append(margin)
            methods.append(method_from(name, timer, is_cached))
    found, count = series_ids(connection, wanted), len(wanted)
    insert_typed_columns(
        connection,
        tables.points,
        result_id=result_ids,
        series_id=list(map(found.__getitem__, wanted)),
        value=values,
        margin=margins,
        method=methods,
        purpose=[placement.purpose] * count,
        ordered_at=[typed_time(connection, placement.ordered_at)] * count,
        depth=[placement.depth] * count,
        measured_at=[typed_time(connection, now)] * count,
    )
