"""Parses JSON and validates it with pydantic. Every error names the place and the cause."""

import json
import math
from collections.abc import Callable
from datetime import datetime
from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from warpwatch.model.errors import BadInput
from warpwatch.model.json_values import Json

from .dates import parse_date_or_none
from .rows import known_text

T = TypeVar("T")
_CONTAINERS: dict[type, str] = {list: "a list", dict: "an object"}
_DECODER = json.JSONDecoder(strict=False)
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def _check_number(value: Json) -> Json:
    if isinstance(value, bool):
        raise ValueError(f"it should be a number, not {json.dumps(value)}.")
    return math.nan if value is None else value


Number = Annotated[float, BeforeValidator(_check_number)]
"""A number, which may be written as text. `null` is NaN, as in many JSON writers."""
KnownText = Annotated[str | None, BeforeValidator(known_text)]
"""One line of text, or None for a placeholder such as "unknown"."""
OptionalDate = Annotated[datetime | None, BeforeValidator(parse_date_or_none)]
"""A date in any usual format, or None if it is missing or cannot be parsed."""
OptionalObject = Annotated[dict[str, Json], Field(default_factory=dict)]
"""A JSON object with any keys. It is empty if the tool left it out."""
Items = Annotated[list[T], BeforeValidator(lambda value: value or [])]
"""A required list. Some tools write `null` when it is empty."""


class ToolRecord(BaseModel):
    """Base class for the JSON objects of other tools. Keys that are not declared are ignored."""

    model_config = ConfigDict(defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_values(cls, data: Json) -> Json:
        """An optional field gets its default if the tool wrote `null`, "", [] or {}."""
        if not isinstance(data, dict):
            return data
        required = _required_fields(cls)
        return {key: v for key, v in data.items() if v or v == 0 or key in required}


@cache
def _required_fields(model: type[BaseModel]) -> set[str]:
    return {name for name, field in model.model_fields.items() if field.is_required()}


def parse_json(text: str, first_line: int = 1) -> Json:
    """Parses JSON text that begins on line `first_line` of its file."""
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at") + "."
        if error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated"):
            cause = "it ends too soon. Was the program that wrote it stopped?"
        line = first_line + min(error.lineno - 1, text.rstrip().count("\n"))
        raise BadInput(f"line {line}: not valid JSON: {cause}") from None
    except (RecursionError, ValueError):
        raise BadInput("the JSON is nested too deeply, or has a number that is too long.") from None


def validate(kind: type[T], data: Json, place: str = "") -> T:
    """Converts parsed JSON to `kind`. `place` says where `data` is, as in `benchmarks[3]`."""
    try:
        record: T = _adapter(kind).validator.validate_python(data)
    except ValidationError as error:
        raise BadInput(_describe(error.errors()[0], place)) from None
    return record


def is_number(value: Json) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def known_facts(**facts: Json) -> dict[str, Json]:
    """The facts that are real text or finite numbers, for a row's `environment`."""
    return {
        name: value
        for name, value in facts.items()
        if known_text(value) or (is_number(value) and math.isfinite(value))
    }


def _describe(problem: ErrorDetails, place: str) -> str:
    """For example: `benchmarks[1].name is 7, but it should be a valid string.`"""
    kind, steps, value = problem["type"], list(problem["loc"]), problem["input"]
    missing_key = steps.pop() if kind == "missing" else None
    place += "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    place = place.removeprefix(".")
    if kind == "missing":
        cause = f'"{missing_key}" is missing.'
    elif kind == "value_error":
        cause = str(problem["ctx"]["error"])
    elif kind in ("model_type", "dict_type"):
        cause = "not a JSON object."
    else:
        shown = _CONTAINERS.get(type(value)) or json.dumps(value)
        rule = "it " + problem["msg"].partition(" ")[2]  # Replaces "Input" or "String".
        return f"{place} is {shown.removesuffix('.0'):.40}, but {rule}."
    return f"{place}: {cause}" if place else cause
