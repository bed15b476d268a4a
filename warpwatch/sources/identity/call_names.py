"""Names a timed call after the function that it times and the place where that is written."""

import ast
from collections.abc import Iterator, Sequence

from .call_sites import CallSite, Frame
from .data_flow import assignments_in, called_name, path_of
from .param_values import shortened

_MAX_PART = 48
_WRAPPERS = ("partial", "compile")


def timed_expression(
    frames: Sequence[Frame], expression: ast.expr | None
) -> tuple[int, ast.expr | None]:
    """Follows a callable back through helpers such as `def bench(f): return do_bench(f)`.

    `expression` is what the last frame gives to the timer. Returns the index of the frame in which
    the callable is written, and its expression there.
    """
    index = len(frames) - 1
    while expression and (
        passed := frames[index].passed.get(wrapped_name(frames[index].site, expression))
    ):
        index, expression = index - 1, passed
    return index, expression


def wrapped_name(site: CallSite, expression: ast.expr) -> str:
    """Returns `f` for the expression `f`, for `lambda: f(x)`, and for a variable that holds it."""
    name = name_of(expression)
    bound = [a.value for a in assignments_in(site.scope) if name in a.targets]
    if name in site.parameters or len(bound) != 1:
        return name
    match bound[0]:
        case ast.FunctionDef(body=[ast.Return(value=ast.expr() as body) | ast.Expr(value=body)]):
            return name_of(body)
        case ast.Lambda() | ast.Call() as wrapper:
            return name_of(wrapper)
    return name


def name_of(expression: ast.expr) -> str:
    """Returns what an expression calls, without arguments: `y.backward` for `y.backward(dy)`."""
    match expression:
        case ast.Lambda(body=body):
            return name_of(body)
        case ast.Call(args=[function, *_]) if called_name(expression) in _WRAPPERS:
            return name_of(function)
        case ast.Call(func=inner) | ast.Subscript(value=inner) if not path_of(expression):
            return name_of(inner)
        case ast.Attribute(value=owner, attr=attribute):
            return f"{name_of(owner)}.{attribute}"
    return path_of(expression) or text_of(expression)


def text_of(node: ast.AST) -> str:
    """Returns the code in a standard format, so that reformatting a file changes no name."""
    return shortened(ast.unparse(node).removeprefix("lambda: "), _MAX_PART)


def distinguishing_texts(
    sites: Sequence[CallSite], expression: ast.expr | None, index: int
) -> Iterator[str]:
    """Yields texts that may tell this call from a similar one, the most readable first."""
    for site in reversed(sites):
        if site.targets:
            first = site.targets[0]
            yield text_of(first.elts[0] if isinstance(first, ast.Tuple) and first.elts else first)
    yield from (site.function_name for site in reversed(sites) if site.function_name)
    if expression:
        yield text_of(expression)
        line, name = sites[index].line, path_of(expression)
        earlier = (a.value for a in assignments_in(sites[index].scope) if name in a.targets)
        if values := [value for value in earlier if getattr(value, "lineno", line) < line]:
            yield text_of(values[-1])
    yield from (text_of(site.call) for site in reversed(sites) if site.call)
    for site in reversed(sites):
        for node in site.path:
            if isinstance(node, ast.With):
                yield text_of(node.items[0].context_expr)
            elif isinstance(node, ast.If):
                yield text_of(node.test)
