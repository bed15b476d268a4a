"""Recognises a backup, and checks all of it before anything is restored from it."""

import os
import shutil
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple

from sqlalchemy import URL, Engine, inspect
from sqlalchemy.exc import DBAPIError

import warpwatch_migrations
from warpwatch.model.errors import BadInput, NoVerdict
from warpwatch_orchestrator.store.sql.database import cause_of, schema_of, write_transaction
from warpwatch_orchestrator.store.sql.engines import sqlite_engine
from warpwatch_orchestrator.store.sql.tables import leases, metadata

SQLITE_JOURNALS = ("-wal", "-journal")
"""The endings of the files that may hold a SQLite database's latest changes."""
_SQLITE_MAGIC, _DUMP_MAGIC = b"SQLite format 3\0", b"PGDMP"


class SqliteCopy(NamedTuple):
    """A private copy of a SQLite backup, which has been checked and upgraded."""

    engine: Engine
    schema: str
    """The schema that the backup had."""


def kind_of_backup(file: Path) -> Literal["sqlite", "postgresql"]:
    try:
        if not stat.S_ISREG(file.stat().st_mode):
            raise BadInput("it is not a regular file.")
        with file.open("rb") as opened:
            start = opened.read(len(_SQLITE_MAGIC))
    except OSError as error:
        raise BadInput(f"{error.strerror}.") from None
    if not start.startswith((_SQLITE_MAGIC, _DUMP_MAGIC)):
        raise BadInput("it is not a file from `warpwatch db backup`. If it is packed, unpack it.")
    return "sqlite" if start == _SQLITE_MAGIC else "postgresql"


def checked_schema(schema: str | None) -> str:
    """Returns a backup's schema, or raises `BadInput` if this warpwatch cannot restore it."""
    known = warpwatch_migrations.revisions()
    if schema is None:
        raise BadInput("it has no warpwatch data.")
    if schema not in known:
        raise BadInput(
            f"it has schema {schema}, from a newer warpwatch; this one knows {known[-1]}. "
            "Upgrade warpwatch."
        )
    return schema


def sqlite_code(error: BaseException | None) -> int:
    """SQLite's primary result code for an error, or 0."""
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def damaged(cause: object) -> BadInput:
    return BadInput(f"the backup is damaged or incomplete: {str(cause).removesuffix('.')}.")


@contextmanager
def checked_sqlite_copy(file: Path, folder: Path) -> Iterator[SqliteCopy]:
    """Copies a SQLite backup into `folder` for the time of the block. `file` is only read."""
    with TemporaryDirectory(dir=folder, prefix="restore-") as private:
        copy = Path(private, "backup.db")
        for ending in ("", *SQLITE_JOURNALS):
            if os.path.exists(f"{file}{ending}"):
                shutil.copyfile(f"{file}{ending}", f"{copy}{ending}")
        _check_pages(copy)
        engine = sqlite_engine(URL.create("sqlite", database=str(copy)))
        try:
            yield SqliteCopy(engine, _upgrade(engine))
        finally:
            engine.dispose()


def _check_pages(copy: Path) -> None:
    try:
        with closing(sqlite3.connect(copy)) as connection:
            connection.execute("PRAGMA journal_mode=DELETE")  # Merges a write-ahead log.
            (problem,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
            size = "SELECT page_size * page_count FROM pragma_page_size, pragma_page_count"
            (expected,) = connection.execute(size).fetchone()
    except sqlite3.DatabaseError as error:
        if sqlite_code(error) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            raise NoVerdict(f"cannot check the backup in {copy.parent}: {error}.") from None
        raise damaged(error) from None
    except UnicodeDecodeError:  # SQLite's message quotes the damaged bytes.
        raise damaged("its list of tables cannot be read") from None
    if problem != "ok":
        raise damaged(" ".join(problem.split()))
    if copy.stat().st_size < expected:  # SQLite reads the missing end of a page as zeros.
        raise damaged("its last page is cut off")


def _upgrade(engine: Engine) -> str:
    """Returns the schema from before the upgrade."""
    with write_transaction(engine) as connection:
        schema = checked_schema(schema_of(connection))
        try:
            warpwatch_migrations.upgrade(connection)
        except DBAPIError as error:
            raise BadInput(f"its schema {schema} cannot be upgraded: {cause_of(error)}.") from None
        if missing := metadata.tables.keys() - inspect(connection).get_table_names():
            raise damaged(f"it lacks the table {min(missing)}")
        connection.execute(leases.delete())
    return schema
