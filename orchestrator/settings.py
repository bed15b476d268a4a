"""The `WARPWATCH_*` environment variables."""

from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from warpwatch.errors import BadInput
from warpwatch.home import state_folder


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="WARPWATCH_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: state_folder())
    db: str | None = Field(default=None, repr=False)
    ray: str | None = None
    notify: str = Field(default="", repr=False)
    cpu_workers: int = Field(default=1, ge=1, le=256)
    node_name: str | None = Field(
        default=None, pattern=r"^[A-Za-z0-9]([A-Za-z0-9_.-]{0,58}[A-Za-z0-9])?$"
    )
    failover_seconds: float = Field(default=20, ge=2, le=3600)
    max_jobs: int = Field(default=1000, ge=1)

    @property
    def database_url(self) -> str:
        return self.db or sqlite_url(self.home.expanduser() / "warpwatch.db")


def sqlite_url(path: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(path.absolute())).render_as_string()


def read_settings(**from_flags: Any) -> Settings:
    try:
        return Settings(**from_flags)
    except ValidationError as error:
        problem = error.errors()[0]
        name, complaint = str(problem["loc"][0]), problem["msg"]
        if name == "node_name":
            complaint = (
                "a node's name has up to 60 letters, digits and `_.-`, with no sign at an end"
            )
        opening = "" if name in from_flags else f"WARPWATCH_{name.upper()}: "
        raise BadInput(f"{opening}{complaint}.") from None
