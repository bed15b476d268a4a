"""Backs up a database, even while it is in use: for `db backup`, an upgrade or a restore."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import Engine

from warpwatch.client.state_folder import state_folder
from warpwatch.model.errors import BadInput, NoVerdict


def default_backup_path(engine: Engine, label: str) -> Path:
    """A new path for a backup: next to a SQLite file, or in the state folder for PostgreSQL."""
    ending = f"{label}-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"
    if engine.dialect.name == "sqlite":
        return Path(f"{engine.url.database}.{ending}")
    state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    return state_folder() / f"warpwatch.{ending}.dump"


def back_up(engine: Engine, target: Path) -> Path:
    with new_backup_file(target) as partial:
        write = _copy_sqlite if engine.dialect.name == "sqlite" else _run_pg_dump
        write(engine, partial)
    return target


@contextmanager
def new_backup_file(target: Path) -> Iterator[Path]:
    """Yields a file that only its owner can read. It becomes `target` when the block succeeds."""
    if os.path.lexists(target):
        raise BadInput(f"{target}: it is already there. Choose another name.")
    try:
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            partial = Path(folder, "backup")
            partial.touch(0o600)
            yield partial
            partial.rename(target)
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise NoVerdict(f"cannot write the backup {target}: {cause}.") from None


def postgresql_program(name: str) -> str:
    """Returns the path of `pg_dump` or `pg_restore`."""
    if not (program := shutil.which(name)):
        advice = "Install a PostgreSQL client as new as the server."
        raise NoVerdict(f"{name} is not installed. {advice}")
    return program


def _copy_sqlite(engine: Engine, target: Path) -> None:
    with (
        closing(sqlite3.connect(str(engine.url.database))) as source,
        closing(sqlite3.connect(target)) as copy,
    ):
        source.backup(copy)


def _run_pg_dump(engine: Engine, target: Path) -> None:
    from psycopg.conninfo import make_conninfo

    program = postgresql_program("pg_dump")
    options = dict(engine.dialect.create_connect_args(engine.url)[1])
    options.pop("context", None)  # A Python object for psycopg, and not a connection option.
    password = options.pop("password", None)  # Not on the command line, which any user can read.
    command = [program, "--format=custom", "--no-password", f"--file={target}"]
    command.append(f"--dbname={make_conninfo(**options)}")
    variables = os.environ | ({"PGPASSWORD": password} if password else {})
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise NoVerdict(f"pg_dump failed: {' '.join(done.stderr.split())}")
