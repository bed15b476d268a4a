"""Chooses the variables on a call stack that become the params of a timed call.

Every loop variable is a param, unless it only counts. A function's argument is a param if the timed
call depends on it, unless it says how to measure or report, decides which shapes a loop visits, or
comes from a counter, a clock or an earlier timing.

These rules decide which series a result joins. A change to them ends users' histories.
"""

import argparse
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from warpwatch.model.cell import PROVIDER
from warpwatch.model.json_values import Json

from .call_sites import Frame
from .data_flow import MISSING, overlaps, path_of, value_at
from .loop_values import describe_iteration
from .loops import loops_around
from .param_values import fields_of, is_record, object_value, simple_value
from .variable_roles import Roles, read_from_argv

_HARNESS_SETTING = re.compile(
    r"(.*_)?(warm_?ups?|reps?|repeats?|iters?|iterations|runs|trials|quantiles|return_mode|run_time"
    r"|verbose|debug|quiet|overwrite|profile|trace|dir|path|file|filename|csv|seed|device)(_.*)?"
    r"|(print|save|show|plot|log|export|check|skip|flush)(_.*)?|output|out|number"
)
_LABEL = re.compile(r"name|label|title|tag|desc|description|provider|impl|backend|variant")
# A float with more digits was computed, perhaps from a time. People type shorter ones.
_MAX_TYPED_DIGITS = 6

_changed_options: dict[str, Any] = {}
"""The script's command-line options that differ from their defaults."""


@dataclass
class DerivedParams:
    values: dict[str, Json] = field(default_factory=dict)
    opaque: list[str] = field(default_factory=list)
    """The loop variables whose values cannot be described."""


def record_command_line_options() -> None:
    """Makes argparse report the options that the script is given, wherever it keeps them."""
    parse = argparse.ArgumentParser.parse_known_args

    def parse_and_record(parser: argparse.ArgumentParser, *args: Any, **kwargs: Any) -> Any:
        namespace, unknown = parse(parser, *args, **kwargs)
        for name, value in vars(namespace).items() if len(sys.argv) > 1 else ():
            if str(value) != str(parser.get_default(name)):
                _changed_options[name] = value
        return namespace, unknown

    argparse.ArgumentParser.parse_known_args = parse_and_record  # type: ignore[assignment]


def params_of(
    frames: Sequence[Frame], roles: Sequence[Roles], timed: Sequence[str | None]
) -> DerivedParams:
    """`timed` has, for each frame, the parameter through which the timed callable passes."""
    collector = _Collector()
    for frame, own_roles, callable_name in zip(frames, roles, timed, strict=True):
        if frame.is_users:
            collector.add_frame(frame, own_roles, callable_name)
    inputs = {_name_for(path) for own_roles in roles for path in own_roles.inputs}
    bounds = {_name_for(path) for own_roles in roles for path in own_roles.bounds}
    for name, value in _changed_options.items():
        # A function that is not on the stack may have made the shapes from a list.
        if name not in bounds and (name in inputs or not isinstance(value, list)):
            collector.add_argument(name, value)
    return collector.params


class _Collector:
    """Collects params frame by frame, from the script's top level inwards."""

    def __init__(self) -> None:
        self.params = DerivedParams()
        self._from_loops: set[str] = set()
        self._used: set[str] = set()
        """The variables of the previous frame that are params, or whose fields are."""

    def add_frame(self, frame: Frame, roles: Roles, timed: str | None) -> None:
        site, used_by_caller, self._used = frame.site, self._used, set()
        called = {timed, site.call and path_of(site.call.func)}
        # Where there are params already, a tensor's shape only repeats them.
        with_tensors = not self.params.values
        for name in [*site.parameters, *read_from_argv(site.scope)]:
            passed = path_of(frame.passed[name]) if name in frame.passed else None
            if passed and any(f"{passed}.".startswith(f"{used}.") for used in used_by_caller):
                self._used.add(name)  # It is a param already, under the caller's name for it.
                if name == PROVIDER and (outer := _name_for(passed)) in self.params.values:
                    self.params.values[name] = self.params.values.pop(outer)
            elif name not in called:
                for path, value in _stable_parts_of(name, frame, roles).items():
                    is_described = with_tensors and isinstance(value, torch.Tensor)
                    self.add_argument(path, object_value(value) if is_described else value)
        for loop in loops_around(site):
            for name, params in describe_iteration(loop, frame, roles).items():
                if params is None:
                    self.params.opaque.append(name)
                    continue
                self._used.add(name)
                for path, json in params.items():
                    self._add_loop_value(path, json)

    def add_argument(self, path: str, value: Any) -> None:
        name, json = _name_for(path), simple_value(value)
        is_setting = _HARNESS_SETTING.fullmatch(name.lower())
        if not (json is MISSING or json == [] or _is_computed(json) or is_setting):
            self.params.values.setdefault(name, json)
            self._used.add(path)

    def _add_loop_value(self, path: str, json: Json) -> None:
        """It replaces an argument of the same name, but not the variable of an outer loop."""
        name = _name_for(path)
        if name in self._from_loops:
            name = path.replace(".", "_") if "." in path else f"{name}_inner"
        while name in self._from_loops:
            name += "_inner"
        self._from_loops.add(name)
        self.params.values[name] = json


def _stable_parts_of(name: str, frame: Frame, roles: Roles) -> dict[str, Any]:
    """Returns by path the parts of an argument that matter: itself, its fields or attributes."""
    value = value_at(name, frame.variables)
    if isinstance(value, argparse.Namespace):
        return {}  # Only the options that were given count, so that a new option changes no cell.
    if is_record(value):
        parts = {f"{name}.{path}": item for path, item in fields_of(value).items()}
    else:
        attributes = sorted(path for path in roles.inputs if path.startswith(f"{name}."))
        parts = {name: value} | {path: value_at(path, frame.variables) for path in attributes}
    return {
        path: part
        for path, part in parts.items()
        if (overlaps(path, roles.inputs) or (isinstance(part, str) and _LABEL.fullmatch(path)))
        and not any(f"{path}.".startswith(f"{other}.") for other in roles.unstable)
        and not overlaps(path, roles.bounds)
    }


def _is_computed(json: Json) -> bool:
    if isinstance(json, list):
        return any(map(_is_computed, json))
    return isinstance(json, float) and float(f"{json:.{_MAX_TYPED_DIGITS}g}") != json


def _name_for(path: str) -> str:
    return re.sub(r"\W", "_", path.rpartition(".")[2])
