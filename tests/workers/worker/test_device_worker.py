import subprocess
import sys

import psutil

from warpwatch_workers.worker.device_lock import DeviceLock
from warpwatch_workers.worker.device_worker import cores_for


def test_workers_get_cores_of_their_own_where_there_are_enough():
    assert [cores_for(slot, 3, list(range(9))) for slot in range(3)] == [[2, 3], [4, 5], [6, 7]]
    assert cores_for(0, 1, [0, 1]) == []


def test_a_worker_waits_while_another_process_has_its_device(cpu, write):
    batch = cpu.batch(write("bench.py", "@ww.benchmark\ndef one():\n    return int"))
    script = (
        "from warpwatch_workers.worker.device_lock import DeviceLock\n"
        f"lock = DeviceLock({cpu.device.id!r})\n"
        "while not lock.try_acquire(): pass\nprint(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=-1, stdout=-1) as holder:
        holder.stdout.readline()
        cpu.start(batch)
        waiting = cpu.worker.next_report()
        holder.kill()
    while not (report := cpu.worker.next_report()).done:
        pass
    assert waiting.waiting_for_device and not waiting.results
    assert not report.waiting_for_device


def test_a_runner_that_died_while_idle_costs_no_cell(cpu, write):
    source = write("bench.py", "@ww.benchmark\ndef one():\n    print(os.getppid())\n    return int")
    batch, runner = cpu.batch(source), psutil.Process(int(cpu.run(source)["one"].log))
    runner.kill()
    while runner.status() != psutil.STATUS_ZOMBIE:
        pass
    cpu.start(batch)
    results = {}
    while not (report := cpu.worker.next_report()).done:
        results |= report.results
    assert (results | report.results)[0].status == "ok"


def test_a_released_lock_can_be_taken():
    first, second = DeviceLock("test"), DeviceLock("test")
    assert (first.try_acquire(), second.try_acquire()) == (True, False)
    first.release()
    assert second.try_acquire()
    second.release()
