"""A cell has the priority, limits and variables of the user's shell, and none of Ray's."""

import json
import resource
import subprocess
import sys

import pytest
from processes import Daemon, free_port, wait_for

PROBE = """
import json, os, resource, signal, torch
import warpwatch as ww

@ww.benchmark(modes=["eager"])
def probe():
    state = {
        "nice": os.nice(0),
        "limits": [resource.getrlimit(number) for number in range(16)],
        "ignored": [n for n in signal.valid_signals() if signal.getsignal(n) == signal.SIG_IGN],
        "blocked": sorted(signal.pthread_sigmask(signal.SIG_BLOCK, [])),
        # Workers of a larger machine are given cores of their own, and so fewer threads.
        "threads": torch.get_num_threads() if os.cpu_count() < 4 else None,
        **{k: v for k, v in os.environ.items() if not k.startswith(("WARPWATCH_", "RAY_"))},
    }
    with open(os.environ["STATE_FILE"], "w") as file:
        json.dump(state, file)
    return int
"""
IN_A_SHELL = (
    "import runpy, warpwatch; warpwatch.benchmark = lambda **_: lambda f: f(); "
    "runpy.run_path('probe.py')"
)
TOKEN = {"RAY_AUTH_TOKEN": "0123456789abcdef" * 4}


@pytest.fixture
def shell(warpwatch, tmp_path):
    """Returns what the probe sees without warpwatch, under a limit that Ray would raise."""
    (tmp_path / "probe.py").write_text(PROBE)
    warpwatch.environ["STATE_FILE"] = str(tmp_path / "state.json")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1000, limits[1]))
    subprocess.run(
        [sys.executable, "-c", IN_A_SHELL], cwd=tmp_path, env=warpwatch.environ, check=True
    )
    yield take_state(tmp_path)
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def take_state(folder):
    state = json.loads((folder / "state.json").read_text())
    (folder / "state.json").unlink()
    return state


def test_under_the_embedded_ray(warpwatch, shell, tmp_path):
    (environment,) = warpwatch.json("run", "probe.py")["environments"].values()
    assert take_state(tmp_path) == shell
    assert environment["nice"] == shell["nice"]


def test_on_a_cluster(warpwatch, shell, tmp_path):
    port = free_port()
    address, variables = f"127.0.0.1:{port}", {**TOKEN, "STATE_FILE": shell["STATE_FILE"]}
    variables["PYTEST_CURRENT_TEST"] = shell["PYTEST_CURRENT_TEST"]
    with (
        Daemon(tmp_path / "head", "head", "--port", port, **TOKEN),
        Daemon(tmp_path / "node", "worker", "--head", address, **variables) as node,
    ):
        wait_for(lambda: node.events("joined"))
        warpwatch("run", "probe.py", WARPWATCH_RAY=address, **TOKEN)
    assert take_state(tmp_path) == shell


RAY_WITH_ITS_DEFAULTS = """
import contextlib, os, sys
from warpwatch_workers.cluster import embedded_ray, ray_internals, ray_settings

ray_internals.without_agents = contextlib.nullcontext
ray_settings.ALWAYS.pop("RAY_worker_niceness", None)
with embedded_ray.embedded_ray(1):
    import ray

    print(ray.get_runtime_context().gcs_address, os.environ["RAY_AUTH_TOKEN"], flush=True)
    sys.stdin.read()
"""


@pytest.mark.long
def test_on_a_cluster_that_has_rays_own_settings(warpwatch, shell, tmp_path):
    command = [sys.executable, "-c", RAY_WITH_ITS_DEFAULTS]
    with subprocess.Popen(command, env=warpwatch.environ, stdin=-1, stdout=-1, text=True) as ray:
        address, token = ray.stdout.readline().split()
        warpwatch("run", "probe.py", WARPWATCH_RAY=address, RAY_AUTH_TOKEN=token)
    state = take_state(tmp_path)
    for name in ("nice", "threads", "OMP_NUM_THREADS", "PYTHONBREAKPOINT", "SPT_NOENV"):
        assert state.get(name) == shell.get(name), name
