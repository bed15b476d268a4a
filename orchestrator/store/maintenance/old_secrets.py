"""Finds the variants' secrets that are stored as plain text, or under a key that is not here.

warpwatch 0.1 stored plain text, which a server encrypts when it starts. That is not a migration,
because `warpwatch db upgrade` may run on a machine that does not have the server's encryption key.
"""

from sqlalchemy import ColumnElement, Connection, Engine, Table, Text, select, type_coerce, update

from warpwatch_orchestrator.store.sql.columns import JsonText
from warpwatch_orchestrator.store.sql.database import submit_transaction
from warpwatch_orchestrator.store.sql.tables import schedules, submissions
from warpwatch_orchestrator.store.sql.variant_secrets import UNREADABLE, has_plain_secrets


def encrypt_old_secrets(database: Engine) -> None:
    """Rewrites each stored request, of a job or a schedule, that has a plain-text secret."""
    with submit_transaction(database) as connection:
        if connection.dialect.name == "sqlite":
            # Overwrite the old text with zeros. By default it would stay in the file's free space.
            connection.exec_driver_sql("PRAGMA secure_delete=ON")
        for table in (submissions, schedules):
            _encrypt_in(connection, table)


def read_unreadable_variables(database: Engine) -> list[str]:
    """The names of the variables, in any job or schedule, that this machine cannot decrypt."""
    with database.connect() as connection:
        names = {
            name
            for table in (submissions, schedules)
            for request in connection.scalars(select(table.c.request).where(_has_variables(table)))
            for variant in (request.get("variants") or {}).values()
            for name, value in variant.get("env", {}).items()
            if value == UNREADABLE
        }
    return sorted(names)


def _has_variables(table: Table) -> ColumnElement[bool]:
    return type_coerce(table.c.request, Text).contains('"env":{"')


def _encrypt_in(connection: Connection, table: Table) -> None:
    (key,) = table.primary_key
    # `JsonText` gives the request as it is stored. The column's own type would decrypt it.
    stored = select(key, type_coerce(table.c.request, JsonText)).where(_has_variables(table))
    for row_id, request in connection.execute(stored).all():
        if has_plain_secrets(request):
            # The column's type, `EncryptedRequest`, encrypts the secrets as the value is written.
            connection.execute(update(table).where(key == row_id).values(request=request))
