"""Works out, for each frame on a call stack, what its variables mean for the timed call."""

import ast
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from .call_sites import CallSite, Frame, Scope
from .data_flow import (
    Paths,
    assignments_in,
    called_name,
    derived_from,
    mentions,
    overlaps,
    path_of,
    reads,
    sources_of,
    written_by,
)
from .loops import counters_in, loops_around

_CLOCKS = {
    "time",
    "time_ns",
    "perf_counter",
    "monotonic",
    "now",
    "today",
    "strftime",
    "elapsed_time",
}
_UNIQUE_VALUES = {"id", "data_ptr", "getpid", "uuid1", "uuid4", "mkdtemp", "TemporaryDirectory"}

_holds_times: dict[Scope, set[str]] = defaultdict(set)
"""For each function, the variables that have received the result of a timed call."""


@dataclass(frozen=True)
class Roles:
    """The variables of one frame, by their role. A variable may have several roles."""

    inputs: Paths
    """Those that can affect what the call does."""
    bounds: Paths
    """Those that decide which values a loop visits, in this frame or in one that it calls."""
    unstable: Paths
    """Those that come from a counter, a clock, an address or an earlier timing."""

    def is_unstable(self, expression: ast.expr) -> bool:
        return mentions(expression, self.unstable) or _differs_between_runs(expression)


def roles_in(frames: Sequence[Frame]) -> list[Roles]:
    """Returns each frame's roles. It also notes where the frames will store this call's time."""
    roles: list[Roles] = []
    for frame, bounds in zip(frames, _loop_bounds(frames), strict=True):
        site = frame.site
        _holds_times[site.scope].update(*map(written_by, site.targets))
        received = (name for name, value in frame.passed.items() if roles[-1].is_unstable(value))
        seeds = _unstable_in(site).union(_holds_times[site.scope], received)
        roles.append(Roles(_inputs_of(site), bounds, derived_from(site.scope, seeds)))
    return roles


@cache
def read_from_argv(scope: Scope) -> list[str]:
    assignments = (a for a in assignments_in(scope) if not isinstance(a.value, ast.stmt))
    return sorted(name for a in assignments if "sys.argv" in reads(a.value) for name in a.targets)


@cache
def _inputs_of(site: CallSite) -> Paths:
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
    bounds: list[Paths] = []
    for_callee: list[ast.expr] = []
    for frame in reversed(frames):
        loops = loops_around(frame.site) if frame.is_users else []
        expressions = [*(loop.source for loop in loops), *for_callee]
        paths = _indexed_in(frame.site.scope).union(
            *(reads(e, sizes_only=True) for e in expressions)
        )
        bounds.insert(0, sources_of(frame.site.scope, paths, sizes_only=True))
        for_callee = [value for name, value in frame.passed.items() if overlaps(name, bounds[0])]
    return bounds


@cache
def _indexed_in(scope: Scope) -> Paths:
    """Returns the parameters that are used as `sizes[i]`, which hold shapes and are not one."""
    if isinstance(scope, ast.Module):
        return frozenset()
    parameters = {node.arg for node in ast.walk(scope.args) if isinstance(node, ast.arg)}
    subscripts = (node for node in ast.walk(scope) if isinstance(node, ast.Subscript))
    indexed = (path_of(node.value) for node in subscripts if isinstance(node.slice, ast.Name))
    return frozenset(path for path in indexed if path and path in parameters)


@cache
def _unstable_in(site: CallSite) -> Paths:
    readings = (
        assignment.targets
        for assignment in assignments_in(site.scope)
        if not isinstance(assignment.value, ast.stmt) and _differs_between_runs(assignment.value)
    )
    positions = (loop.positions for loop in loops_around(site))
    return counters_in(site.scope).union(*readings, *positions)


def _differs_between_runs(expression: ast.AST) -> bool:
    return any(called_name(node) in _CLOCKS | _UNIQUE_VALUES for node in ast.walk(expression))
