"""Remote calls to Ray's actors and tasks, and waiting for their answers.

Importing this module imports Ray, so Ray's environment variables must be set first.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from typing import Any, Concatenate, Generic, NewType, ParamSpec, TypeVar, cast

import ray
from ray.exceptions import RayActorError, RayError, RayTaskError

from warpwatch.model.errors import BadInput, NoVerdict
from warpwatch_workers.worker.device_worker import Worker

T = TypeVar("T")
P = ParamSpec("P")
Actor = NewType("Actor", object)
"""Ray's handle of a `Worker` that runs on some node."""

# The actor's second thread, which takes calls while the first is waiting for a report.
_CONTROL_THREAD = "control"
_answer_arrived = threading.Event()


class Lost(Exception):
    """The process or the node that was to answer a call has died."""


class Preempted(Lost):
    """Ray was told that the node would be taken away, so nothing that ran on it is to blame."""


class Call(Generic[T]):
    """A remote call that has been sent. Ray delivers its answer on one of its own threads."""

    def __init__(self, reference: Any) -> None:
        self._reference, self.began = reference, time.monotonic()
        self._future: Future[T] = reference.future()
        self._future.add_done_callback(lambda _: _answer_arrived.set())

    @property
    def is_done(self) -> bool:
        return self._future.done()

    def result(self, timeout: float | None = None) -> T:
        """Returns the answer. Raises `Lost`, or a remote error as `BadInput` or `NoVerdict`."""
        try:
            return self._future.result(timeout)
        except RayTaskError as error:
            if isinstance(error.cause, BadInput | NoVerdict):
                raise error.cause from None
            raise NoVerdict(f"{type(error.cause).__name__}: {error.cause}") from None
        except (RayError, TimeoutError) as error:
            if isinstance(error, RayActorError) and error.preempted:
                raise Preempted("its node was pre-empted") from None
            raise Lost("its process died, or its node left") from None

    def cancel(self) -> None:
        """Kills the task of a call that `Fleet.on_node` made."""
        ray.cancel(self._reference, force=True)


def wait_for_an_answer(seconds: float) -> None:
    """Waits until any call has been answered since the last wait, or `seconds` have passed."""
    _answer_arrived.wait(seconds)
    _answer_arrived.clear()


def call_actor(
    actor: Actor, method: Callable[Concatenate[Worker, P], T], *args: P.args, **kwargs: P.kwargs
) -> Call[T]:
    """Calls a method of `Worker` on an actor, which runs its calls in the order they were sent."""
    return Call(getattr(actor, method.__name__).remote(*args, **kwargs))


def wind_down(actor: Actor, batch_number: int) -> None:
    """Calls `Worker.wind_down` at once, even if the actor has yet to answer an earlier call."""
    cast(Any, actor).wind_down.options(concurrency_group=_CONTROL_THREAD).remote(batch_number)


@cache
def worker_actor_class() -> Any:
    return cast(Any, ray.remote)(concurrency_groups={_CONTROL_THREAD: 1})(Worker)


@cache
def as_remote(function_or_class: Any) -> Any:
    return ray.remote(function_or_class)
