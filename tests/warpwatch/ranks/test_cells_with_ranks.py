"""Cells with ranks, through a real worker and runner, over gloo."""

import os
import re
import textwrap
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
import rank_cases
from processes import wait_for

FAULTS = Path(rank_cases.__file__)
HELPERS = f"""
        sys.path.append({str(FAULTS.parent)!r})
        from rank_cases import distributed, gathered_sum, summed
        from warpwatch.timers import stopping_rules, wall_timer

        wall_timer._ON_CPU = stopping_rules.StoppingRule(0.01, 0.02, target_samples=10)
"""


def run(cpu, write, source, **options):
    return cpu.run(write("bench.py", HELPERS + source), **options)


def processes_in(result):
    return [int(pid) for pid in re.findall(r"process (\d+)", result.log)]


@pytest.fixture(scope="module")
def faults(cpu):
    return {name.split()[-1]: result for name, result in cpu.run(FAULTS, timeout=5).items()}


@pytest.mark.parametrize(
    ("fault", "status", "reason"),
    [
        ("skips", "skipped", r"rank 1: not today"),
        ("raises", "error", r"rank 1: ValueError: no good \(at rank_cases.py:\d+\)"),
        ("raises_later", "error", r"rank 1: ValueError: the eighth call .*"),
        ("is_wrong", "wrong_result", r"on rank 1, output .*"),
        ("caches", "wrong_result", r"rank 1: .* It returns a cached answer"),
        ("crashes", "crashed", r"rank 1: killed by SIGSEGV .* \(at rank_cases.py:\d+\)"),
        (
            "hangs",
            "timeout",
            r"still .* \(rank 0 at rank_cases.py:17; rank 1 at rank_cases.py:45\)",
        ),
    ],
)
def test_a_fault_of_one_rank_is_reported_with_that_rank(faults, fault, status, reason):
    assert (faults[fault].status, faults[fault].metrics) == (status, {})
    assert re.fullmatch(reason, faults[fault].reason)


def test_a_fault_costs_one_cell_and_leaves_no_rank_running(faults):
    assert (faults["none"].status, faults["none"].checked) == ("ok", True)
    for result in faults.values():
        assert len(set(processes_in(result))) == 2
        assert not any(map(psutil.pid_exists, processes_in(result)))
    assert "[rank 1] ValueError: no good" in faults["raises"].log


def test_the_value_is_the_slowest_ranks_and_all_ranks_make_each_call_together(cpu, write, tmp_path):
    # Nothing here communicates, so only warpwatch keeps the ranks together. Alone, the quick ranks
    # would stop early, and the slow one would go on because its times drift.
    source = """
        @ww.benchmark(gpus=3)
        def uneven(rank):
            log, count = open(f"calls-{rank}", "w", buffering=1), [0]

            def call():
                began = time.monotonic()
                count[0] += 1
                time.sleep((rank == 1) * (0.02 + 0.05 / count[0]))
                print(began, time.monotonic(), file=log)

            return ww.Case(call, bytes=1000, bus_bytes=500)
    """
    result = run(cpu, write, source)["uneven 3"]
    calls = [
        [tuple(map(float, line.split())) for line in (tmp_path / f"calls-{rank}").open()]
        for rank in range(3)
    ]
    assert len({len(own) for own in calls}) == 1
    # No rank begins a call before the slow one has ended its previous call.
    for rank in (0, 2):
        assert all(own[0] > slow[1] for own, slow in zip(calls[rank][1:], calls[1], strict=False))
    times = [values.metrics["wall_time"] for values in result.ranks]
    assert result.metrics["wall_time"].value == times[1] == max(times)
    assert min(result.samples["wall_time"]) > 0.02
    assert result.metrics["rank_spread"].value == pytest.approx(1 - min(times) / times[1])
    assert result.metrics["bandwidth"].value == pytest.approx(1000 / times[1])
    assert result.metrics["bus_bandwidth"].value == pytest.approx(500 / times[1])


@pytest.fixture(scope="module")
def uneven_checks(cpu, tmp_path_factory):
    """In each of these, ranks that decided alone would make different numbers of calls."""
    source = """
        import psutil

        @ww.benchmark(gpus=2)
        def broadcast(rank):
            buffer = torch.randn(2, 64)[rank].clone()
            first = lambda x: gathered_sum(x * (rank == 0))
            call = lambda x: (distributed.broadcast(x, 0), x)[1]
            return ww.Case(call, (buffer,), reference=first)

        @ww.benchmark(gpus=2)
        def reduce_to_one_rank(rank):
            def call(x):
                total = summed(x)
                return total if rank == 0 else None

            reference = lambda x: [gathered_sum(x), None][rank]
            return ww.Case(call, (torch.randn(64),), reference=reference)

        @ww.benchmark(gpus=2)
        def only_one_rank_has_floats(rank):
            summed(torch.ones(1))
            x = torch.randint(9, (64,)).to([torch.float32, torch.int64][rank])
            call, reference = lambda x: summed(x.float()), lambda x: gathered_sum(x.float())
            return ww.Case(call, (x,), reference=reference)

        @ww.benchmark(gpus=2)
        def stale_reference_on_one_rank(rank):
            x, weight = torch.randn(2, 64)
            x, doubled = x.clone(), 2 * weight
            weight = weight.clone()
            call = lambda x, w: summed(x) + 2 * w
            reference = lambda x, w: gathered_sum(x) + (doubled if rank else 2 * w)
            return ww.Case(call, (x, weight), reference=reference)

        @ww.benchmark(gpus=2, axes={"raises_on": [(0, 1), (1,)]})
        def refuses_new_inputs(raises_on, rank):
            def call(x):
                if rank in raises_on and x[0] != 1:
                    raise ValueError("only ones")
                return summed(x)

            return ww.Case(call, (torch.ones(64),), reference=gathered_sum)

        @ww.benchmark(gpus=2)
        def one_reference(rank):
            return ww.Case(summed, (torch.ones(4),), reference=None if rank else gathered_sum)

        @ww.benchmark(gpus=2)
        def all_skip():
            raise ww.Skip("for everyone")

        @ww.benchmark(gpus=2)
        def destroys_the_group():
            distributed.destroy_process_group()
            return int

        @ww.benchmark(gpus=2)
        def sockets(rank):
            summed(torch.ones(1))
            print("addresses", *(c.laddr.ip for c in psutil.Process().net_connections()))
            print("variables", os.environ["LOCAL_RANK"], os.environ["WORLD_SIZE"])
            return int
    """
    path = tmp_path_factory.mktemp("ranks") / "bench.py"
    prelude = "import os, sys, torch, warpwatch as ww\n"
    path.write_text(prelude + textwrap.dedent(HELPERS + source))
    return cpu.run(path, timeout=20, env={"GLOO_SOCKET_IFNAME": "missing0", "NCCL_ALGO": "Ring"})


@pytest.mark.parametrize(
    "name",
    ["broadcast", "reduce_to_one_rank", "only_one_rank_has_floats", "stale_reference_on_one_rank"],
)
def test_ranks_with_different_roles_pass_their_checks(uneven_checks, name):
    result = uneven_checks[f"{name} 2"]
    assert (result.status, result.reason, result.checked) == ("ok", None, True)
    assert not [warning for warning in result.warnings if "not checked" in warning]


def test_an_error_in_a_check_is_passed_over_only_if_all_ranks_have_it(uneven_checks):
    on_all, on_one = (uneven_checks[f"refuses_new_inputs 2 {ranks}"] for ranks in ([0, 1], [1]))
    assert on_all.status == "ok"
    assert "not checked on new inputs, which raised ValueError" in on_all.warnings
    assert on_one.status == "error"
    assert on_one.reason.startswith("rank 1: ValueError: only ones")


def test_a_reason_that_all_ranks_give_names_none_of_them(uneven_checks):
    assert uneven_checks["all_skip 2"].reason == "for everyone"
    assert uneven_checks["one_reference 2"].reason == (
        "the case has no `reference` on rank 1. Give it to every rank, or none"
    )


def test_ranks_get_a_working_process_group_that_uses_only_loopback(uneven_checks):
    result = uneven_checks["sockets 2"]  # The cell before it has destroyed its own group.
    addresses = " ".join(re.findall("addresses (.*)", result.log)).split()
    assert addresses
    assert set(addresses) <= {"127.0.0.1", "::1"}
    assert {"[rank 0] variables 0 2", "[rank 1] variables 1 2"} <= set(result.log.splitlines())
    facts = result.environment
    assert (facts["nccl"], facts["interconnect"]) == (None, "gloo over loopback")
    assert facts["variables"]["NCCL_ALGO"] == "Ring"


def test_each_rank_gets_its_share_of_the_reserved_cores(cpu, write):
    source = """
        @ww.benchmark(gpus=2)
        def pinned():
            print(*os.sched_getaffinity(0), torch.get_num_threads())
            return int
    """
    available = sorted(os.sched_getaffinity(0))
    cores = [available[-1], available[0]]
    batch = replace(cpu.batch(write("bench.py", HELPERS + source)), cores=cores, devices=["a", "b"])
    assert re.findall(r"\] (\d+) 1$", cpu.run_batch(batch)[0].log, re.M) == [
        str(core) for core in dict.fromkeys(cores)
    ]


def test_winding_down_ends_ranks_that_are_waiting_for_each_other(cpu, write, tmp_path):
    source = """
        @ww.benchmark(gpus=2, axes={"n": [0, 1]})
        def stalls(n, rank):
            open(f"pid-{os.getpid()}", "w").close()
            time.sleep(600 * rank)
            return lambda: summed(torch.ones(1))
    """
    number = cpu.start(cpu.batch(write("bench.py", HELPERS + source)))
    assert not cpu.worker.next_report().done
    wait_for(lambda: len(list(tmp_path.glob("pid-*"))) == 2)
    cpu.worker.wind_down(number)
    while not (report := cpu.worker.next_report()).done:
        assert not report.results
    assert not report.results
    assert not any(psutil.pid_exists(int(file.name[4:])) for file in tmp_path.glob("pid-*"))


def test_a_file_that_one_rank_cannot_import_fails_its_cells(cpu, write, tmp_path):
    source = """
        if os.path.exists("discovered"):
            os.mkdir("only-once")

        @ww.benchmark(gpus=2, axes={"n": [0, 1]})
        def cell(n):
            return int
    """
    batch = cpu.batch(write("bench.py", HELPERS + source))
    (tmp_path / "discovered").touch()
    results = cpu.run_batch(batch).values()
    assert [result.status for result in results] == ["error", "error"]
    assert all(re.match(r"rank \d: .*FileExistsError", result.reason) for result in results)


def test_a_version_of_the_file_with_an_ordinary_axis_named_gpus_is_not_run_as_ranks(cpu, write):
    source = write("bench.py", '@ww.benchmark(axes={"gpus": [2]})\ndef cell(gpus):\n    return int')
    batch = cpu.batch(source)
    ordinary = cpu.run_batch(batch)[0]
    assert (ordinary.status, ordinary.ranks, "nccl" in ordinary.environment) == ("ok", [], False)
    as_ranks = cpu.run_batch(replace(batch, options=replace(batch.options, has_ranks=True)))[0]
    assert as_ranks.reason == "in this version of the file, it is declared without gpus="


def test_the_collectives_are_right_and_have_the_bus_bandwidth_of_nccl_tests(cpu):
    # From doc/PERFORMANCE.md of nccl-tests, for 4 ranks.
    factors = {"all_reduce": 1.5, "all_gather": 0.75, "reduce_scatter": 0.75, "all_to_all": 0.75}

    def is_chosen(cell):
        return (cell.params["gpus"], cell.params["size"]) == (4, 4096)

    results = cpu.run("builtin:collectives", only=is_chosen)
    for name, factor in factors.items():
        result = results[f"collectives.{name} 4 4096 bfloat16"]
        values = {name: metric.value for name, metric in result.metrics.items()}
        assert (result.status, result.reason, result.checked) == ("ok", None, True)
        assert values["bandwidth"] == pytest.approx(4096 / values["wall_time"])
        assert values["bus_bandwidth"] == pytest.approx(factor * values["bandwidth"])
        assert not [warning for warning in result.warnings if "Warning" in warning]
