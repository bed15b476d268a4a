import json
from datetime import UTC, datetime

import pytest
from kernel_tool_examples import NCCL_COLUMNS, nccl_log, nccl_row

from warpwatch.model.errors import BadInput
from warpwatch.model.result import Metric

LOG = nccl_log(nccl_row())
INFO = "10-box0:70:75 [0] NCCL INFO Connected 12 rings\n"
OLD_COLUMNS = "size count type redop time algbw busbw error time algbw busbw error"


def outcomes(rows):
    return [row.metrics["time"].value if row.metrics else row.status for row in rows]


def test_each_placement_is_a_cell_and_only_its_time_is_watched(read):
    first, second = read(nccl_log(nccl_row("0 0 float sum -1"), nccl_row()))
    params = {"size": 4096, "type": "float", "redop": "sum", "ranks": 4, "nodes": 2}
    assert (first.benchmark, first.device, first.mode) == ("all_reduce", "NVIDIA L4", "eager")
    assert (first.params, second.params) == tuple(params | {"in_place": v} for v in (False, True))
    assert first.metrics == {
        "time": Metric(20.5e-6, "s", better="lower"),
        "algbw": Metric(0.2e9, "B/s"),
        "busbw": Metric(0.3e9, "B/s"),
    }
    assert second.metrics["time"].value == 19.5e-6
    assert first.environment == {"nccl": "2.21.5"}


@pytest.mark.parametrize(
    "change",
    [
        lambda log: log.replace("\n", f"\n{INFO}"),
        lambda log: INFO * 6000 + log,
        lambda log: log.replace("sum -1", f"sum -1{INFO}").replace("0.30  0", f"0.30  0{INFO}"),
        lambda log: log.replace("sum -1", "sum -1\nWARNING: 2 ports are down\n"),
        lambda log: "".join(f"[1,0]<stdout>:{line}" for line in log.splitlines(True)),
        lambda log: log.replace("sum -1", "sum -1[1,0]<stdout>:"),
        lambda log: "".join(f" 0: {line}" for line in log.splitlines(True)),
        lambda log: "".join(f"2026-01-13T09:00:00.1Z {line}" for line in log.splitlines(True)),
        lambda log: "".join(f"\x1b[32m{line}\x1b[0m\r\n" for line in log.splitlines()),
        lambda log: log.replace("all_reduce_perf", "all_reduce_perf_mpi"),
    ],
)
def test_what_launchers_and_nccl_print_changes_nothing(read, change):
    assert read(change(LOG)) == read(LOG)


@pytest.mark.parametrize(
    ("columns", "row"),
    [
        (OLD_COLUMNS, nccl_row("4096 1024 float sum", wrong="2e-07")),
        (
            "bytes N type op time algbw busbw res time algbw busbw res",
            "4096 1024 float sum 0.0205 0.20 0.30 0e+00 0.0195 0.21 0.32 \tN/A",
        ),
        (
            NCCL_COLUMNS.replace("#wrong", "#wrong i_min i_max i_p99 i_cv%"),
            "4096 1024 float sum -1 20.5 0.20 0.30 0 1 2 3 4 19.5 0.21 0.32 0 1 2 3 4",
        ),
    ],
)
def test_other_sets_of_columns_continue_the_same_series(read, columns, row):
    rows, usual = read(nccl_log(row, columns=columns, program=None), "allreduce"), read(LOG)
    assert [(r.benchmark, r.params) for r in rows] == [(r.benchmark, r.params) for r in usual]
    assert outcomes(rows) == pytest.approx(outcomes(usual))


def test_options_set_the_mode_the_metric_and_the_date(read):
    columns = NCCL_COLUMNS.replace("time", "cputime") + " timestamp"
    log = nccl_log(f"{nccl_row()}  2026-01-13 09:00:00", columns=columns, graph=5)
    row, _ = read(log.replace("agg iters: 1", "agg iters: 8"))
    assert (row.mode, row.params["agg_iters"]) == ("cudagraph", 8)
    assert row.metrics["cpu_time"].value == 20.5e-6
    assert row.run.at == datetime(2026, 1, 13, 9, tzinfo=UTC)


@pytest.mark.parametrize(
    ("row", "file", "name"),
    [
        (nccl_row(), "out", "all_reduce"),
        (nccl_row("4096 256 float sum -1"), "all_reduce", "reduce_scatter"),
        (nccl_row("4096 1024 float sum 0"), "out", "reduce"),
        (nccl_row("4096 2048 bfloat16 none 0"), "out", "broadcast"),
        (nccl_row("4096 256 float none -1"), "out", "all_gather"),
        (nccl_row("4096 256 float -1", wrong_in_place="N/A"), "out", "alltoall"),
        ("4096 1024 float sum -1 20.5 0.2 0.2 0 20.5 0.2 0.2 N/A", "out", "sendrecv"),
        (nccl_row("4096 256 float none 0"), "out", "gather or scatter"),
        (nccl_row("4096 256 float none 0"), "nccl-scatter-7.txt", "scatter"),
    ],
)
def test_an_unnamed_collective_is_found_from_its_table(read, row, file, name):
    assert read(nccl_log(row, program=None), file)[0].benchmark == name


def test_tests_that_look_alike_need_a_command_line_or_a_flag(read):
    log = nccl_log(nccl_row("4096 256 float none 0"), program=None)
    rows = read(f"+ build/gather_perf -b 8\n{log}+ build/scatter_perf -b 8\n{log}")
    assert [row.benchmark for row in rows[::2]] == ["gather", "scatter"]
    assert {row.benchmark for row in read(log + log, benchmark="gather")} == {"gather"}
    with pytest.raises(BadInput, match="several tests could be gather or scatter"):
        read(log + log)


@pytest.mark.parametrize(
    ("columns", "wrong", "outcome", "expected"),
    [
        (NCCL_COLUMNS, 12, "1 FAILED", ["wrong_result", 19.5e-6]),
        (NCCL_COLUMNS, "1.2e+06", None, ["wrong_result", 19.5e-6]),
        (NCCL_COLUMNS, "N/A", "0 OK", [20.5e-6, 19.5e-6]),
        (NCCL_COLUMNS, 0, "1 FAILED", ["wrong_result"] * 2),
        (OLD_COLUMNS, "3e-05", "1 FAILED", ["wrong_result", 19.5e-6]),
        (OLD_COLUMNS, "3e-05", "0 OK", [20.5e-6, 19.5e-6]),
        (OLD_COLUMNS, "2e-05", None, [20.5e-6, 19.5e-6]),
        (OLD_COLUMNS, "nan", None, ["wrong_result", 19.5e-6]),
    ],
)
def test_a_failed_check_gives_no_time(read, columns, wrong, outcome, expected):
    case = "4096 1024 float sum" + " -1" * ("root" in columns)
    log = nccl_log(nccl_row(case, wrong=wrong), columns=columns, outcome=outcome)
    assert outcomes(read(log)) == expected


def test_a_failure_is_an_error_of_the_row_that_it_stopped(read):
    failure = "10-box0: Test NCCL failure common.cu:5 'remote process exited'"
    rows = read(nccl_log(nccl_row(), f"8192 2048 float sum -1{failure}", outcome=None))
    assert outcomes(rows) == [20.5e-6, 19.5e-6, "error", "error"]
    assert (rows[2].params["size"], rows[2].reason) == (8192, failure.partition(" ")[2])
    with pytest.raises(BadInput, match=r"stopped with: .*remote process exited"):
        read(nccl_log(failure, outcome=None))


def test_a_row_that_was_cut_off_is_noted_and_is_added_once_it_is_complete(load):
    last = nccl_row("8192 2048 float sum -1")
    imported = load(nccl_log(nccl_row(), last[:35], outcome=None))
    assert imported.added == 2
    assert any("line 13: the row is incomplete" in note for note in imported.notes)
    assert load(nccl_log(nccl_row(), last)).added == 2


def test_a_log_has_a_run_for_each_repeat_and_adds_only_its_new_tests(load):
    def night(time):
        programs = ("all_reduce_perf", "sendrecv_perf")
        return "".join(nccl_log(nccl_row(time=time), program=program) for program in programs)

    imported = load(night(20.5) + night(20.6))
    assert (imported.added, imported.jobs_added) == (8, 2)
    imported = load(night(20.5) + night(20.6) + night(20.7))
    assert (imported.added, imported.already_there) == (4, 8)


def test_the_json_gives_the_same_cells_as_the_text(read):
    devices = [
        {"rank": n, "hostname": f"box{n // 2}", "device_info": "NVIDIA L4"} for n in range(4)
    ]
    result = {"size": 4096, "count": 1024, "type": "float", "redop": "sum", "root": "    -1"}
    result["out_of_place"] = {"time": 20.5, "alg_bw": 0.2, "bus_bw": 0.3, "nwrong": None}
    result["in_place"] = {"time": 19.5, "alg_bw": 0.21, "bus_bw": 0.32, "nwrong": 3.0}
    report = {"start_time": "2026-01-13 09:00:00", "args": ["./build/all_reduce_perf"]}
    report |= {"env": ["TOKEN=secret"], "nccl_version": 22105, "results": [result]}
    report["config"] = {"devices": devices, "blocking_collectives": "false"}

    def cells(rows):
        return [(r.benchmark, r.params, r.device, r.status, r.metrics, r.environment) for r in rows]

    rows = read(json.dumps(report))
    assert cells(rows) == cells(read(nccl_log(nccl_row(wrong_in_place=3))))
    assert rows[0].run.at == datetime(2026, 1, 13, 9, tzinfo=UTC)
