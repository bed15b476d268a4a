"""Finds the source code that each frame of a call stack is executing."""

import ast
import itertools
import linecache
import sysconfig
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from warpwatch.authoring.source_locations import is_user_file

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Scope = Function | ast.Module
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp

_PACKAGE = str(Path(__file__).parents[2])
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")


@dataclass(frozen=True, eq=False)
class CallSite:
    """A place in the source. There is one object for each place, so it can key a cache."""

    file: str
    scope: Scope
    path: list[ast.AST]
    """The nodes from `scope` down to the one that is being executed."""

    @property
    def line(self) -> int:
        return getattr(self.path[-1], "lineno", 1)

    @property
    def call(self) -> ast.Call | None:
        """None if the frame is executing something else, such as an import."""
        return node if isinstance(node := self.path[-1], ast.Call) else None

    @property
    def function_name(self) -> str | None:
        return getattr(self.scope, "name", None)

    @cached_property
    def parameters(self) -> list[str]:
        """The function's parameters, without `*args`, whose values have no names."""
        if isinstance(self.scope, ast.Module):
            return []
        given = self.scope.args
        every = (*given.posonlyargs, *given.args, *given.kwonlyargs, given.kwarg)
        return [parameter.arg for parameter in every if parameter]

    @cached_property
    def targets(self) -> list[ast.expr]:
        """Where the statement puts its result: `ms` in `ms = ...`, `rows` in `rows.append(...)`."""
        match next((node for node in reversed(self.path) if isinstance(node, ast.stmt)), None):
            case ast.Assign(targets=targets):
                return targets
            case ast.AnnAssign(target=target) | ast.AugAssign(target=target):
                return [target]
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner)) as call):
                return [] if call is self.call else [owner]
        return []

    def arguments_for(self, callee: "CallSite") -> dict[str, ast.expr]:
        """Returns the expressions that this call passes for the parameters of `callee`."""
        if not self.call or isinstance(callee.scope, ast.Module):
            return {}
        given = callee.scope.args
        names = [parameter.arg for parameter in (*given.posonlyargs, *given.args)]
        bound: dict[str, ast.expr] = {}
        if names[:1] in (["self"], ["cls"]):
            owner, function = names.pop(0), self.call.func
            bound[owner] = function.value if isinstance(function, ast.Attribute) else function
        plain = itertools.takewhile(lambda node: not isinstance(node, ast.Starred), self.call.args)
        bound |= zip(names, plain, strict=False)
        return bound | {word.arg: word.value for word in self.call.keywords if word.arg}


@dataclass(frozen=True)
class Frame:
    """A call site with the current values of its variables."""

    site: CallSite
    variables: Mapping[str, Any]
    is_users: bool
    """False in an installed package, whose helper may pass a callable on but has no params."""
    passed: Mapping[str, ast.expr]
    """The expressions that the previous frame passed for this one's parameters, where known."""


def frames_of(innermost: FrameType) -> list[Frame]:
    """Returns the stack from the script down to `innermost`, without Python's and torch's own."""
    frames: list[Frame] = []
    previous: FrameType | None = None
    for frame in reversed(list(_up_to_warpwatch(innermost))):
        code = frame.f_code
        if _is_plumbing(frame) or not (site := _site_at(code, frame.f_lasti)):
            continue
        variables = ChainMap(dict(frame.f_locals), frame.f_globals)
        if code.co_name in _COMPREHENSIONS and frames and frames[-1].site.scope is site.scope:
            # Python 3.12 runs most comprehensions in their function's frame, and 3.11 does not.
            merged = ChainMap(variables.maps[0], dict(frames[-1].variables))
            frames[-1] = replace(frames[-1], site=site, variables=merged)
        else:
            is_known = frames and (frame.f_back is previous or _calls(frames[-1].site, site))
            passed = frames[-1].site.arguments_for(site) if is_known else {}
            frames.append(Frame(site, variables, is_user_file(code.co_filename), passed))
        previous = frame
    return frames


def tree_of_function(code: CodeType) -> Function | None:
    """Returns the definition of the function or lambda that has this code."""
    spans = [span for span in code.co_positions() if span[2] or span[3]]
    offset = next((2 * i for i, span in enumerate(code.co_positions()) if span in spans[:1]), 0)
    site = _site_at(code, offset)
    return site.scope if site and not isinstance(site.scope, ast.Module) else None


def _up_to_warpwatch(innermost: FrameType) -> Iterator[FrameType]:
    frame: FrameType | None = innermost
    while frame and not frame.f_code.co_filename.startswith(_PACKAGE + "/"):
        yield frame
        frame = frame.f_back


def _is_plumbing(frame: FrameType) -> bool:
    file, module = frame.f_code.co_filename, str(frame.f_globals.get("__name__"))
    is_standard = file.startswith(_STANDARD_LIBRARY) and "-packages/" not in file
    return is_standard or module.partition(".")[0] in ("torch", "triton")


def _calls(caller: CallSite, callee: CallSite) -> bool:
    """True if the call names the callee, although a decorator's frame lies between the two."""
    named = caller.call and ast.unparse(caller.call.func).rpartition(".")[2]
    return named == callee.function_name


def _site_at(code: CodeType, offset: int) -> CallSite | None:
    return _site_of_span(
        code.co_filename, next(itertools.islice(code.co_positions(), offset // 2, None))
    )


@cache
def _site_of_span(file: str, span: tuple[int | None, ...]) -> CallSite | None:
    """`span` is the first line, last line, first column and last column of an instruction."""
    if None in span or not (tree := _parse(file)):
        return None
    path: list[ast.AST] = [tree]
    while child := next((n for n in ast.iter_child_nodes(path[-1]) if _covers(n, span)), None):
        path.append(child)
    scopes = [
        index
        for index, node in enumerate(path)
        if isinstance(node, ast.Module) or _runs_body(node, path[index + 1 : index + 2])
    ]
    scope = path[scopes[-1]]
    assert isinstance(scope, Scope)
    return CallSite(file, scope, path[scopes[-1] :])


def _runs_body(node: ast.AST, next_node: list[ast.AST]) -> bool:
    """True if `node` is a function, and the path goes on into its body."""
    if not (isinstance(node, Function) and next_node):
        return False
    return next_node[0] in (node.body if isinstance(node.body, list) else [node.body])


def _covers(node: Any, span: tuple[Any, ...]) -> bool:
    if getattr(node, "end_lineno", None) is None:  # Such as `arguments`, or a `with` item.
        return any(_covers(child, span) for child in ast.iter_child_nodes(node))
    first_line, last_line, first_column, last_column = span
    first = (*getattr(node, "decorator_list", ()), node)[0]
    starts_before = (first.lineno, first.col_offset) <= (first_line, first_column)
    return bool(
        starts_before and (last_line, last_column) <= (node.end_lineno, node.end_col_offset)
    )


@cache
def _parse(file: str) -> ast.Module | None:
    """None for code that has no file, such as code that was given to `exec`."""
    lines = linecache.getlines(file)
    return ast.parse("".join(lines)) if lines else None
