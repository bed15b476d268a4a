"""`warpwatch db`: upgrade, back up, restore, move and prune the database."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from warpwatch.model.errors import error_prefix
from warpwatch.model.units import show_count

from .command_group import command_group
from .local_user import local_user_name
from .options import AsJson, argument, option
from .output import present

if TYPE_CHECKING:
    from sqlalchemy import Engine

app = command_group(
    "db", "Upgrade, back up, restore, move or prune WARPWATCH_DB.", has_default=False
)

_FILE = argument("FILE", "Default: a dated name, beside a SQLite file or in the state folder.")
_BACKUP = argument("FILE", "A file that `warpwatch db backup` wrote.")
_OVERWRITE = option("--overwrite", "Replace the data in the database, after backing that up.")
_URL = argument("URL", "An empty PostgreSQL database: postgresql://USER@HOST/NAME.")
_AGE = option("--older-than AGE", "Prune what is older than this, such as 12h, 90d or 4w.")


@app.command()
def upgrade(as_json: AsJson = False) -> None:
    """Upgrade the database's schema. A SQLite file is backed up first."""
    from warpwatch_orchestrator.store.sql.database import upgrade_schema

    with _open_database(upgrade=False) as database:
        upgraded = upgrade_schema(database, asked=True)
    text = f"Upgraded the schema from {upgraded.before} to {upgraded.after}."
    if upgraded.before in (None, upgraded.after):
        text = f"The schema is {upgraded.after}, the latest."
    backup = str(upgraded.backup) if upgraded.backup else None
    text += f" The backup is {backup}." if backup else ""
    present(as_json, vars(upgraded) | {"backup": backup}, text)


@app.command()
def backup(file: Annotated[Path | None, _FILE] = None, as_json: AsJson = False) -> None:
    """Back up the database to FILE, even while it is in use.

    A PostgreSQL database needs the program pg_dump.
    """
    from warpwatch_orchestrator.store.sql.backups import back_up, default_backup_path
    from warpwatch_orchestrator.store.sql.database import require_store

    with _open_database(upgrade=False) as database:
        require_store(database)
        written = str(back_up(database, file or default_backup_path(database, "backup")))
    present(as_json, {"backup": written}, written)


@app.command()
def restore(
    file: Annotated[Path, _BACKUP],
    overwrite: Annotated[bool, _OVERWRITE] = False,
    as_json: AsJson = False,
) -> None:
    """Restore the database from a backup. Stop the servers first.

    A backup from an older warpwatch is upgraded. If the restore fails, the database is unchanged.
    A PostgreSQL backup needs the program pg_restore.
    """
    from warpwatch_orchestrator.app.restore_database import restore_database
    from warpwatch_orchestrator.render.progress_bar import ProgressBar
    from warpwatch_orchestrator.store.sql.database import shown_url

    with _open_database(upgrade=False) as database, ProgressBar() as progress:
        restored = restore_database(
            database, file, progress, local_user_name(), overwrite=overwrite
        )
        for warning in restored.warnings:
            progress.warn(warning)
    text = f"Restored {show_count(restored.jobs, 'job')} to {shown_url(database.url)}."
    text += f" The data from before is in {restored.previous}." if restored.previous else ""
    present(as_json, restored, text)


@app.command()
def move(url: Annotated[str, _URL], as_json: AsJson = False) -> None:
    """Copy a SQLite database into PostgreSQL.

    Everything is copied, including alerts, schedules and tokens. The SQLite file is kept.
    """
    from warpwatch_orchestrator.app.move_database import move_to_postgresql
    from warpwatch_orchestrator.render.progress_bar import ProgressBar
    from warpwatch_orchestrator.store.sql.database import shown_url

    with _open_database(upgrade=False) as source, ProgressBar() as progress:
        rows = move_to_postgresql(source, url, progress)
    nouns = ("job", "result", "alert", "schedule")
    counts = ", ".join(show_count(rows[f"{noun}s"], noun) for noun in nouns)
    text = f"Copied {counts} to {shown_url(url)}. Set WARPWATCH_DB to that URL. The file is kept."
    present(as_json, {"rows": rows}, text)


@app.command()
def prune(
    older_than: Annotated[str, _AGE] = "90d",
    dry_run: Annotated[bool, option("--dry-run", "Count, but delete nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete old samples, logs and uploaded files, and the code of kernels that no longer run.

    Results and series keep all their values. A job whose files are deleted cannot be re-run.
    """
    from warpwatch_orchestrator.app.prune_database import prune_older_than
    from warpwatch_orchestrator.settings import parse_age

    with error_prefix("--older-than: "):
        age = parse_age(older_than)
    with _open_database(upgrade=True) as database:
        pruned = prune_older_than(database, age, local_user_name(), dry_run=dry_run)
    verb = "Would drop" if dry_run else "Dropped"
    present(as_json, vars(pruned) | {"dry_run": dry_run}, f"{verb} {pruned.describe()}.")


def _open_database(*, upgrade: bool) -> AbstractContextManager["Engine"]:
    from warpwatch_orchestrator.settings import read_settings
    from warpwatch_orchestrator.store.sql.database import open_database

    return open_database(read_settings().database_url, upgrade=upgrade)
