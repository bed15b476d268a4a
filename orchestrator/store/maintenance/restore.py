"""Restores a backup into either kind of database. If that fails, the database is unchanged."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Engine, func, select
from sqlalchemy.exc import DBAPIError

from warpwatch.client.state_folder import state_folder
from warpwatch.model.errors import BadInput, NoVerdict, error_prefix
from warpwatch_orchestrator.store.sql.database import cause_of

from .backup_files import SqliteCopy, checked_sqlite_copy, kind_of_backup
from .dump_reader import Dump
from .replaced_data import read_tokens, refuse_if_in_use
from .restore_postgresql import restore_postgresql
from .restore_sqlite import is_damage, restore_sqlite

_UNCHANGED = "Nothing was changed."


@dataclass(frozen=True)
class Replacement:
    """What a restore has done."""

    schema: str
    """The backup's schema. The database has the latest one."""
    kept: Path | None
    """The file that has the data from before, if there was any."""
    revived_tokens: list[str]
    """The names of the tokens that had been revoked, and are valid in the backup."""


def restore(
    target: Engine, file: Path, say: Callable[[str], None], *, overwrite: bool
) -> Replacement:
    """Raises `Conflict` if the database is in use, or if it has data and `overwrite` is not set."""
    try:
        revoked = _check_target(target)
        with ExitStack() as stack:
            say("checking the backup")
            with error_prefix(f"{file}: "):
                backup = _open_backup(stack, file, target)
            if isinstance(backup, SqliteCopy) and target.dialect.name == "sqlite":
                kept = restore_sqlite(target, backup, overwrite=overwrite)
            else:
                kept = restore_postgresql(target, backup, say, overwrite=overwrite)
    except (BadInput, NoVerdict) as error:
        if _UNCHANGED in str(error):
            raise
        raise type(error)(f"{error} {_UNCHANGED}") from None
    except (OSError, DBAPIError) as error:
        cause = error.strerror if isinstance(error, OSError) else cause_of(error)
        raise NoVerdict(f"cannot restore {file}: {cause}. {_UNCHANGED}") from None
    valid = read_tokens(target, revoked=False)
    return Replacement(backup.schema, kept, sorted(valid[key] for key in valid.keys() & revoked))


def _check_target(target: Engine) -> dict[str, str]:
    """Raises `Conflict` if the database is in use. Returns its revoked tokens."""
    try:
        refuse_if_in_use(target)
        return read_tokens(target, revoked=True)
    except (DBAPIError, UnicodeDecodeError) as error:
        if not is_damage(getattr(error, "orig", error)):  # That is the usual reason for a restore.
            raise
        return {}


def _open_backup(stack: ExitStack, file: Path, target: Engine) -> Dump | SqliteCopy:
    kind = kind_of_backup(file)
    if target.dialect.name == "sqlite":
        path = Path(str(target.url.database)).resolve()
        if kind == "postgresql":
            raise BadInput("it is a PostgreSQL backup. Set WARPWATCH_DB to a PostgreSQL database.")
        if file.samefile(path):
            raise BadInput("it is the database itself.")
        return stack.enter_context(checked_sqlite_copy(file, path.parent))
    if kind == "sqlite":
        state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        return stack.enter_context(checked_sqlite_copy(file, state_folder()))
    with target.connect() as connection:
        namespace = connection.scalar(select(func.quote_ident(func.current_schema())))
    return Dump.checked(file, namespace or "")
