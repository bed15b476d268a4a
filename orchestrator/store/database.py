"""Opening the store, and bringing its schema up to date."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError

import warpwatch_migrations
from warpwatch.errors import BadInput, NoVerdict

_BUSY_SECONDS = 60
_MIGRATION_LOCK = 0x77617270


@contextmanager
def open_database(address: str) -> Iterator[Engine]:
    """Any database fault inside the block becomes `NoVerdict`."""
    url = _checked_url(address)
    engine = _sqlite(url) if url.get_backend_name() == "sqlite" else _postgresql(url)
    try:
        _migrate(engine)
        yield engine
    except DBAPIError as error:
        cause = str(error.orig).strip().partition("\n")[0]
        raise NoVerdict(f"the database at {shown_url(address)} cannot be used: {cause}") from None
    finally:
        engine.dispose()


@contextmanager
def writing(engine: Engine) -> Iterator[Connection]:
    with engine.execution_options(writes=True).begin() as connection:
        yield connection


def shown_url(address: str) -> str:
    url = _checked_url(address).set(query={})
    return str(url.database) if url.get_backend_name() == "sqlite" else url.render_as_string()


def _checked_url(address: str) -> URL:
    examples = "Use sqlite:///path/to/file.db or postgresql://user@host/name."
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        raise BadInput(f"WARPWATCH_DB is not a database URL. {examples}") from None
    if url.drivername.partition("+")[0] in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if (
        url.drivername.partition("+")[0] != "sqlite"
        or url.database in (None, "", ":memory:")
        or url.host
    ):
        raise BadInput(f"WARPWATCH_DB names no SQLite file and no PostgreSQL database. {examples}")
    return url.set(drivername="sqlite")


def _postgresql(url: URL) -> Engine:
    limit = {} if "connect_timeout" in url.query else {"connect_timeout": 10}
    return create_engine(url, pool_pre_ping=True, connect_args=limit)


def _sqlite(url: URL) -> Engine:
    path = Path(url.database or "").absolute()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise NoVerdict(
            f"cannot make {path.parent}: {error.strerror}. Set WARPWATCH_HOME."
        ) from None
    engine = create_engine(url.set(database=str(path)), connect_args={"timeout": _BUSY_SECONDS})

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        connection.isolation_level = None  # `begin`, below, opens transactions, DDL's included.
        _use_wal(connection)
        connection.execute("PRAGMA synchronous=NORMAL")
        connection.execute("PRAGMA foreign_keys=ON")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A transaction that reads first and writes later fails at once if another has written.
        writes = connection.get_execution_options().get("writes")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine


def _use_wal(connection: sqlite3.Connection) -> None:
    """SQLite does not apply its busy timeout to this switch, which two first runs may race for."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(warpwatch_migrations.VERSION_TABLE):
        return None
    query = text(f"SELECT version_num FROM {warpwatch_migrations.VERSION_TABLE}")
    return next(iter(connection.scalars(query)), None)


def _migrate(engine: Engine) -> None:
    revisions = warpwatch_migrations.revisions()
    with engine.connect() as connection:
        found = _revision(connection)
    if found == revisions[-1]:
        return
    if found is not None and found not in revisions:
        raise NoVerdict(
            f"the database has schema {found}, from a newer warpwatch; this one knows "
            f"{revisions[-1]}. Nothing was changed. Upgrade warpwatch."
        )
    with writing(engine) as connection:
        if engine.dialect.name == "postgresql":
            connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
        warpwatch_migrations.upgrade(connection)
