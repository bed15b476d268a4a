"""Works out which variables of a function depend on which, from its source alone.

A variable is a dotted path: `config.m` stands for both `config.m` and `config["m"]`. The order of
statements is ignored, so the answers may include too much, but do not change when lines move.
"""

import ast
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from .call_sites import Function, Scope

Paths = frozenset[str]

MISSING = object()
"""The value of a path that does not exist."""

_RANGES = ("range", "arange", "linspace", "logspace", "geomspace")
_TENSOR_LIBRARIES = ("torch", "np", "numpy")


@dataclass(frozen=True)
class Assignment:
    """A statement that gives `targets` a value, or changes them."""

    targets: Paths
    value: ast.AST
    conditions: Paths
    """The variables that decide whether the statement runs, and how often."""


def path_of(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name):
            return name
        case (
            ast.Attribute(value=owner, attr=field)
            | ast.Subscript(value=owner, slice=ast.Constant(value=str(field)))
        ):
            return f"{base}.{field}" if (base := path_of(owner)) else None
    return None


def value_at(path: str, variables: Mapping[str, Any]) -> Any:
    """Returns the path's value, or `MISSING`. It runs no property or other code of the user's."""
    value: Any = variables
    for name in path.split("."):
        is_named_tuple = isinstance(value, tuple) and hasattr(value, "_fields")
        fields = value._asdict() if is_named_tuple else getattr(value, "__dict__", {})
        value = (value if isinstance(value, Mapping) else fields).get(name, MISSING)
    return value


def overlaps(path: str, others: Iterable[str]) -> bool:
    """True if the path is one of `others`, a part of one, or has one as a part."""
    return any(f"{path}.".startswith(f"{o}.") or o.startswith(f"{path}.") for o in others)


@cache
def reads(node: ast.AST, *, sizes_only: bool = False, indices: bool = True) -> Paths:
    """Returns the variables that an expression or a nested function reads.

    Args:
        sizes_only: Leaves out those that only go into functions and tensors. They cannot change how
            many times a loop runs.
        indices: False leaves out `i` in `shapes[i]`.
    """
    if path := path_of(node):
        return frozenset([path])
    if sizes_only and (isinstance(node, Function) or _creates_tensor(node)):
        return frozenset()
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        children[0] = node.func.value  # A method may read any part of its object.
    elif isinstance(node, ast.Subscript) and not indices:
        children = [node.value]
    found = (reads(child, sizes_only=sizes_only, indices=indices) for child in children)
    own = (
        {p.arg for p in ast.walk(node.args) if isinstance(p, ast.arg)}
        if isinstance(node, Function)
        else ()
    )
    defaults = reads(node.args) if isinstance(node, Function) else frozenset()
    return defaults.union(p for paths in found for p in paths if p.partition(".")[0] not in own)


def written_by(target: ast.AST) -> Paths:
    """Returns the variables that an assignment to `target` changes."""
    if path := path_of(target):
        return frozenset([path])
    if isinstance(target, ast.Tuple | ast.List):
        return frozenset().union(*map(written_by, target.elts))
    if isinstance(target, ast.Subscript | ast.Attribute | ast.Starred):
        return written_by(target.value)
    return frozenset()


@cache
def assignments_in(scope: Scope) -> list[Assignment]:
    return [found for node in ast.iter_child_nodes(scope) for found in _walk(node, frozenset())]


@cache
def sources_of(scope: Scope, paths: Paths, *, sizes_only: bool = False) -> Paths:
    """Returns the paths, and all variables that their values depend on."""
    while True:
        found = paths.union(
            *(
                reads(a.value, sizes_only=sizes_only)
                | (frozenset() if sizes_only else a.conditions)
                for a in assignments_in(scope)
                if any(overlaps(target, paths) for target in a.targets)
            )
        )
        if found == paths:
            return paths
        paths = found


@cache
def derived_from(scope: Scope, paths: Paths) -> Paths:
    """Returns the paths, and all variables that are computed from them, other than by indexing."""
    while True:
        found = paths.union(*(a.targets for a in assignments_in(scope) if mentions(a.value, paths)))
        if found == paths:
            return paths
        paths = found


def mentions(node: ast.AST, paths: Paths) -> bool:
    """True if the expression reads one of the paths, or a part of one, other than as an index."""
    read = reads(node, indices=False)
    return any(f"{path}.".startswith(f"{other}.") for path in read for other in paths)


def called_name(node: ast.AST) -> str | None:
    """Returns `arange` for the expression `torch.arange(n)`. None if it is not a call."""
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name
    return None


def _creates_tensor(node: ast.AST) -> bool:
    function = path_of(node.func) if isinstance(node, ast.Call) else None
    library = (function or "").partition(".")[0]
    return library in _TENSOR_LIBRARIES and called_name(node) not in _RANGES


def _walk(node: ast.AST, conditions: Paths) -> Iterator[Assignment]:
    match node:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            yield Assignment(frozenset([name]), node, conditions)
            return
        case ast.Lambda():
            return
        case ast.Assign(targets=targets, value=value):
            yield Assignment(frozenset().union(*map(written_by, targets)), value, conditions)
        case ast.AugAssign(target=target, value=value):
            yield Assignment(written_by(target), value, conditions)
        case (
            ast.AnnAssign(target=target, value=ast.expr() as value)
            | ast.NamedExpr(target=target, value=value)
            | ast.For(target=target, iter=value)
            | ast.comprehension(target=target, iter=value)
            | ast.withitem(optional_vars=ast.expr() as target, context_expr=value)
        ):
            yield Assignment(written_by(target), value, conditions)
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner)) as call):
            yield Assignment(written_by(owner), call, conditions)  # Such as `rows.append(row)`.
        case ast.If(test=test) | ast.Match(subject=test):
            conditions |= reads(test)
    if isinstance(node, ast.For | ast.While):
        conditions |= reads(node.iter if isinstance(node, ast.For) else node.test)
    for child in ast.iter_child_nodes(node):
        yield from _walk(child, conditions)
