"""The `WARPWATCH_*` environment variables."""

from pathlib import Path

from platformdirs import user_data_path
from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from warpwatch.errors import BadInput


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="WARPWATCH_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: user_data_path("warpwatch"))
    db: str | None = Field(default=None, repr=False)
    ray: str | None = None
    cpu_workers: int = Field(default=1, ge=1, le=256)

    @property
    def database_url(self) -> str:
        return self.db or sqlite_url(self.home.expanduser() / "warpwatch.db")


def sqlite_url(path: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(path.absolute())).render_as_string()


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        problem = error.errors()[0]
        raise BadInput(f"WARPWATCH_{str(problem['loc'][0]).upper()}: {problem['msg']}.") from None
