"""Converts axis values between Python objects, canonical JSON, and the text that users type."""

import enum
import json
import math
import numbers
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from .benchmark_info import Axis
from .errors import BadInput, describe_unknown
from .json_values import Json, canonical_json
from .thousands_separators import grouped_number, join_thousands

_SHORT_DTYPES = {
    "fp16": "float16",
    "half": "float16",
    "bf16": "bfloat16",
    "fp32": "float32",
    "float": "float32",
    "fp64": "float64",
    "double": "float64",
    "long": "int64",
}
_DTYPE = re.compile(
    r"bool|bfloat16|float(16|32|64)|complex(32|64|128)|u?int(8|16|32|64)|float[48]_e\dm\d\w*"
)
_COMMON_DTYPES = ["float16", "bfloat16", "float32", "float64", "int8", "int32", "int64", "bool"]
_WORDS = {"none": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_CLOSING_BRACKETS = {"(": ")", "[": "]", "{": "}"}
_INFINITIES = ("inf", "-inf")  # JSON has no infinity, so these are kept as text.
_MAX_VALUE_LENGTH = 400


def to_json(value: object) -> Json:
    """Returns the JSON form of an axis value. Raises `BadInput` if it has no stable form.

    This form identifies a series, so it must be the same in every process.
    """
    if isinstance(value, enum.Enum):
        return value.name
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else str(float(value))
    if isinstance(value, tuple | list):
        return [to_json(item) for item in value]
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: to_json(value[key]) for key in sorted(value)}
    kind = type(value)
    if kind.__module__ == "torch" and kind.__name__ in ("dtype", "memory_format", "layout"):
        return str(value).removeprefix("torch.")
    is_pybind_enum = hasattr(kind, "__members__")
    name = getattr(value, "name" if is_pybind_enum else "__name__", None)
    if isinstance(name, str) and name != "<lambda>":
        return name
    raise BadInput(
        f"a {kind.__name__} has no name that stays the same between runs. Use numbers, text, "
        "None, dtypes, enums, named functions, or tuples of those, and build the rest in set-up."
    )


def describe_axis(values: Sequence[object]) -> Axis:
    """Returns the `Axis` for the values that a benchmark declares."""
    leaves = [leaf for value in values for leaf in _leaves(value)]
    plain = (str, numbers.Real, type(None))
    objects = [
        leaf for leaf in leaves if isinstance(leaf, enum.Enum) or not isinstance(leaf, plain)
    ]
    dtypes = [leaf for leaf in objects if _is_dtype(leaf)]
    encoded = [to_json(value) for value in values]
    return Axis(encoded, holds_dtypes=bool(dtypes), closed=len(objects) > len(dtypes))


def describe_listed_axis(values: list[Json]) -> Axis:
    """Returns the `Axis` for values that were found in a script. It can take no others."""
    texts = (leaf for value in values for leaf in _leaves(value) if isinstance(leaf, str))
    return Axis(values, holds_dtypes=any(map(_DTYPE.fullmatch, texts)), closed=True)


def from_json(encoded: Json, declared: Sequence[object]) -> Any:
    """The reverse of `to_json`: returns a declared value, or builds a new one of the same type."""
    wanted = canonical_json(encoded)
    for value in declared:
        if canonical_json(to_json(value)) == wanted:
            return value
    parts = [part for value in declared for part in _parts(value)]
    if isinstance(encoded, list):
        items = [from_json(item, parts) for item in encoded]
        example: Any = next((value for value in declared if isinstance(value, tuple | list)), ())
        is_named_tuple = hasattr(example, "_make")
        return example._make(items) if is_named_tuple else type(example)(items)
    if isinstance(encoded, dict):
        return {key: from_json(item, parts) for key, item in encoded.items()}
    if isinstance(encoded, str) and _DTYPE.fullmatch(encoded) and any(map(_is_dtype, declared)):
        return getattr(sys.modules["torch"], encoded)
    if encoded in _INFINITIES and any(isinstance(value, float) for value in declared):
        return float(encoded)
    return encoded


def interpret_value(raw: Json, axis: Axis) -> Json:
    """Converts a value from a spec or a flag to the type of the values that the axis declares.

    For example, "bf16" becomes "bfloat16" on an axis of dtypes, and "1,024" becomes 1024.
    """
    if isinstance(raw, str) and raw in axis.values:
        return raw
    value = _coerce_like(raw, axis.values, axis.holds_dtypes)
    if axis.closed and value not in axis.values:
        raise BadInput(describe_unknown("value", show_value(raw), map(show_value, axis.values)))
    return value


def _coerce_like(raw: Json, examples: list[Json], holds_dtypes: bool) -> Json:
    """Converts `raw` to the type of `examples`, or raises `BadInput` if that is not possible."""
    if isinstance(raw, str) and raw in examples:
        return raw
    value = parse_value(raw) if isinstance(raw, str) else raw
    kinds = {type(example) for example in examples if example is not None}
    if isinstance(value, str) and kinds & {int, float} and str not in kinds:
        value = grouped_number(value) or value
    # On an axis that has only text, the word "none" is text too.
    is_text_axis = kinds == {str} and None not in examples and not holds_dtypes
    if raw is None or (value is None and not is_text_axis):
        return None
    if isinstance(value, list) and (list in kinds or not kinds):
        lists = [example for example in examples if isinstance(example, list)]
        same_length = [example for example in lists if len(example) == len(value)]
        all_items = [part for example in lists for part in example]
        return [
            _coerce_like(
                item, [example[index] for example in same_length] or all_items, holds_dtypes
            )
            for index, item in enumerate(value)
        ]
    if value in _INFINITIES and float in kinds:
        return value
    names = [example for example in examples if isinstance(example, str)]
    is_dtype_axis = holds_dtypes and any(map(_DTYPE.fullmatch, names))
    if is_dtype_axis and (isinstance(value, str) or kinds == {str}):
        name = show_value(value).lower().removeprefix("torch.")
        name = _SHORT_DTYPES.get(name, name)
        if not _DTYPE.fullmatch(name):
            raise BadInput(describe_unknown("dtype", show_value(raw), _COMMON_DTYPES))
        return name
    if type(value) in (int, float) and kinds & {int, float}:
        for example in examples:
            if type(example) in (int, float) and example == value:
                return example
        if int in kinds and value == int(value):
            return int(value)
        return float(value)
    if isinstance(value, str) and value.removeprefix("torch.") in examples:
        return value.removeprefix("torch.")
    if type(value) in kinds or not kinds:
        return value
    if str in kinds and not isinstance(raw, list | dict):
        return show_value(raw)
    shown_examples = ", ".join(map(show_value, examples[:3]))
    raise BadInput(
        f'"{show_value(raw)}" is not the kind of value that this axis has, '
        f"such as {shown_examples}."
    )


def parse_value(text: str) -> Json:
    """Parses text such as `1024`, `None`, `(8, 16)` or `[float16, 2]`. Other text stays text."""
    text = text.strip()
    if len(text) > _MAX_VALUE_LENGTH:
        raise BadInput(f"a value is longer than {_MAX_VALUE_LENGTH} characters.")
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        if _NUMBER.fullmatch(text):
            return to_json(float(text) if re.search("[.eE]", text) else int(text))
        if text[:1] == "{":
            return to_json(json.loads(text))
    except ValueError:
        return text
    if len(text) >= 2 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    if text and _CLOSING_BRACKETS.get(text[0]) == text[-1]:
        return [parse_value(item) for item in split_values(text[1:-1])]
    return text


def split_values(text: str) -> list[str]:
    """Splits a list of values at the commas that are outside brackets and not inside a number."""
    items, start, open_brackets = [], 0, []
    for index, character in enumerate(text):
        if character in _CLOSING_BRACKETS:
            open_brackets.append(_CLOSING_BRACKETS[character])
        elif character in _CLOSING_BRACKETS.values() and (
            not open_brackets or open_brackets.pop() != character
        ):
            raise BadInput(f'"{text}" closes a bracket that it did not open.')
        elif character == "," and not open_brackets:
            items.append(text[start:index])
            start = index + 1
    if open_brackets:
        raise BadInput(f'"{text}" lacks a closing "{open_brackets[-1]}".')
    groups: list[list[str]] = []  # A space after a comma starts a new group.
    for item in filter(str.strip, [*items, text[start:]]):
        if not groups or item[0].isspace():
            groups.append([])
        groups[-1].append(item.strip())
    return [item for group in join_thousands(groups) for item in group]


def show_value(value: Json) -> str:
    """Returns a value as a user would type it after `--axis NAME=`."""
    if isinstance(value, list):
        return f"({','.join(map(show_value, value))}{',' if len(value) == 1 else ''})"
    return canonical_json(value) if isinstance(value, dict) else str(value)


def show_params(params: Mapping[str, Json]) -> str:
    """Returns text such as `n=1024 dtype=float16`."""
    return " ".join(f"{name}={show_value(value)}" for name, value in params.items())


def _parts(value: object) -> list[object]:
    """Returns the items of a tuple, list or dict. Any other value has none."""
    if isinstance(value, Mapping):
        return list(value.values())
    return list(value) if isinstance(value, tuple | list) else []


def _leaves(value: object) -> list[object]:
    if not isinstance(value, tuple | list | Mapping):
        return [value]
    return [leaf for part in _parts(value) for leaf in _leaves(part)]


def _is_dtype(value: object) -> bool:
    return (type(value).__module__, type(value).__name__) == ("torch", "dtype")
