"""Turns the values of a script's variables into params, if they have a form that is stable."""

import argparse
import dataclasses
import functools
import os
import re
import types
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import torch

from warpwatch.model.axis_values import to_json
from warpwatch.model.errors import BadInput
from warpwatch.model.json_values import Json, json_digest

from .data_flow import MISSING

_MAX_TEXT = 80
_MAX_ITEMS = 16
_MAX_FIELDS = 32
_MAX_DEPTH = 2
_SMALLEST_ADDRESS = 2**44
# An address, a UUID, or the name of a temporary file.
_UNIQUE_TEXT = re.compile(
    r"( at)? ?0x[0-9a-f]{8,}|\b[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}\b|\btmp[a-z0-9_]{8}\b"
)
_RECORDS = (Mapping, argparse.Namespace, types.SimpleNamespace)


def shortened(text: str, limit: int = _MAX_TEXT) -> str:
    """Returns the text as one printable line. Two long texts still differ, by a hash at the end."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return line if len(line) <= limit else f"{line[: limit - 7]}…{json_digest(line, 6)}"


def simple_value(value: Any) -> Json:
    """Returns a number, text, dtype, enum or named function, or a tuple of those, as JSON.

    Any other value gives `MISSING`.
    """
    if isinstance(value, os.PathLike) or (type(value) is str and os.path.isabs(value)):
        return simple_value(
            os.path.basename(os.fsdecode(value))
        )  # The folder differs between checkouts.
    if type(value) is str:
        return shortened(_UNIQUE_TEXT.sub("", value))
    if isinstance(value, torch.device):
        return value.type
    if isinstance(value, tuple | list):
        items = [simple_value(item) for item in value[: _MAX_ITEMS + 1]]
        return MISSING if len(items) > _MAX_ITEMS or MISSING in items else items
    is_address = isinstance(value, int) and abs(value) >= _SMALLEST_ADDRESS and value % 16 == 0
    is_object = isinstance(value, Mapping | torch.Tensor | torch.nn.Module | types.ModuleType)
    if not (is_object or (is_address and value.bit_count() > 1)):
        with suppress(BadInput):
            return to_json(value)
    return MISSING


def is_record(value: Any) -> bool:
    """True for a dict, a dataclass, a named tuple or a namespace."""
    is_dataclass = dataclasses.is_dataclass(value) and not isinstance(value, type)
    is_named_tuple = isinstance(value, tuple) and hasattr(value, "_fields")
    return is_dataclass or is_named_tuple or isinstance(value, _RECORDS)


def fields_of(value: Any, depth: int = _MAX_DEPTH) -> dict[str, Any]:
    """Returns an object's public fields by dotted path. Records inside it are opened too."""
    if dataclasses.is_dataclass(value):
        items = {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)}
    elif isinstance(value, tuple):
        items = value._asdict()  # type: ignore[attr-defined]
    elif isinstance(value, functools.partial):
        items = value.keywords
    else:
        items = dict(value) if isinstance(value, dict) else getattr(value, "__dict__", {})
    found = {}
    for name, item in items.items() if len(items) <= _MAX_FIELDS else ():
        if not isinstance(name, str) or name.startswith("_"):
            continue
        if not is_record(item):
            found[name] = item
        elif depth > 1:
            found |= {f"{name}.{path}": v for path, v in fields_of(item, depth - 1).items()}
    return found


def object_value(value: Any) -> Json:
    """Describes a tensor by its shape and a module by its settings. Otherwise as `simple_value`."""
    if isinstance(value, torch.Tensor) and not value.is_nested:
        is_plain = value.layout == torch.strided and not value.is_meta
        if is_plain and value.ndim == 0 and not (value.is_floating_point() or value.is_complex()):
            return value.item()
        strides = [list(value.stride())] if is_plain and not value.is_contiguous() else []
        return [*value.shape, to_json(value.dtype), *strides]
    if isinstance(value, torch.nn.Module):
        text = re.sub(r"\s*\(\d+\): ", " ", repr(value)).replace("()", "")
        return shortened(re.sub(r"(?<=\() |\s+(?=\))", "", text))
    if isinstance(value, functools.partial):
        return simple_value(value.func)
    if isinstance(value, tuple | list) and len(value) <= _MAX_ITEMS:
        items = [object_value(item) for item in value]
        return MISSING if MISSING in items else items
    return simple_value(value)
