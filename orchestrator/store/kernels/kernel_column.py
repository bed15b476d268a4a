"""Converts a result's kernels to and from the column `results.kernels`.

The column has `[id in kernel_names, count, seconds]` for each kernel. If the kernel has machine
code, a fourth item is an object with the other fields of `Kernel`.
"""

from collections.abc import Sequence

from sqlalchemy import Connection, select

from warpwatch.model.json_values import Json
from warpwatch.model.result import Kernel
from warpwatch_orchestrator.store.projects.shared_rows import kernel_name_ids
from warpwatch_orchestrator.store.sql.bulk import rows_among
from warpwatch_orchestrator.store.sql.tables import kernel_names


def to_columns(connection: Connection, by_result: Sequence[Sequence[Kernel]]) -> list[list[Json]]:
    """Returns the column's value for each result, and stores the names that are new."""
    ids = kernel_name_ids(connection, {kernel.name for kernels in by_result for kernel in kernels})
    return [[[ids[k.name], *k.as_list()[1:]] for k in kernels] for kernels in by_result]


def packed_to_texts(
    connection: Connection, by_result: Sequence[Sequence[tuple[str, str]]]
) -> list[str]:
    """`to_columns` for the kernels of `PackedResult`s. It returns each value as JSON."""
    ids = kernel_name_ids(connection, {name for kernels in by_result for name, _ in kernels})
    items = ([f"[{ids[name]},{rest[1:]}" for name, rest in kernels] for kernels in by_result)
    return [f"[{','.join(of_result)}]" for of_result in items]


def from_columns(connection: Connection, columns: Sequence[list[Json]]) -> list[list[Kernel]]:
    ids = {item[0] for column in columns for item in column}
    rows = rows_among(connection, select(kernel_names), kernel_names.c.id, ids)
    names = {row.id: row.name for row in rows}
    return [[Kernel.from_list(names[i], *rest) for i, *rest in column] for column in columns]
