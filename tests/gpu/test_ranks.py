"""Cells with two ranks over NCCL. On a machine with one GPU, the ranks share it."""

import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import rank_cases

from warpwatch.devices.gpu_links import GpuLinks
from warpwatch.environment.interconnect import describe_topology

pytestmark = pytest.mark.gpu
CASES = Path(__file__).with_name("cases") / "ranks.py"
SHARE = {"WARPWATCH_SHARE_GPU": "1"}


@pytest.fixture(scope="module")
def devices(gpu):
    """The worker's own GPU, and another of the same model if there is one."""
    found = gpu.worker._runners.get().describe()["environments"]
    return [facts["gpu_uuid"] for facts in found if facts["gpu"] == gpu.device.model][:2]


@pytest.fixture(scope="module")
def run(gpu, devices):
    def run(source, benchmark="", modes=("eager", "cudagraph"), env=SHARE, timeout=60, **params):
        def is_chosen(cell):
            return cell.benchmark.startswith(benchmark) and params.items() <= cell.params.items()

        batch = gpu.batch(source, modes, timeout=timeout, only=is_chosen, env=env)
        results = gpu.run_batch(replace(batch, devices=devices))
        return {
            " ".join([c.benchmark, *map(str, list(c.params.values())[1:]), c.mode]): results[p]
            for p, c in batch.cells.items()
        }

    return run


def assert_measured(result, devices, timer="cupti"):
    if len(devices) == 1:
        assert (result.status, result.metrics, result.samples) == ("skipped", {}, {}), result.log
        assert "its 2 ranks shared a GPU" in result.reason
    else:
        assert result.status == "ok", result.log
        for name in ("gpu_time", "wall_time"):
            slowest = max(values.metrics.get(name, 0) for values in result.ranks)
            assert result.metrics[name].value == slowest
    assert result.timer == timer
    assert [values.gpu_uuid for values in result.ranks] == [devices[0], devices[-1]]
    assert result.ranks[0].metrics["gpu_time"] > 0


def test_each_collective_is_checked_and_timed_in_both_modes(run, devices):
    results = run("builtin:collectives", gpus=2, size=2**18)
    assert len(results) == 8
    for name, result in results.items():
        assert_measured(result, devices)
        assert result.checked
        assert any("nccl" in kernel.name and kernel.code for kernel in result.kernels), name
        for values in (rank.metrics for rank in result.ranks):
            factor = 1 if "all_reduce" in name else 0.5
            assert values["bus_bandwidth"] == pytest.approx(factor * 2**18 / values["gpu_time"])
        assert re.fullmatch(r"2\.\d+\.\d+", result.environment["nccl"])
        assert re.match(r"one GPU|NV\d|PIX|PXB|PHB|NODE|SYS", result.environment["interconnect"])


def test_a_tensor_parallel_layer_works_in_every_mode_and_uses_only_loopback(run, devices):
    modes = ("eager", "cudagraph", "compile", "compile-cudagraph")
    results = run(CASES, "row_parallel", modes, gpus=2)
    for result in results.values():
        assert_measured(result, devices)
        assert result.checked
        addresses = " ".join(re.findall("addresses (.*) pid", result.log)).split()
        assert addresses
        assert set(addresses) <= {"127.0.0.1", "::1"}
    assert results["row_parallel compile"].compilation


def test_a_stream_of_calls_gets_a_graph_for_each_bucket_on_each_rank(run, devices):
    result = run(CASES, "stream")["stream cudagraph"]
    assert_measured(result, devices)
    assert [rank.metrics["graphs_recorded"] for rank in result.ranks] == [2, 2]


def test_one_rank_needs_no_other_gpu_and_keeps_its_times(run):
    for result in run(CASES, "row_parallel", env={}, gpus=1).values():
        assert (result.status, result.checked, result.timer) == ("ok", True, "cupti"), result.log
        assert result.metrics["gpu_time"].value == result.ranks[0].metrics["gpu_time"]
        assert result.environment["interconnect"] == "one GPU"


def test_ranks_never_share_a_gpu_by_default(run, devices):
    (result,) = run(
        "builtin:collectives", "collectives.all_g", ["eager"], {}, gpus=4, size=4096
    ).values()
    assert (result.status, result.ranks) == ("skipped", [])
    assert f"it needs 4 GPUs of one model on one node, and only {len(devices)} GPU" in result.reason


def test_a_fault_of_one_rank_costs_one_cell(run, devices):
    results = run(Path(rank_cases.__file__), modes=["eager"], timeout=8)
    results |= run(CASES, "in_graph") | run(CASES, "on_device")
    expected = {
        "last_rank skips eager": ("skipped", "rank 1: not today"),
        "last_rank raises eager": ("error", "rank 1: ValueError"),
        "last_rank raises_later eager": ("error", "rank 1: ValueError"),
        "last_rank is_wrong eager": ("wrong_result", "on rank 1, output"),
        "last_rank caches eager": ("wrong_result", "rank 1: when its inputs change"),
        "last_rank crashes eager": ("crashed", "rank 1: killed by SIGSEGV"),
        "last_rank hangs eager": ("timeout", "rank 1 at rank_cases.py"),
        "in_graph item cudagraph": ("capture_failed", "rank 1: synchronisation"),
        "in_graph host_value cudagraph": ("wrong_result", "rank 1: on fresh inputs"),
        "on_device device_assert eager": ("crashed", "rank 1: "),
        "on_device too_fast eager": ("implausible", "rank 1: its `bus_bytes`"),
    }
    unexpected = {
        name: (results[name].status, results[name].reason)
        for name, (status, words) in expected.items()
        if results[name].status != status or words not in results[name].reason
    }
    assert unexpected == {}
    for name in ("last_rank none eager", "in_graph none cudagraph", "on_device idle eager"):
        assert_measured(results[name], devices)
    carried_over = results["in_graph none cudagraph"].ranks
    assert len({rank.metrics["wall_time"] for rank in carried_over}) == 2
    assert "gpu_time" not in results["on_device idle eager"].ranks[1].metrics
    listed = ["nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader"]
    assert subprocess.check_output(listed, text=True).split() == []


def test_all_ranks_fall_back_to_another_timer_if_one_must(run, devices):
    results = run(CASES, "without_cupti")
    assert_measured(results["without_cupti eager"], devices, "events")
    assert_measured(results["without_cupti cudagraph"], devices, "graph-difference")


def test_the_links_of_a_gpu_are_those_that_nvidia_smi_lists(devices):
    status = subprocess.check_output(["nvidia-smi", "nvlink", "-s", "-i", devices[0]], text=True)
    assert GpuLinks(devices[0]).nvlinks.total() == status.count("GB/s")
    assert "unknown" not in describe_topology(devices)


def test_a_job_stores_no_time_of_ranks_that_shared_a_gpu_and_profile_traces_each(tmp_path, devices):
    spec = {
        "benchmarks": ["builtin:collectives"],
        "select": ["collectives.all_reduce"],
        "axes": {"gpus": [2], "size": [4096]},
        "modes": ["cudagraph"],
        "variants": {"shared": {"env": SHARE}},
    }
    (tmp_path / "job.json").write_text(json.dumps(spec))

    def warpwatch(*arguments):
        command = [sys.executable, "-m", "warpwatch", *arguments, "--json"]
        environ = os.environ | {"WARPWATCH_DB": f"sqlite:///{tmp_path}/store.db"}
        done = subprocess.run(command, env=environ, cwd=tmp_path, capture_output=True, text=True)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    warpwatch("run", "job.json")
    (result,) = warpwatch("results")["results"]
    assert len(result["ranks"]) == 2, result
    assert bool(result["metrics"]) == (len(devices) == 2)
    traces = warpwatch("profile", "job.json", "--trace", "t.json")["traces"]
    assert len(traces) == 2
    for trace in traces:
        events = json.loads(Path(trace).read_text())["traceEvents"]
        assert sum(e.get("cat") == "kernel" and "nccl" in e["name"] for e in events) == 5
