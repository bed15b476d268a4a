"""Replaces the contents of a SQLite file with a checked backup, in one transaction."""

import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from sqlalchemy import Engine

from warpwatch.model.errors import Conflict, NoVerdict
from warpwatch_orchestrator.store.sql.backups import default_backup_path, new_backup_file

from .backup_files import SQLITE_JOURNALS, SqliteCopy, sqlite_code
from .replaced_data import KEPT_LABEL, is_bookkeeping, require_overwrite

# A command that has the file open for a moment is given this long to end.
_LOCK_SECONDS = 3


def restore_sqlite(target: Engine, backup: SqliteCopy, *, overwrite: bool) -> Path | None:
    """Returns the file that has the data from before, if there was any."""
    target.dispose()  # Its own connections would keep the file from being locked.
    try:
        try:
            return _replace(target, backup, overwrite=overwrite)
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            if not is_damage(error):
                raise
            require_overwrite(target, overwrite, "is damaged")
        kept = _move_aside(target)
        try:
            _create_like(kept, _path_of(target))
            target.connect().close()  # Gives the new file the usual journal mode.
            target.dispose()
            _replace(target, backup, overwrite=False)
        except BaseException:
            _move(kept, _path_of(target))
            raise
        return kept
    except sqlite3.Error as error:
        if sqlite_code(error) == sqlite3.SQLITE_BUSY:
            raise Conflict("another process has the database open. Stop it first.") from None
        raise NoVerdict(f"cannot write {_path_of(target)}: {error}.") from None


def is_damage(error: BaseException | None) -> bool:
    """True if SQLite's error says that the file is not a valid database."""
    if isinstance(error, UnicodeDecodeError):  # SQLite's message quotes the damaged bytes.
        return True
    return sqlite_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _replace(target: Engine, backup: SqliteCopy, *, overwrite: bool) -> Path | None:
    kept = None
    with closing(sqlite3.connect(_path_of(target), _LOCK_SECONDS, isolation_level=None)) as old:
        # This lock lasts until the connection closes. With a write-ahead log, it is refused while
        # any other process has the file open.
        old.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
        if _has_data(old):
            require_overwrite(target, overwrite)
            kept = default_backup_path(target, KEPT_LABEL)
            with new_backup_file(kept) as partial, closing(sqlite3.connect(partial)) as copy:
                old.backup(copy)
        with closing(sqlite3.connect(_path_of(backup.engine))) as new:
            new.backup(old)
    return kept


def _has_data(connection: sqlite3.Connection) -> bool:
    """Looks at every table, because the whole file is replaced."""
    tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
    quoted = (name.replace('"', '""') for (name,) in tables if not is_bookkeeping(name))
    return any(connection.execute(f'SELECT 1 FROM "{name}" LIMIT 1').fetchall() for name in quoted)


def _create_like(old: Path, new: Path) -> None:
    """Creates an empty file with the permissions of `old`, and its owner if that is allowed."""
    new.touch(0o600)
    shutil.copymode(old, new)
    with suppress(PermissionError):
        os.chown(new, old.stat().st_uid, old.stat().st_gid)


def _move_aside(target: Engine) -> Path:
    kept = _path_of(target).with_name(default_backup_path(target, "damaged").name)
    _move(_path_of(target), kept)
    return kept


def _move(source: Path, destination: Path) -> None:
    """Moves a database with its journals. SQLite would apply a journal that stayed behind."""
    source.replace(destination)
    for ending in SQLITE_JOURNALS:
        Path(f"{destination}{ending}").unlink(missing_ok=True)
        if os.path.exists(f"{source}{ending}"):
            os.replace(f"{source}{ending}", f"{destination}{ending}")


def _path_of(engine: Engine) -> Path:
    return Path(str(engine.url.database)).resolve()
