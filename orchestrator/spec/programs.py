"""The schema of a script or a pytest suite in a spec's `benchmarks`."""

from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    model_validator,
)

from warpwatch.authoring.definition import RESERVED_AXES
from warpwatch.model import builtin_suites
from warpwatch.model.source_options import TimeUnit
from warpwatch_orchestrator.spec.fields import Argument, Name, Strict, Text, listed

_MAX_ITEMS = 1000
UNION_TAGS = ("<target>", "<program>")
"""pydantic puts one of these in the location of an error. It is not a key of the spec."""


def _dotted_name(text: str) -> str:
    if not all(part.isidentifier() for part in text.split(".")):
        raise ValueError(f'"{text}" is not a Python name')
    return text


def _param_name(text: str) -> str:
    if not text.isidentifier():
        raise ValueError(f'"{text}" must be named like a Python parameter')
    if text in RESERVED_AXES:
        raise ValueError(f'no param may be called "{text}": results use that name')
    return text


_Dotted = Annotated[Name, AfterValidator(_dotted_name)]
_LIST = (Field(max_length=_MAX_ITEMS), BeforeValidator(listed))


class TimerSpec(Strict):
    """A project's own timing function. `OwnTimer` describes the fields."""

    function: _Dotted
    callable: _Dotted
    unit: TimeUnit | None = None


class ProgramSpec(Strict):
    """A script or a pytest suite. `SourceOptions` describes the fields."""

    script: Text | None = None
    pytest: Text | None = None
    args: Annotated[list[Argument], Field(max_length=_MAX_ITEMS)] = Field(default=[])
    name: Annotated[Name, Field(max_length=100)] | None = None
    timers: Annotated[list[TimerSpec], *_LIST] = Field(default=[])
    rename: dict[Name, Annotated[Name, AfterValidator(_param_name)]] = Field(default={})
    drop: Annotated[list[Name], *_LIST] = Field(default=[])
    add: Annotated[list[_Dotted], *_LIST] = Field(default=[])

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if bool(self.script) == bool(self.pytest):
            raise ValueError("give either `script: PATH` or `pytest: PATH`")
        if (self.script or self.pytest or "").startswith(builtin_suites.PREFIX):
            raise ValueError("a built-in suite takes no arguments. Write only its name")
        if self.pytest and (self.timers or self.add):
            raise ValueError("`timers` and `add` apply only to a script")
        if len(set(self.rename.values())) < len(self.rename):
            raise ValueError("rename: two params would get the same name")
        return self


def _tag_of(entry: Any) -> str:
    return UNION_TAGS[isinstance(entry, dict | ProgramSpec)]


BenchmarkEntry = Annotated[
    Annotated[Text, Tag(UNION_TAGS[0])] | Annotated[ProgramSpec, Tag(UNION_TAGS[1])],
    Discriminator(_tag_of),
]
