"""The adapter for `torch.utils.benchmark.Timer`, which times a statement that is given as text."""

import ast
import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, wraps
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import torch

from warpwatch.authoring.case import Case
from warpwatch.compat.torch_internals import measurement_of
from warpwatch.sources.identity.call_identity import CallDescription, describe_stack

from .interception import is_listening, replace_timer
from .timed_call import TimedCall

LABEL = "torch.utils.benchmark.Timer"
MODULES = ("torch.utils.benchmark.utils.timer",)

_METHODS = ("timeit", "blocked_autorange", "adaptive_autorange")
_FILE = "<Timer>"

_created: WeakKeyDictionary[Any, tuple[dict[str, Any], CallDescription]] = WeakKeyDictionary()
"""The arguments and the description of each timer that a script has created."""


def adapt(module: ModuleType) -> None:
    real_init = module.Timer.__init__

    @wraps(real_init)
    def init(timer: Any, *args: Any, **kwargs: Any) -> None:
        real_init(timer, *args, **kwargs)
        bound = inspect.signature(real_init).bind(timer, *args, **kwargs)
        bound.apply_defaults()
        arguments = {name: value for name, value in bound.arguments.items() if value is not timer}
        is_python = str(arguments["language"]).lower().endswith(("py", "python"))
        if is_python and is_listening(caller := sys._getframe(1)):
            arguments["globals"] = dict(arguments["globals"] or {})
            # A script may create its timers in one loop and run them in another.
            description = _describe(arguments)
            stack = describe_stack(caller, description)
            _created[timer] = arguments, replace(description, stack=stack)

    module.Timer.__init__ = init
    for method in _METHODS:
        replace_timer(module.Timer, method, _translate)


def _describe(arguments: dict[str, Any]) -> CallDescription:
    labels = {name: arguments[name] for name in ("sub_label", "description", "env")}
    words = set(re.findall(r"\w+", f"{arguments['setup']} {arguments['stmt']}"))
    return CallDescription(
        "stmt",
        {name: value for name, value in arguments["globals"].items() if name in words},
        statement=textwrap.dedent(arguments["stmt"]).strip(),
        label=arguments["label"],
        params={name: text for name, text in labels.items() if text},
    )


def _translate(method_arguments: dict[str, Any]) -> TimedCall | None:
    timer = method_arguments["self"]
    if timer not in _created:
        return None
    arguments, description = _created[timer]
    return TimedCall(
        partial(_case, arguments),
        lambda outcome: measurement_of(timer, outcome.seconds, method_arguments.get("number")),
        description,
        context=partial(_thread_count, arguments["num_threads"]),
    )


def _case(arguments: dict[str, Any]) -> Case:
    """Runs the timer's `setup`, and returns its statement as a function."""
    namespace = {"torch": torch, **arguments["globals"]}
    exec(compile(textwrap.dedent(arguments["setup"]), _FILE, "exec"), namespace)
    body = ast.parse(textwrap.dedent(arguments["stmt"]), _FILE).body or [ast.Pass()]
    names = (node for statement in body for node in ast.walk(statement))
    assigned = {n.id for n in names if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    if isinstance(last := body[-1], ast.Expr):  # A graph's replay is checked by this value.
        body[-1] = ast.Return(last.value)
    module = ast.parse("def timed_statement(): pass")
    function = module.body[0]
    assert isinstance(function, ast.FunctionDef)
    function.body = [ast.Global(sorted(assigned)), *body] if assigned else body
    exec(compile(ast.fix_missing_locations(module), _FILE, "exec"), namespace)
    return Case(namespace["timed_statement"])


@contextmanager
def _thread_count(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
