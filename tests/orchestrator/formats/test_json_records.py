import json

import pytest

from warpwatch_orchestrator.formats.json_records import parse_json


@pytest.mark.parametrize(
    "text",
    [
        *('"a\tb"', '"\\ud800"', '"\ud800"', "[" * 300 + "]" * 300),  # Only Python accepts these.
        *("[NaN, -Infinity, 1e400, -0.0, 1.0, 1E5, 0.1234567890123456789]", "9" * 400),
        '{"a": 1, "b": 2, "a": 3}',
    ],
    ids=range(7),
)
def test_unusual_json_has_the_value_that_python_gives_it(text):
    assert ascii(parse_json(text)) == ascii(json.loads(text, strict=False))
