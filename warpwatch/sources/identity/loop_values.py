"""Describes the current iteration of a loop, as params."""

import ast
import functools
import types
from collections.abc import Iterator
from typing import Any

import torch

from warpwatch.model.json_values import Json

from .call_names import text_of
from .call_sites import Frame, tree_of_function
from .data_flow import MISSING, overlaps, reads, value_at
from .loops import Loop, indexed_items, updated_in
from .param_values import fields_of, is_record, object_value, simple_value
from .variable_roles import Roles


def describe_iteration(loop: Loop, frame: Frame, roles: Roles) -> dict[str, dict[str, Json] | None]:
    """Returns each loop variable's params by path. None if a variable cannot be described."""
    values = {name: value_at(name, frame.variables) for name in loop.variables}
    if loop.is_range:  # A number that the call does not use only counts repetitions.
        values = {name: value for name, value in values.items() if overlaps(name, roles.inputs)}
    for name in updated_in(loop):
        is_number = type(value := value_at(name, frame.variables)) is int
        if is_number and name in roles.inputs and not overlaps(name, roles.unstable):
            values[name] = value
    for name, items, index in indexed_items(loop):
        sequence, position = (value_at(path, frame.variables) for path in (items, index))
        is_stable = isinstance(sequence, list | tuple) and not overlaps(items, roles.unstable)
        is_used = is_stable and overlaps(items, roles.inputs | reads(loop.source))
        if is_used and isinstance(position, int) and position < len(sequence):
            values.pop(index, None)
            values[name] = sequence[position]
    has_label = any(isinstance(value, str) for value in values.values())
    described: dict[str, dict[str, Json] | None] = {}
    for name, value in values.items():
        if value is MISSING or (has_label and callable(value)):
            continue
        params = _describe_item(name, value, loop, frame)
        if params or not (has_label or overlaps(name, roles.bounds)):
            described[name] = _without_times_and_bounds(params, roles) if params else None
    return described


def lambda_text(value: Any) -> Json:
    """Returns the code of a lambda. Anything else gives `MISSING`."""
    tree = tree_of_function(value.__code__) if isinstance(value, types.FunctionType) else None
    return text_of(tree) if isinstance(tree, ast.Lambda) else MISSING


def _without_times_and_bounds(params: dict[str, Json], roles: Roles) -> dict[str, Json]:
    return {
        path: json
        for path, json in params.items()
        if not (isinstance(json, float) and overlaps(path, roles.unstable))
        and not (isinstance(json, list) and overlaps(path, roles.bounds))
    }


def _describe_item(name: str, value: Any, loop: Loop, frame: Frame) -> dict[str, Json]:
    if callable(value):  # The variable that holds it has the best name: `eager`, or `compiled`.
        held_by = (p for p in sorted(reads(loop.source)) if value_at(p, frame.variables) is value)
        if holder := next(held_by, None):
            return {name: holder}
    own = MISSING if is_record(value) else object_value(value)
    fields: dict[str, Json] = {}
    if isinstance(value, types.FunctionType):
        own, fields = (
            lambda_text(value) if own is MISSING else own,
            dict(_bound_values(value, frame)),
        )
    elif own is MISSING or isinstance(value, functools.partial):
        fields = {path: simple_value(item) for path, item in fields_of(value).items()}
    described = {name: own} | {f"{name}.{path}": json for path, json in fields.items()}
    return {path: json for path, json in described.items() if json is not MISSING}


def _bound_values(function: types.FunctionType, frame: Frame) -> Iterator[tuple[str, Json]]:
    """Yields the values that a function has taken with it, as in `lambda n=n: ...`."""
    code, defaults = function.__code__, function.__defaults__ or ()
    names = code.co_varnames[code.co_argcount - len(defaults) : code.co_argcount]
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    closure = {name: cell.cell_contents for name, cell in cells if cell != types.CellType()}
    for name, value in (dict(zip(names, defaults, strict=False)) | closure).items():
        is_simple = name not in closure or type(value) in (int, bool, str)
        is_own_tensor = isinstance(value, torch.Tensor) and frame.variables.get(name) is not value
        if is_simple or is_own_tensor:
            yield name, object_value(value)
