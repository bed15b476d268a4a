"""The adapter for the timing functions that a spec names under `timers`."""

import ast
import inspect
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any

from warpwatch.model.errors import BadInput, describe_unknown
from warpwatch.model.source_options import OwnTimer
from warpwatch.sources.identity.call_identity import CallDescription

from .interception import intercepting
from .registry import after_import
from .timed_call import CallOutcome, TimedCall, case_of

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_DECORATORS = "__warpwatch_timers__"


def replace_own_timers(timers: Sequence[OwnTimer], script: ast.Module, main: ModuleType) -> None:
    """Replaces each timer once it is defined, in a module or in `script`, which runs in `main`."""
    setattr(main, _DECORATORS, [partial(_replacement, timer) for timer in timers])
    definitions = {n.name: n for n in ast.walk(script) if isinstance(n, ast.FunctionDef)}
    for index, timer in enumerate(timers):
        parts = timer.function.split(".")
        if len(parts) > 1:
            # The last names may be a class and its method, so any prefix may be the module.
            modules = [".".join(parts[:count]) for count in range(1, len(parts))]
            after_import(modules, partial(_replace_in_module, timer))
        elif definition := definitions.get(timer.function):
            decorator = ast.parse(f"{_DECORATORS}[{index}]", mode="eval").body
            first_line: list[ast.AST] = [*definition.decorator_list, definition]
            for node in ast.walk(decorator):
                ast.copy_location(node, first_line[0])
            definition.decorator_list.insert(0, decorator)
        else:
            problem = describe_unknown("function", timer.function, definitions)
            raise BadInput(f"timers: {problem} For one in another file, write MODULE.NAME.")


def _replace_in_module(timer: OwnTimer, module: ModuleType) -> None:
    *path, name = timer.function.removeprefix(f"{module.__name__}.").split(".")
    owner: Any = module
    for part in path:
        owner = getattr(owner, part, None)
    if any(isinstance(getattr(module, part, None), ModuleType) for part in path[:1]):
        return  # The timer is in a submodule, which has been adapted already.
    if callable(real := getattr(owner, name, None)):
        replacement = _replacement(timer, real)
        is_static = isinstance(inspect.getattr_static(owner, name), staticmethod | classmethod)
        setattr(owner, name, staticmethod(replacement) if is_static else replacement)


def _replacement(timer: OwnTimer, real: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(real)
    if timer.callable not in signature.parameters:
        problem = describe_unknown("parameter", timer.callable, signature.parameters)
        raise BadInput(f"timers: {timer.function}: {problem}")
    return intercepting(real, partial(_translate, timer, real, signature))


def _translate(
    timer: OwnTimer,
    real: Callable[..., Any],
    signature: inspect.Signature,
    arguments: dict[str, Any],
) -> TimedCall:
    """The timer's `*args` and `**kwargs`, or parameters of those names, go to the timed call."""
    by_kind = {p.kind: arguments[name] for name, p in signature.parameters.items()}
    args = by_kind.get(inspect.Parameter.VAR_POSITIONAL, arguments.get("args"))
    kwargs = by_kind.get(inspect.Parameter.VAR_KEYWORD, arguments.get("kwargs"))
    call = (arguments[timer.callable], args if isinstance(args, tuple | list) else (), kwargs)

    def answer(outcome: CallOutcome) -> Any:
        if timer.unit:
            return statistics.median(outcome.seconds) * _PER_SECOND[timer.unit]
        # Only the real timer knows the form of its answer.
        unused = {} if outcome.is_measured else {timer.callable: lambda *_, **__: None}
        bound = inspect.BoundArguments(signature, arguments | unused)
        return real(*bound.args, **bound.kwargs)

    position = [name for name in signature.parameters if name != "self"].index(timer.callable)
    description = CallDescription(timer.callable, call, position=position)
    return TimedCall(partial(case_of, *call), answer, description)
