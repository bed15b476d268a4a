"""Runners that a real fork server starts."""

import os
import signal
from pathlib import Path

import psutil
import pytest

from warpwatch.model.batch import SourceFile
from warpwatch_workers.worker.fork_server import fork_server
from warpwatch_workers.worker.runner_process import RunnerDied, RunnerProcess

SHOWS_ITS_PROCESS = """
import os

@ww.benchmark(axes={
    "runner": [os.getppid()],
    "gpus": [repr(os.environ.get("CUDA_VISIBLE_DEVICES"))],
    "cores": [len(os.sched_getaffinity(0))],
    "threads": [torch.get_num_threads()],
})
def process(runner, gpus, cores, threads):
    pass
"""


@pytest.fixture(scope="module")
def address():
    with fork_server(os.environ) as address:
        yield address


@pytest.fixture
def process_of(write):
    file = write("bench.py", SHOWS_ITS_PROCESS)

    def process_of(runner):
        (listing,) = runner.listings(SourceFile(str(file), str(file.parent)), 60)
        return {name: axis.values[0] for name, axis in listing.axes.items()}

    return process_of


def test_a_forked_runner_has_the_settings_of_one_that_starts_by_itself(address, process_of):
    environ = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    cores = sorted(os.sched_getaffinity(0))[1:8] or [0]
    with (
        RunnerProcess(environ, cores) as started,
        RunnerProcess(environ, cores, fork_server=address) as forked,
    ):
        expected, found = process_of(started), process_of(forked)
        assert "runner" in psutil.Process(expected.pop("runner")).cmdline()
        assert "fork-server" in psutil.Process(found.pop("runner")).cmdline()
        assert found == expected
        assert (found["gpus"], found["cores"]) == ("''", len(cores))
        assert forked.describe() == started.describe()


def test_a_forked_runner_that_is_killed_says_so_and_the_others_go_on(address, process_of):
    with (
        RunnerProcess(os.environ, fork_server=address) as killed,
        RunnerProcess(os.environ, fork_server=address) as other,
    ):
        os.kill(process_of(killed)["runner"], signal.SIGKILL)
        with pytest.raises(RunnerDied, match="killed by signal 9"):
            killed.describe()
        assert not killed.is_alive
        pid = process_of(other)["runner"]
    assert not psutil.pid_exists(pid)


def test_only_its_user_can_reach_a_fork_server(address):
    assert Path(address).parent.stat().st_mode & 0o077 == 0


def test_if_the_fork_server_cannot_import_torch_the_runner_gives_the_cause(write):
    broken = write("torch.py", "raise ImportError('libcudart is missing')")
    environ = os.environ | {"PYTHONPATH": str(broken.parent)}
    with (
        fork_server(environ) as address,
        RunnerProcess(environ, fork_server=address) as runner,
        pytest.raises(RunnerDied, match="libcudart is missing"),
    ):
        runner.describe()
