"""Reads a comparison's JSON report, which a stranger's code may have written."""

import json
import math
import os
import stat
from functools import cache
from pathlib import Path
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError
from pydantic_core import SchemaValidator

from warpwatch.model.api.comparison import Comparison
from warpwatch.model.errors import BadInput, error_prefix
from warpwatch_orchestrator.analysis.comparison.verdict import build_comparison
from warpwatch_orchestrator.model.job import JobStatus
from warpwatch_orchestrator.render.comparison_markdown import as_markdown

MAX_BYTES = 32 * 2**20
_MAX_INTEGER_DIGITS = 40
_NOT_A_REPORT = "it is not a report of `warpwatch compare`"
_RECOMPUTED = {"reason": "", "counts": {}, "means": []}


def read_report(path: Path) -> Comparison | None:
    """Returns the comparison, or None if the report says that it ended in an error.

    The reason, the counts and the means are shown as Markdown. So they are computed again from the
    rows, and those of the report are ignored. No error quotes the file.
    """
    with error_prefix(f"{path}: "):
        document = _parse(_read(path))
        if document.keys() == {"error"}:
            return None
        given = _validate(document | _RECOMPUTED)
        try:
            comparison = build_comparison(given.a, given.b, given.rows, given.alerts, given.verdict)
            as_markdown(comparison, everything=True)
        except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError):
            raise BadInput(f"{_NOT_A_REPORT}: it has values that cannot be shown.") from None
        return comparison


def _read(path: Path) -> bytes:
    try:
        # An artifact could hold a pipe, or a link to another file of the trusted job.
        if not stat.S_ISREG(os.lstat(path).st_mode):
            raise BadInput("a report must be a regular file, and not a link.")
        with path.open("rb") as file:
            contents = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"cannot read it: {error.strerror}.") from None
    if len(contents) > MAX_BYTES:
        raise BadInput(f"a report may have at most {MAX_BYTES // 2**20} MiB.")
    return contents


def _parse(contents: bytes) -> dict[str, Any]:
    try:
        document = json.loads(
            contents, parse_float=_finite, parse_constant=_finite, parse_int=_short_integer
        )
    except (ValueError, RecursionError):
        raise BadInput("it is not JSON, or it has a number or a nesting out of range.") from None
    if not isinstance(document, dict):
        raise BadInput(f"{_NOT_A_REPORT}.")
    return document


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError
    return number


def _short_integer(text: str) -> int:
    if len(text) > _MAX_INTEGER_DIGITS:
        raise ValueError
    return int(text)


def _validate(document: dict[str, Any]) -> Comparison:
    try:
        comparison: Comparison = _validator().validate_python(document)
    except ValidationError as error:
        problem = error.errors(include_input=False, include_url=False)[0]
        place = ".".join(map(str, problem["loc"]))
        raise BadInput(f"{_NOT_A_REPORT}: {place}: {problem['msg']}.") from None
    if comparison.more:
        raise BadInput("it has only some of the comparison's rows.")
    if any(
        side.status not in (None, *get_args(JobStatus)) for side in (comparison.a, comparison.b)
    ):
        raise BadInput(f"{_NOT_A_REPORT}: a side has an unknown status.")
    return comparison


@cache
def _validator() -> SchemaValidator:
    return SchemaValidator(_failing_fast(TypeAdapter(Comparison).core_schema))


def _failing_fast(schema: Any) -> Any:
    """Makes each list stop at its first error. Otherwise a small file could cause millions."""
    if isinstance(schema, list):
        return list(map(_failing_fast, schema))
    if not isinstance(schema, dict):
        return schema
    copy = {key: _failing_fast(value) for key, value in schema.items()}
    return copy | {"fail_fast": True} if schema.get("type") == "list" else copy
