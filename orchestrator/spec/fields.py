"""The pydantic field types and the base model that specs and requests share."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from warpwatch.repository import git
from warpwatch.repository.tags import MAX_TAGS

MAX_SECONDS = 86_400


def listed(value: Any) -> Any:
    """Wraps a single value in a list, so that `modes: eager` means `modes: [eager]`."""
    return value if isinstance(value, list | dict) else [value]


def printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("it must be one line of printable text")
    return text


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("it may not contain a NUL character")
    return text


def not_relative(program: str) -> str:
    """Refuses a relative path to a program, because a worker has another working directory."""
    if "/" in program and not program.startswith("/"):
        raise ValueError("it must be an absolute path on the worker's node, or a name on its PATH")
    return program


def not_a_bool(value: Any) -> Any:
    """Refuses `true` and `false`, which pydantic would read as 1 and 0 seconds."""
    if isinstance(value, bool):
        raise ValueError("it must be a number of seconds")
    return value


Text = Annotated[str, Field(min_length=1, max_length=4096), AfterValidator(printable)]
Name = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(printable)]
Seconds = Annotated[float, BeforeValidator(not_a_bool), Field(gt=0, le=MAX_SECONDS)]
GitName = Annotated[str, AfterValidator(git.checked_name)]
GitTags = Annotated[dict[GitName, GitName], Field(max_length=MAX_TAGS)]
GitUrl = Annotated[str, Field(max_length=2000), AfterValidator(git.checked_url)]
Argument = Annotated[str, Field(max_length=4096), AfterValidator(_without_nul)]
ShellLine = Annotated[str, Field(min_length=1, max_length=2**15), AfterValidator(_without_nul)]


class Strict(BaseModel):
    """A frozen model that refuses unknown keys, and accepts a number where text is expected."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)
