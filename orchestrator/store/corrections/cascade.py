"""Deletes rows together with all that refers to them, by following the schema's foreign keys."""

from functools import cache
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, Table, delete, select, update

from warpwatch_orchestrator.store.sql.new_ids import reserve_used_ids
from warpwatch_orchestrator.store.sql.tables import metadata

OUTLIVING = (
    "alerts.job_id",
    "alert_events.job_id",
    "schedules.last_job_id",
    "audit_log.project_id",
)
"""These references are set to null. A row with any other reference is deleted too."""


def delete_with_dependents(
    connection: Connection, table: Table, condition: ColumnElement[bool]
) -> None:
    """`condition` must not depend on rows that refer to `table`, because those go first."""
    for column in references_to(table):
        refers = column.in_(select(table.c.id).where(condition).correlate(None))
        if str(column) in OUTLIVING:
            connection.execute(update(column.table).where(refers).values({column: None}))
        else:
            delete_with_dependents(connection, column.table, refers)
    reserve_used_ids(connection, table)
    connection.execute(delete(table).where(condition))


@cache
def references_to(table: Table) -> list[Column[Any]]:
    keys = (key for other in reversed(metadata.sorted_tables) for key in other.foreign_keys)
    return [key.parent for key in keys if key.column.table is table]
