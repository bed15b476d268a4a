"""Requests to triage, assign or comment on an alert, or to set a threshold."""

from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, AwareDatetime, BeforeValidator, Field

from warpwatch.model.api.alert import END_OF_DAY, MAX_ASSIGNEE_LENGTH, MAX_NOTE_LENGTH, Triage

from .codebase import CodebaseSpec
from .fields import Name, Strict, printable


def end_of_day(text: str) -> datetime | None:
    """The last second of the day, without a time zone. None unless `text` is a date alone."""
    with suppress(ValueError):
        return datetime.combine(date.fromisoformat(text), END_OF_DAY)
    return None


def _parse_time(value: Any) -> datetime:
    """Parses an ISO 8601 time. A date alone means the end of that day. The default zone is UTC."""
    with suppress(TypeError, ValueError, OverflowError):
        moment = end_of_day(value) or datetime.fromisoformat(value)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).astimezone(UTC)
    raise ValueError(f'"{value}" is not a date. Write it as 2027-01-31, or 2027-01-31T18:00+01:00')


def _parse_percent(value: Any) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        number = float(value.removesuffix("%") if isinstance(value, str) else value)
        if 0.1 <= number <= 10_000 and not isinstance(value, bool):
            return number
    raise ValueError(f'it must be a number of percent from 0.1 to 10000, such as 3, not "{value}"')


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    return text


Note = Annotated[str, Field(max_length=MAX_NOTE_LENGTH)]
Assignee = Annotated[
    str,
    Field(max_length=MAX_ASSIGNEE_LENGTH),
    AfterValidator(_not_blank),
    AfterValidator(str.strip),
    AfterValidator(printable),
]


class TriageRequest(Strict):
    """Changes the state of an alert."""

    state: Triage
    note: Note | None = None
    until: Annotated[AwareDatetime, BeforeValidator(_parse_time)] | None = None


class AssignmentRequest(Strict, use_attribute_docstrings=True):
    """Assigns an alert."""

    assignee: Assignee | None
    """A person's name: that of their token, if they have one. Null unassigns the alert."""
    note: Note | None = None


class NoteRequest(Strict):
    """Adds a note to an alert."""

    note: Annotated[Note, AfterValidator(_not_blank)]


class ThresholdRequest(Strict):
    """Sets or removes a threshold. Without `benchmark` or `metric`, it applies to all of them."""

    project: Name | None = None
    """By default, the project of the `codebase`, or else `default`."""
    codebase: CodebaseSpec | None = None
    benchmark: Name | None = None
    metric: Name | None = None
    percent: Annotated[float, Field(ge=0.1, le=10_000), BeforeValidator(_parse_percent)] | None
    """Null removes the threshold."""
