"""The Alembic migrations for SQLite and PostgreSQL. A file's name starts with its revision."""

from pathlib import Path

from sqlalchemy import Connection

# Not Alembic's default, so that the store can share a database with another application.
VERSION_TABLE = "warpwatch_version"
_HERE = Path(__file__).parent


def revisions() -> list[str]:
    """The revisions, oldest first. Read from file names, as importing Alembic is slow."""
    return sorted(path.name.partition("_")[0] for path in _HERE.glob("versions/[0-9]*.py"))


def upgrade(connection: Connection, revision: str = "head") -> None:
    """Upgrades inside the caller's transaction, so that a failed upgrade changes nothing."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_HERE).replace("%", "%%"))
    command.upgrade(config, revision)
