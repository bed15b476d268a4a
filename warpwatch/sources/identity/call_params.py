"""Chooses the variables on a call stack that become the params of a timed call.

Every loop variable is a param, unless it only counts. A function's argument is a param if the timed
call depends on it, unless it says how to measure or report, decides which shapes a loop visits, or
comes from a counter, a clock or an earlier timing.
"""

import argparse
import ast
import re
import sys
import types
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from warpwatch.model.json_values import Json

from .call_names import text_of
from .call_sites import CallSite, Frame, Scope, tree_of_function
from .data_flow import (
    MISSING,
    Paths,
    assignments_in,
    called_name,
    derived_from,
    mentions,
    overlaps,
    path_of,
    reads,
    sources_of,
    value_at,
    written_by,
)
from .loops import Loop, counters_in, indexed_items, loops_around
from .param_values import fields_of, is_record, object_value, simple_value

_HARNESS_SETTING = re.compile(
    r"(.*_)?(warm_?ups?|reps?|repeats?|iters?|iterations|runs|trials|quantiles|return_mode|run_time"
    r"|verbose|debug|quiet|overwrite|profile|trace|dir|path|file|filename|csv|seed|device)(_.*)?"
    r"|(print|save|show|plot|log|export|check|skip)(_.*)?|output|out|number"
)
_LABEL = re.compile(r"name|label|title|tag|desc|description|provider|impl|backend|variant")
_UNSTABLE_FUNCTIONS = {"time", "perf_counter", "monotonic", "now", "strftime", "uuid4", "getpid"}
_UNSTABLE_FUNCTIONS |= {"id", "data_ptr", "mkdtemp", "elapsed_time"}
# A float with more digits was computed, perhaps from a time. People type shorter ones.
_MAX_TYPED_DIGITS = 6

_holds_times: dict[Scope, set[str]] = defaultdict(set)
"""For each function, the variables that have received the result of a timed call."""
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
        if len(sys.argv) > 1:
            given = vars(namespace).items()
            _changed_options.update(
                (k, v) for k, v in given if str(v) != str(parser.get_default(k))
            )
        return namespace, unknown

    argparse.ArgumentParser.parse_known_args = parse_and_record  # type: ignore[assignment]


def params_of(frames: Sequence[Frame], timed: Sequence[str | None]) -> DerivedParams:
    """`timed` has, for each frame, the parameter through which the timed callable passes."""
    collector, unstable = _Collector(), frozenset[str]()
    bounds = _loop_bounds(frames)
    for frame, in_bounds, callable_name in zip(frames, bounds, timed, strict=True):
        scope = frame.site.scope
        _holds_times[scope].update(*map(written_by, frame.site.targets))
        received = (name for name, passed in frame.passed.items() if mentions(passed, unstable))
        seeds = _unstable_in(frame.site).union(_holds_times[scope], received)
        unstable = derived_from(scope, seeds)
        if frame.is_users:
            collector.add_frame(frame, in_bounds, unstable, callable_name)
    bound_names = {path.rpartition(".")[2] for paths in bounds for path in paths}
    for name, value in _changed_options.items():
        if name not in bound_names:
            collector.add_argument(name, value)
    return collector.params


class _Collector:
    """Collects params frame by frame, from the script's top level inwards."""

    def __init__(self) -> None:
        self.params = DerivedParams()
        self._from_loops: set[str] = set()
        self._used: set[str] = set()
        """The variables of the previous frame that are params, or whose fields are."""

    def add_frame(self, frame: Frame, bounds: Paths, unstable: Paths, timed: str | None) -> None:
        site, used_by_caller, self._used = frame.site, self._used, set()
        inputs = _inputs_of(site)
        called = {timed, site.call and path_of(site.call.func)}
        for name in [*site.parameters, *_read_from_argv(site.scope)]:
            passed = path_of(frame.passed[name]) if name in frame.passed else None
            if passed and any(f"{passed}.".startswith(f"{used}.") for used in used_by_caller):
                self._used.add(name)  # It is a param already, under the caller's name for it.
            elif name not in called:
                for path, value in _parts_of(name, frame, inputs).items():
                    is_wanted = overlaps(path, inputs) or _is_label(path, value)
                    is_unstable = any(f"{path}.".startswith(f"{other}.") for other in unstable)
                    if is_wanted and not (is_unstable or overlaps(path, bounds)):
                        self.add_argument(path, value)
        for loop in loops_around(site):
            self._add_loop(loop, frame, bounds, unstable)

    def add_argument(self, path: str, value: Any) -> None:
        name, json = _name_for(path), simple_value(value)
        is_computed = isinstance(json, float) and float(f"{json:.{_MAX_TYPED_DIGITS}g}") != json
        is_setting = _HARNESS_SETTING.fullmatch(name.lower())
        if not (json is MISSING or isinstance(value, list) or is_computed or is_setting):
            self.params.values.setdefault(name, json)
            self._used.add(path)

    def _add_loop(self, loop: Loop, frame: Frame, bounds: Paths, unstable: Paths) -> None:
        inputs = _inputs_of(frame.site)
        values = {name: value_at(name, frame.variables) for name in loop.variables}
        if loop.is_range:  # A number that the call does not use only counts repetitions.
            values = {name: value for name, value in values.items() if overlaps(name, inputs)}
        for name, items, index in indexed_items(loop):
            sequence, position = (value_at(path, frame.variables) for path in (items, index))
            is_stable = isinstance(sequence, list | tuple) and not overlaps(items, unstable)
            if is_stable and isinstance(position, int) and position < len(sequence):
                values[name] = sequence[position]
        has_label = any(isinstance(value, str) for value in values.values())
        for name, value in values.items():
            if value is MISSING or (has_label and callable(value)):
                continue
            described = _describe_item(name, value, loop, frame)
            if not described and not (has_label or overlaps(name, bounds)):
                self.params.opaque.append(name)
            for path, json in described.items():
                is_a_time = isinstance(json, float) and overlaps(path, unstable)
                if not (is_a_time or (isinstance(json, list) and overlaps(path, bounds))):
                    self._add_loop_value(path, json)
            self._used.update([name] if described else [])

    def _add_loop_value(self, path: str, json: Json) -> None:
        """It replaces an argument of the same name, but not the variable of an outer loop."""
        name = _name_for(path)
        if name in self._from_loops:
            name = path.replace(".", "_") if "." in path else f"{name}_inner"
        while name in self._from_loops:
            name += "_inner"
        self._from_loops.add(name)
        self.params.values[name] = json


def _describe_item(name: str, value: Any, loop: Loop, frame: Frame) -> dict[str, Json]:
    """Returns the params for the value of one loop variable, by path."""
    if callable(value):  # The variable that holds it has the best name: `eager`, or `compiled`.
        held_by = (p for p in sorted(reads(loop.source)) if value_at(p, frame.variables) is value)
        if holder := next(held_by, None):
            return {name: holder}
    described = {} if is_record(value) else {name: object_value(value)}
    if isinstance(value, types.FunctionType):
        if described[name] is MISSING and (tree := tree_of_function(value.__code__)):
            described[name] = text_of(tree)
        fields = dict(_bound_values(value))
    elif is_record(value) or described[name] is MISSING or hasattr(value, "keywords"):
        fields = fields_of(value)
    else:
        fields = {}
    described |= {f"{name}.{path}": simple_value(item) for path, item in fields.items()}
    return {path: json for path, json in described.items() if json is not MISSING}


def _bound_values(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    """Yields the numbers in a closure or in defaults, as in `lambda n=n: ...`."""
    code, defaults = function.__code__, function.__defaults__ or ()
    names = code.co_varnames[code.co_argcount - len(defaults) : code.co_argcount]
    yield from zip(names, defaults, strict=False)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        if cell != types.CellType() and type(cell.cell_contents) in (int, bool, str):
            yield name, cell.cell_contents


def _parts_of(name: str, frame: Frame, inputs: Paths) -> dict[str, Any]:
    """Returns an argument by path: itself, its fields, or the attributes that the call reads."""
    value = value_at(name, frame.variables)
    if isinstance(value, argparse.Namespace):
        return {}  # Only the options that were given count, so that a new option changes no cell.
    if is_record(value):
        return {f"{name}.{path}": item for path, item in fields_of(value).items()}
    attributes = sorted(path for path in inputs if path.startswith(f"{name}."))
    return {name: value} | {path: value_at(path, frame.variables) for path in attributes}


def _is_label(path: str, value: Any) -> bool:
    return isinstance(value, str) and bool(_LABEL.fullmatch(path))


def _name_for(path: str) -> str:
    return re.sub(r"\W", "_", path.rpartition(".")[2])


@cache
def _inputs_of(site: CallSite) -> Paths:
    """Returns the variables that can affect what the call does."""
    paths = reads(site.path[-1]) | {"torch", "os.environ"}  # Those two hold global settings.
    for node in site.path:
        if isinstance(node, ast.If | ast.IfExp):
            paths |= reads(node.test)
        elif isinstance(node, ast.Match):
            paths |= reads(node.subject)
        elif isinstance(node, ast.With):
            paths = paths.union(*(reads(item.context_expr) for item in node.items))
    return sources_of(site.scope, paths)


def _loop_bounds(frames: Sequence[Frame]) -> list[Paths]:
    """Returns, for each frame, the variables that decide which values the loops below it visit."""
    bounds: list[Paths] = []
    for_callee: list[ast.expr] = []
    for frame in reversed(frames):
        loops = loops_around(frame.site) if frame.is_users else []
        expressions = [*(loop.source for loop in loops), *for_callee]
        paths = frozenset[str]().union(*(reads(e, sizes_only=True) for e in expressions))
        bounds.insert(0, sources_of(frame.site.scope, paths, sizes_only=True))
        for_callee = [value for name, value in frame.passed.items() if overlaps(name, bounds[0])]
    return bounds


@cache
def _unstable_in(site: CallSite) -> Paths:
    """Returns the variables that hold a counter, a clock's reading or an address."""
    readings = (
        assignment.targets
        for assignment in assignments_in(site.scope)
        if not isinstance(assignment.value, ast.stmt)
        and any(called_name(node) in _UNSTABLE_FUNCTIONS for node in ast.walk(assignment.value))
    )
    return counters_in(site.scope).union(
        *readings, *(loop.positions for loop in loops_around(site))
    )


@cache
def _read_from_argv(scope: Scope) -> list[str]:
    assignments = (a for a in assignments_in(scope) if not isinstance(a.value, ast.stmt))
    return sorted(name for a in assignments if "sys.argv" in reads(a.value) for name in a.targets)
