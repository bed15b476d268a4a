"""The ways in which a job could stand still while /healthz says that there is a dispatcher."""

import signal
from contextlib import suppress

import psutil
from processes import DISPATCHER, Daemon, Gates, is_alive, wait_for

from warpwatch_workers.worker import device_worker
from warpwatch_workers.worker.device_lock import DeviceLock

# So that the test need not wait for the real limit.
IMPATIENT = """
import time
sleep = time.sleep
time.sleep = lambda seconds: sleep(2 if seconds == 25 else seconds)
"""


def first_child_named(parent, name):
    """Looks without pausing, so as to find it before it has finished starting."""
    while is_alive(parent):
        for child in parent.children():
            with suppress(psutil.NoSuchProcess):
                if child.name() == name:
                    return child


def test_a_raylet_that_dies_while_ray_starts_is_not_waited_for(tmp_path):
    with Daemon(tmp_path, "serve", "--port", 0) as server:
        dispatcher = server.child(DISPATCHER)
        first_child_named(dispatcher, "raylet").kill()
        wait_for(lambda: server.events("dispatcher ended"))
        assert server.events("Ray has gone") and not server.events("dispatcher stopped")


def test_the_dispatcher_of_a_killed_server_ends_even_if_ray_is_frozen(tmp_path, write):
    site = write("site/sitecustomize.py", IMPATIENT).parent
    gates = Gates(tmp_path, 2, shut=[1])
    with (
        Daemon(tmp_path, "serve", "--port", 0, PYTHONPATH=str(site)) as server,
        server.client() as client,
    ):
        client.submit(gates.spec())
        actor = gates.reached(1).parent().parent()
        dispatcher = server.child(DISPATCHER)
        frozen = [actor, first_child_named(dispatcher, "gcs_server")]
        for process in frozen:
            process.suspend()
        server.stop(signal.SIGKILL)
        wait_for(lambda: not any(map(is_alive, [dispatcher, *frozen])), 60)


def test_a_worker_whose_dispatcher_is_silent_frees_its_device(cpu, write, monkeypatch):
    source = write("bench.py", "@ww.benchmark\ndef hangs():\n    time.sleep(900)")
    monkeypatch.setattr(device_worker, "_ABANDONED_SECONDS", 0.5)
    abandoned = device_worker.Worker(0, 1, False, None, f"abandoned-{psutil.Process().pid}")
    lock = DeviceLock(abandoned.describe()[0].id)
    try:
        abandoned.start(cpu.batch(source))
        while abandoned.next_report().current is None:
            pass
        wait_for(lock.try_acquire, 20)
        report = abandoned.next_report()
        assert (report.done, report.results, report.runner_died_on) == (True, {}, [])
    finally:
        lock.release()
        abandoned.close()
