"""The dispatcher's process: `python -m warpwatch_orchestrator.runtime.dispatcher_main`.

The process waits for the lease, which only one dispatcher holds at a time, joins Ray, and runs
jobs. On any fault in Ray or the database it exits, and the server starts another: all the state
that the next one needs is in SQL. It shuts down cleanly when its standard input closes.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from sqlalchemy import Engine
from sqlalchemy.exc import DBAPIError

from warpwatch.model.errors import BadInput, NoVerdict
from warpwatch_orchestrator import garbage_collection, logs
from warpwatch_orchestrator.dispatch.ray_connection import connect_to_ray, local_gpus
from warpwatch_orchestrator.notify.destinations import destinations_of
from warpwatch_orchestrator.settings import Settings, read_settings
from warpwatch_orchestrator.store.service import audit_log
from warpwatch_orchestrator.store.service import workers as worker_rows
from warpwatch_orchestrator.store.service.leases import Lease
from warpwatch_orchestrator.store.sql.database import open_database
from warpwatch_orchestrator.store.sql.disk_space import DISK_IS_FULL, is_disk_full
from warpwatch_workers.cluster.ray_daemons import DaemonWatch
from warpwatch_workers.workspaces.subprocesses import kill_session

from .interrupts import Interrupts, stop_when_input_closes

if TYPE_CHECKING:
    from warpwatch_workers.cluster.fleet import Fleet

# The main loop counts as stuck after this. Starting Ray or planning the largest job takes less.
_STUCK_SECONDS = 300
# Listing the nodes takes milliseconds, unless Ray's head has frozen.
_NODE_LIST_TIMEOUT_SECONDS = 30
# Longer than closing the workers takes. Meanwhile, the next dispatcher waits for the lease.
_STOP_SECONDS = 25


class _Watchdog:
    """A thread that renews the lease. It kills the process if the main loop or Ray has failed."""

    def __init__(self, lease: Lease, seconds: float) -> None:
        self._lease, self._pause = lease, min(seconds / 4, 1)
        self.heartbeat()
        self.ray_is_up: Callable[[], bool] = lambda: True
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> "_Watchdog":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()
        with suppress(DBAPIError):
            self._lease.release()

    def heartbeat(self, next_within: float = _STUCK_SECONDS) -> None:
        """Records that the main loop is alive, and when it must next call this."""
        self._stuck_at = time.monotonic() + next_within

    def _run(self) -> None:
        try:
            self._watch_until_ended()
        except Exception:  # Without this thread, nothing would notice that Ray has gone.
            logs.exception("lease not renewed")
            _abort("watchdog failed")

    def _watch_until_ended(self) -> None:
        while not self._ended.wait(self._pause):
            if time.monotonic() > self._stuck_at:
                _abort("dispatcher stuck")
            if not self.ray_is_up():
                _abort("Ray has gone")  # The next call to Ray would block for a minute.
            with suppress(DBAPIError):  # The main loop gets the same error, and exits.
                if not self._lease.renew():
                    _abort("another dispatcher has taken over")


def _abort(event: str) -> None:
    logs.warning(event)
    kill_session(os.getpid())  # A Ray process that survived could keep a device locked.
    os._exit(1)


def _abort_if_slow_to_stop() -> None:
    """If the server was killed, nothing else would end a dispatcher that hangs."""
    time.sleep(_STOP_SECONDS)
    _abort("dispatcher did not stop in time")


def _run_dispatcher(database: Engine, settings: Settings, stopped: Interrupts) -> None:
    """Waits for the lease, joins Ray, and dispatches until `stopped`."""
    if is_disk_full(database):  # Each restart would count as a crash of the running cells.
        logs.warning("disk full", reason=DISK_IS_FULL)
        if not stopped.wait_for(lambda: not is_disk_full(database), every=1):
            return
    lease = Lease(database, settings.failover_seconds)
    if not lease.try_acquire():
        logs.info("standing by")
        if not stopped.wait_for(lease.try_acquire, every=min(settings.failover_seconds / 4, 1)):
            return
    with _Watchdog(lease, settings.failover_seconds) as watchdog:
        worker_rows.take_all_offline(database)
        # A GPU that torch cannot use gets a worker too, whose failure to start reports the cause.
        gpus = range(0 if settings.ray else len(local_gpus()))[: settings.max_gpus]
        if stopped():
            return
        daemons = DaemonWatch()
        watchdog.ray_is_up = daemons.are_alive  # Ray's start would hang on a dead daemon.
        with ExitStack() as stack:
            try:
                fleet = stack.enter_context(connect_to_ray(settings, stopped, lease.service))
                watchdog.ray_is_up = lambda: daemons.are_alive() and fleet.is_up()
                stopped.listen()  # Ray has replaced the handler for SIGTERM with its own.
                logs.info("dispatching", ray=settings.ray or "private")
                _dispatch(database, fleet, gpus, settings, watchdog, stopped)
            finally:
                watchdog.ray_is_up = lambda: True
        worker_rows.take_all_offline(database)


def _dispatch(
    database: Engine,
    fleet: "Fleet",
    gpus: Sequence[int],
    settings: Settings,
    watchdog: _Watchdog,
    stopped: Interrupts,
) -> None:
    # These modules import Ray, so they may be imported only after Ray has been set up.
    from warpwatch_orchestrator.dispatch.allocator import SharingLimits
    from warpwatch_orchestrator.dispatch.dispatcher import Dispatcher
    from warpwatch_orchestrator.dispatch.server_loop import ServerLoop
    from warpwatch_workers.cluster.fleet import LocalFleet, WorkerSlot

    def set_aside(device_id: str, reason: str) -> None:
        worker_rows.set_hold(database, device_id, "set_aside", reason, audit_log.SERVER)

    def list_slots() -> list[WorkerSlot]:
        watchdog.heartbeat(next_within=_NODE_LIST_TIMEOUT_SECONDS)
        slots = fleet.slots()
        watchdog.heartbeat()
        return slots

    if isinstance(fleet, LocalFleet):
        fleet.gpus = gpus
    fleet.kill_old_actors()
    limits, destinations = SharingLimits.of(settings), destinations_of(settings)
    dispatcher = Dispatcher(database, fleet, limits, destinations, set_aside)
    loop = ServerLoop(database, dispatcher, list_slots)
    while not stopped():
        watchdog.heartbeat()
        loop.step()
    loop.close()


def main() -> int:
    garbage_collection.collect_less_often()
    # The log goes to standard output. Ray's own output goes to the supervisor, which logs it.
    logs.begin("dispatcher", os.fdopen(os.dup(1), "w"))
    os.dup2(2, 1)
    stopped = Interrupts().listen()
    stop_when_input_closes(then=_abort_if_slow_to_stop)
    try:
        settings = read_settings()
        with open_database(settings.database_url) as database:
            _run_dispatcher(database, settings, stopped)
    except (BadInput, NoVerdict) as error:
        logs.warning("dispatcher stopped", reason=str(error))
        return 1
    except KeyboardInterrupt:
        pass
    except Exception:
        logs.exception("dispatcher failed")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
