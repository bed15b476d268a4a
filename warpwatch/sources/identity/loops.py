"""Finds the loops around a call site, and which of their variables only count iterations."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from .call_sites import CallSite, Comprehension
from .data_flow import Paths, called_name, path_of, reads, written_by


@dataclass(frozen=True)
class Loop:
    """A `for` loop, a `while` loop, or one `for` of a comprehension."""

    variables: list[str]
    """The variables that take a new value in each iteration, without `positions`."""
    positions: Paths
    """The variables that hold a position in a list, which changes when the list is reordered."""
    source: ast.expr
    """The iterable, or the condition of a `while` loop."""
    is_range: bool
    body: ast.AST


@cache
def loops_around(site: CallSite) -> list[Loop]:
    """Returns the loops whose body has the call, outermost first."""
    loops = []
    for node, child in pairwise(site.path):
        if isinstance(node, ast.For | ast.AsyncFor) and child in node.body:
            loops.append(_for_loop(node.target, node.iter, node))
        elif isinstance(node, ast.While) and child in node.body:
            updated = [name for name in _assigned_in(node) if name in reads(node.test)]
            counters = frozenset(_counted_in(node))
            variables = [name for name in dict.fromkeys(updated) if name not in counters]
            loops.append(Loop(variables, counters, node.test, False, node))
        elif isinstance(node, Comprehension) and not isinstance(child, ast.comprehension):
            loops += [_for_loop(part.target, part.iter, node) for part in node.generators]
    return loops


def indexed_items(loop: Loop) -> Iterator[tuple[str, str, str]]:
    """Yields the name, list and position for each `name = shapes[i]` or `shapes[i]` in the loop."""
    names = {
        node.value: target.id
        for node in ast.walk(loop.body)
        if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name)
    }
    indices = loop.positions.union(loop.variables if loop.is_range else ())
    for node in ast.walk(loop.body):
        match node:
            case ast.Subscript(slice=ast.Name(id=index), ctx=ast.Load()) if index in indices:
                if items := path_of(node.value):
                    plural = items.rpartition(".")[2]
                    singular = plural[:-1] if re.search(r"[^as]s$", plural) else f"{plural}_item"
                    yield names.get(node, singular), items, index


def updated_in(loop: Loop) -> list[str]:
    """Returns the variables that the loop changes in place, as in `n *= 2`."""
    updates = (node.target for node in ast.walk(loop.body) if isinstance(node, ast.AugAssign))
    return [target.id for target in updates if isinstance(target, ast.Name)]


def counters_in(scope: ast.AST) -> Paths:
    """Returns the variables that are counted up with `+= 1`."""
    return frozenset(_counted_in(scope))


def _for_loop(target: ast.expr, source: ast.expr, body: ast.AST) -> Loop:
    positions = _positions(target, source)
    names = [node.id for node in _in_order(target) if node.id not in positions and node.id != "_"]
    is_range = called_name(_without_progress_bar(source)) in ("range", "trange")
    return Loop(names, positions, source, is_range, body)


def _positions(target: ast.expr, source: ast.expr) -> Paths:
    source = _without_progress_bar(source)
    parts = target.elts if isinstance(target, ast.Tuple | ast.List) else []
    arguments = source.args if isinstance(source, ast.Call) else []
    match called_name(source):
        case "enumerate" if len(parts) == 2 and arguments:
            return written_by(parts[0]) | _positions(parts[1], arguments[0])
        case "range" | "trange" if any(called_name(argument) == "len" for argument in arguments):
            return written_by(target)
        case "count":
            return written_by(target)
        case "zip" | "product":
            return frozenset().union(*map(_positions, parts, arguments))
    return frozenset()


def _without_progress_bar(source: ast.expr) -> ast.expr:
    is_wrapped = called_name(source) in ("tqdm", "track", "list")
    return source.args[0] if is_wrapped and isinstance(source, ast.Call) and source.args else source


def _in_order(target: ast.AST) -> Iterator[ast.Name]:
    if isinstance(target, ast.Name):
        yield target
    for child in ast.iter_child_nodes(target):
        yield from _in_order(child)


def _assigned_in(loop: ast.AST) -> Iterator[str]:
    return (
        n.id for n in ast.walk(loop) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
    )


def _counted_in(scope: ast.AST) -> Iterator[str]:
    for node in ast.walk(scope):
        match node:
            case ast.AugAssign(target=target, op=ast.Add(), value=ast.Constant(value=1)):
                yield from written_by(target)
