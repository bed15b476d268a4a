"""Reads and validates the `WARPWATCH_*` environment variables."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from warpwatch.client.state_folder import state_folder
from warpwatch.model.errors import BadInput

# Allows no character that could end a link in Markdown, HTML or Slack.
_WEB_ADDRESS = r"^https?://([A-Za-z0-9_.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]+)?(/[A-Za-z0-9_.~%/-]*)?$"
_HOURS = {"h": 1, "d": 24, "w": 168}
_MESSAGES = {
    "node_name": "a node's name has up to 60 letters, digits and `_.-`, with no `_.-` at its ends",
    "dashboard_login": "write true or false",
    "dashboard_url": "write it like https://host:8741, with no credentials and no query",
    "prune_older_than": "write an age of at least a day, such as 90d or 4w",
}


class Settings(BaseSettings):
    """Each field is a variable: `max_jobs` is `WARPWATCH_MAX_JOBS`."""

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
    idle_seconds: float = Field(default=60, ge=0)
    max_gpus: int | None = Field(default=None, ge=1)
    max_jobs: int = Field(default=1000, ge=1)
    dashboard_login: bool | None = None
    dashboard_url: str | None = Field(default=None, pattern=_WEB_ADDRESS, max_length=200)
    prune_older_than: timedelta | None = None

    @field_validator("prune_older_than", mode="before")
    @classmethod
    def _at_least_a_day(cls, text: str | None) -> timedelta | None:
        # A running comparison still needs the files of its A, which is a finished job.
        if (age := None if text is None else parse_age(text)) is not None and age.days < 1:
            raise ValueError
        return age

    @field_validator("dashboard_url")
    @classmethod
    def _usable_in_links(cls, url: str | None) -> str | None:
        if url and urlsplit(url).port == 0:  # `urlsplit` raises for other bad ports and hosts.
            raise ValueError
        return url and url.rstrip("/")

    @property
    def database_url(self) -> str:
        return self.db or sqlite_url(self.home.expanduser() / "warpwatch.db")


def parse_age(text: str) -> timedelta:
    if not (age := re.fullmatch(r"([0-9]{1,4})([hdw])", text)):
        raise BadInput(f'"{text}" is not an age such as 12h, 90d or 4w.')
    return timedelta(hours=int(age[1]) * _HOURS[age[2]])


def sqlite_url(path: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(path.absolute())).render_as_string()


def read_settings(**from_flags: Any) -> Settings:
    """Returns the settings, or raises `BadInput`. `from_flags` override the environment."""
    try:
        return Settings(**from_flags)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        message = _MESSAGES.get(name, problem["msg"])
        prefix = "" if name in from_flags else f"WARPWATCH_{name.upper()}: "
        raise BadInput(f"{prefix}{message}.") from None
