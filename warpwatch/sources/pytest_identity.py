"""Derives the name and params of each test in a pytest file."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pytest

from warpwatch.authoring.definition import MAX_NAME
from warpwatch.authoring.source_locations import Location
from warpwatch.model.batch import SourceFile
from warpwatch.model.json_values import Json, canonical_json

from .identity.call_identity import apply_options, with_free_names
from .identity.data_flow import MISSING
from .identity.loop_values import lambda_text
from .identity.param_values import fields_of, is_record, object_value, shortened, simple_value
from .program import name_prefix

_FIXTURE = "benchmark"


@dataclass(frozen=True)
class CollectedTest:
    item: pytest.Item
    name: str
    derived: dict[str, Json]
    """Its params before the spec renames or drops any."""
    params: dict[str, Json]
    location: Location
    has_positional_id: bool = False
    """True if only its position in `parametrize` tells it from another test."""


def identify_tests(items: Sequence[pytest.Item], file: SourceFile) -> list[CollectedTest]:
    """Returns the tests of this file that use the fixture, each with its name and params."""
    prefix, tests = name_prefix(file), []
    for item in items:
        if _uses_the_fixture(item) and item.path.samefile(file.path):
            classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
            parts = [prefix, *classes, getattr(item, "originalname", item.name)]
            derived, location = _params_of(item), (file.path, (item.location[1] or 0) + 1)
            name, params = (
                shortened("::".join(parts), MAX_NAME),
                apply_options(derived, file.options),
            )
            tests.append(CollectedTest(item, name, derived, params, location))
    counts = Counter(canonical_json([test.name, test.params]) for test in tests)
    return [
        _with_whole_id(test) if counts[canonical_json([test.name, test.params])] > 1 else test
        for test in tests
    ]


def _uses_the_fixture(item: pytest.Item) -> bool:
    code = getattr(getattr(item, "function", None), "__code__", None)
    asks_for_it = code and "getfixturevalue" in code.co_names and _FIXTURE in code.co_consts
    return _FIXTURE in getattr(item, "fixturenames", ()) or bool(asks_for_it)


def _params_of(item: pytest.Item) -> dict[str, Json]:
    """A value that can only be summarised is also known by the id that the test gives it."""
    if not (callspec := getattr(item, "callspec", None)):
        return {}
    params = {name: _describe(value) for name, value in callspec.params.items()}
    if any(map(_is_summarised, callspec.params.values())):
        # pytest numbers the values that it cannot name, as in `x0`.
        numbered = "|".join([*map(re.escape, params), "<lambda>"])
        parts = (p for p in callspec.id.split("-") if not re.fullmatch(rf"({numbered})\d*", p))
        params["id"] = shortened("-".join(parts)) or MISSING
    return with_free_names({name: json for name, json in params.items() if json is not MISSING})


def _describe(value: Any) -> Json:
    json = MISSING if is_record(value) else object_value(value)
    json = lambda_text(value) if json is MISSING else json
    if json is MISSING:
        fields = {path: simple_value(field) for path, field in fields_of(value).items()}
        return {path: field for path, field in fields.items() if field is not MISSING} or MISSING
    return json


def _is_summarised(value: Any) -> bool:
    parts = fields_of(value).values() if is_record(value) else [value]
    return any(simple_value(part) is MISSING for part in parts)


def _with_whole_id(test: CollectedTest) -> CollectedTest:
    whole_id = shortened(test.item.name.partition("[")[2].removesuffix("]"))
    return replace(test, params=test.params | {"id": whole_id}, has_positional_id=True)
