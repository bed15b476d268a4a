"""Replaces a timer with a function that hands its call to the current listener.

To support another timer:

1. Create a module in this folder with a tuple `MODULES`, which has patterns for the names of the
   modules that define the timer, and a function `adapt(module)` that calls `replace_timer`.
   `triton_timers.py` is the shortest example.
2. Add its name to `ADAPTER_NAMES` in `registry.py`.
"""

import inspect
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from types import FrameType
from typing import Any

from .timed_call import CallOutcome, TimedCall

Listener = Callable[[TimedCall, FrameType], CallOutcome | None]
"""Gets a call and the frame that called the timer. If it returns None, the real timer runs."""

Translator = Callable[[dict[str, Any]], TimedCall | None]
"""Gets a timer's arguments by name, with their defaults. None means that the real timer runs."""

# Compilers and autotuners call timers to choose a kernel. Those calls are not benchmarks.
_TUNING_MODULE = re.compile(
    r"triton\.(?!testing\b)|torch\._(inductor|dynamo)\.|.*\.(auto_?)?tun(e|er|ing)(\.|$)"
)


@dataclass
class _Registration:
    listener: Listener
    process: int
    thread: int
    is_busy: bool = False
    """True while the listener runs. A timer that the timed call itself uses stays real."""


_registrations: list[_Registration] = []


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Hands the timed calls that this thread makes in the block to `listener`."""
    _registrations.append(_Registration(listener, os.getpid(), threading.get_ident()))
    try:
        yield
    finally:
        _registrations.pop()


def replace_timer(owner: Any, name: str, translate: Translator) -> None:
    """Replaces a module's function or a class's method, if this version of it has one.

    The real timer is never put back, because a file may have imported the replacement by name.
    """
    if callable(real := vars(owner).get(name)):
        setattr(owner, name, intercepting(real, translate))


def intercepting(real: Callable[..., Any], translate: Translator) -> Callable[..., Any]:
    @wraps(real)
    def timer(*args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1)
        if not (registration := _registration_for(caller)):
            return real(*args, **kwargs)
        bound = inspect.signature(real).bind(*args, **kwargs)
        bound.apply_defaults()
        registration.is_busy = True
        try:
            call = translate(bound.arguments)
            outcome = registration.listener(call, caller) if call else None
            return call.answer(outcome) if call and outcome else real(*args, **kwargs)
        finally:
            registration.is_busy = False

    return timer


def is_in_timed_call() -> bool:
    return any(registration.is_busy for registration in _registrations)


def is_listening(caller: FrameType) -> bool:
    """True if a timer that `caller` calls now would be intercepted."""
    return _registration_for(caller) is not None


def _registration_for(caller: FrameType) -> _Registration | None:
    current = _registrations[-1] if _registrations else None
    here = (os.getpid(), threading.get_ident())
    if not current or current.is_busy or (current.process, current.thread) != here:
        return None
    frame: FrameType | None = caller
    while frame:
        # `torch.compile` and `torch._dynamo.disable` wrap the user's functions in this module.
        module = str(frame.f_globals.get("__name__"))
        if _TUNING_MODULE.match(module) and module != "torch._dynamo.eval_frame":
            return None
        frame = frame.f_back
    return current
