"""Opens the database, starts write transactions, and upgrades the schema."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, exc, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError

import warpwatch_migrations
from warpwatch.model.errors import BadInput, NoVerdict

from . import encodings
from .backups import back_up, default_backup_path
from .disk_space import DISK_IS_FULL, is_caused_by_full_disk
from .engines import postgresql_engine, sqlite_engine

DATABASE_DOWN = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError)
"""The errors that mean that the database cannot be reached for now."""
_IMPORT_CACHE_KIB, _IMPORT_LOG_PAGES = 32 * 1024, 40_000
# The key of a PostgreSQL advisory lock is this base, "warp" in ASCII, plus a number below.
_LOCK_BASE = 0x77617270
_MIGRATING, _SUBMITTING, _JUDGING, _IMPORTING = 0, 1, 2, 3


@contextmanager
def open_database(address: str, *, upgrade: bool = True) -> Iterator[Engine]:
    """Opens the database at a URL. A database error inside the block is raised as `NoVerdict`."""
    url = _checked_url(address)
    engine = sqlite_engine(url) if url.get_backend_name() == "sqlite" else postgresql_engine(url)
    try:
        if upgrade:
            upgrade_schema(engine, asked=False)
        yield engine
    except DBAPIError as error:
        cause = DISK_IS_FULL if is_caused_by_full_disk(error, engine) else cause_of(error)
        raise NoVerdict(f"the database at {shown_url(address)} cannot be used: {cause}") from None
    finally:
        engine.dispose()


def cause_of(error: DBAPIError) -> str:
    """The driver's message without the SQL statement, whose values may be secret."""
    return str(error.orig).strip().partition("\n")[0]


@contextmanager
def write_transaction(engine: Engine, lock: int | None = None) -> Iterator[Connection]:
    """A write transaction. Transactions with the same `lock` run one at a time.

    Only PostgreSQL needs the lock, because SQLite runs all its writers one at a time.
    """
    with engine.execution_options(writes=True).begin() as connection:
        if lock is not None:
            _lock(connection, lock)
        yield connection


def _lock(connection: Connection, lock: int) -> None:
    if connection.dialect.name == "postgresql":
        connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _LOCK_BASE + lock})


def submit_transaction(engine: Engine) -> AbstractContextManager[Connection]:
    """The transaction for queueing jobs, or changing schedules or uploads. One runs at a time."""
    return write_transaction(engine, _SUBMITTING)


def judge_transaction(engine: Engine) -> AbstractContextManager[Connection]:
    """The transaction for changing alerts, baselines or thresholds. One runs at a time."""
    return write_transaction(engine, _JUDGING)


@contextmanager
def import_transaction(engine: Engine) -> Iterator[Connection]:
    """The transaction for adding imported results. One runs at a time."""
    with write_transaction(engine, _IMPORTING) as connection:
        if connection.dialect.name == "sqlite":
            # A larger cache: indexes start with the cell, so each result touches a different page.
            connection.exec_driver_sql(f"PRAGMA cache_size=-{_IMPORT_CACHE_KIB}")
            # Fewer checkpoints: transactions rewrite the same pages, which each checkpoint copies.
            connection.exec_driver_sql(f"PRAGMA wal_autocheckpoint={_IMPORT_LOG_PAGES}")
        yield connection


@contextmanager
def join_transaction(engine: Engine) -> Iterator[Connection]:
    """The transaction for moving values between series. Imports and judging wait for it."""
    with write_transaction(engine, _IMPORTING) as connection:
        _lock(connection, _JUDGING)
        yield connection


def shown_url(address: str | URL) -> str:
    """The database's path or URL for messages, without its password and options."""
    url = _checked_url(address).set(query={})
    return str(url.database) if url.get_backend_name() == "sqlite" else url.render_as_string()


def _checked_url(address: str | URL) -> URL:
    examples = "Use sqlite:///path/to/file.db or postgresql://user@host/name."
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        raise BadInput(f"WARPWATCH_DB is not a database URL. {examples}") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:") or url.host:
        raise BadInput(f"WARPWATCH_DB names no SQLite file and no PostgreSQL database. {examples}")
    return url.set(drivername="sqlite")


def schema_of(connection: Connection) -> str | None:
    """The database's schema revision, or None if it has no warpwatch tables."""
    if not inspect(connection).has_table(warpwatch_migrations.VERSION_TABLE):
        return None
    query = text(f"SELECT version_num FROM {warpwatch_migrations.VERSION_TABLE}")
    return next(iter(connection.scalars(query)), None)


def require_store(engine: Engine) -> None:
    """Raises `BadInput` if the database has no warpwatch tables, as when the URL is wrong."""
    with engine.connect() as connection:
        if schema_of(connection) is None:
            raise BadInput(f"{shown_url(engine.url)} has no warpwatch data. Check WARPWATCH_DB.")


@dataclass(frozen=True)
class Upgrade:
    """The schema revision before and after an upgrade, and the backup that was made first."""

    before: str | None
    after: str
    backup: Path | None = None


def upgrade_schema(engine: Engine, *, asked: bool) -> Upgrade:
    """Creates or upgrades the schema. A SQLite file is backed up first.

    Other servers may be using an existing PostgreSQL schema. So it is upgraded only if the user
    `asked`, with `warpwatch db upgrade`.
    """
    revisions = warpwatch_migrations.revisions()
    with engine.connect() as connection:
        current = schema_of(connection)
    if current == revisions[-1]:
        return Upgrade(current, current)
    with write_transaction(engine, _MIGRATING) as connection:
        current, backup = schema_of(connection), None
        if current is not None and current not in revisions:
            raise NoVerdict(
                f"the database has schema {current}, from a newer warpwatch; this one knows "
                f"{revisions[-1]}. Nothing was changed. Upgrade warpwatch."
            )
        if current is None:
            encodings.require_full_encoding(connection)
        if current in revisions[:-1]:
            if engine.dialect.name == "sqlite":
                backup = back_up(engine, default_backup_path(engine, f"schema-{current}"))
            elif not asked:
                raise NoVerdict(
                    f"the database has schema {current}, and this warpwatch needs {revisions[-1]}. "
                    "Stop the servers, then run `warpwatch db backup` and `warpwatch db upgrade`."
                )
        warpwatch_migrations.upgrade(connection)
    return Upgrade(current, revisions[-1], backup)
