"""Supports PostgreSQL databases whose encoding is not UTF8.

SQL_ASCII stores whatever bytes it is given, so it can hold UTF-8. LATIN1 and similar encodings lack
most characters. A new store is refused there, and an existing one works within its encoding.
"""

from typing import Any

from sqlalchemy import Connection, Dialect
from sqlalchemy.engine import ExceptionContext

from warpwatch.model.errors import BadInput

_FULL_ENCODINGS = ("UTF8", "SQL_ASCII")
_UNTRANSLATABLE_CHARACTER = "22P05"
_CREATE_COMMAND = "createdb --encoding=UTF8 --locale=C --template=template0 NAME"


def set_client_encoding(connection: Any, dialect: Dialect) -> None:
    """Makes a new psycopg connection use UTF-8, unless the user chose an encoding for SQL_ASCII.

    It also sets what `storable_codec(dialect)` returns.
    """
    server, client = map(connection.info.parameter_status, ("server_encoding", "client_encoding"))
    if server == "SQL_ASCII" and client != "SQL_ASCII":
        # The user has chosen a client encoding, and the stored bytes are in that encoding.
        vars(dialect)["storable_codec"] = connection.info.encoding
        return
    if server not in _FULL_ENCODINGS:
        # Switch briefly to the server's encoding, to learn the name of its Python codec.
        connection.execute(f"SET client_encoding = '{server}'")
        vars(dialect)["storable_codec"] = connection.info.encoding
    if (server, client) != ("UTF8", "UTF8"):
        connection.execute("SET client_encoding = 'UTF8'")


def storable_codec(dialect: Dialect) -> str:
    """The Python codec that encodes exactly the characters that the database can store."""
    return str(getattr(dialect, "storable_codec", "utf-8"))


def require_full_encoding(connection: Connection) -> None:
    """Raises `BadInput` unless a database that is about to get its tables can hold all text."""
    if connection.dialect.name != "postgresql":
        return
    encoding = connection.exec_driver_sql("SHOW server_encoding").scalar_one()
    if encoding not in _FULL_ENCODINGS:
        raise BadInput(
            f"the PostgreSQL database has the encoding {encoding}, which cannot hold all text. "
            f"Nothing was changed. Use a UTF8 database: {_CREATE_COMMAND}"
        )


def explain_missing_character(context: ExceptionContext) -> None:
    """Handles SQLAlchemy's `handle_error` event by calling `refuse_missing_character`."""
    refuse_missing_character(context.original_exception)


def refuse_missing_character(error: BaseException) -> None:
    """Raises `BadInput` if psycopg's `error` is about a character that the encoding lacks."""
    if getattr(error, "sqlstate", None) == _UNTRANSLATABLE_CHARACTER:
        cause = str(error).partition("\n")[0]
        raise BadInput(
            f"the PostgreSQL database cannot hold this text: {cause}. Make a UTF8 database with "
            f"`{_CREATE_COMMAND}`, and copy the store into it with `warpwatch db backup` and "
            "`warpwatch db restore`."
        ) from None
