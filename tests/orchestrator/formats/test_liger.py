import pytest
from kernel_tool_examples import liger, liger_row

from warpwatch.model.errors import BadInput
from warpwatch.model.result import Metric

MEMORY = liger_row(value=192.5, at="2025-03-02 00:01:00", metric="memory,MB")


def test_a_row_has_its_params_units_device_and_version(read):
    config = {"H": None, "dtype": "torch.half", "provider": "other"}
    time, memory = read(liger(liger_row(config=config), MEMORY))
    assert (time.benchmark, time.device) == ("norm", "NVIDIA L4")
    assert time.params == {"H": 1024, "operation": "full", "dtype": "torch.half"} | {
        "provider_": "other",
        "provider": "ours",
    }
    assert time.metrics == {"time": Metric(250e-6, "s", better="lower")}
    assert memory.metrics == {"memory": Metric(192.5 * 2**20, "B", better="lower")}
    assert time.environment == {"packages": {"liger-kernel": "0.5.0"}}


def test_a_cells_time_and_memory_are_one_result_even_across_midnight(load):
    imported = load(liger(MEMORY, liger_row()))
    assert (imported.added, imported.jobs_added, imported.notes) == (1, 1, [])


@pytest.mark.parametrize(
    ("other", "jobs"),
    [
        ({"at": "2025-03-02 00:30:00"}, 1),
        ({"at": "2025-03-02 03:00:00"}, 2),
        ({"gpu": "NVIDIA T4"}, 2),
        ({"version": "0.6.0"}, 2),
    ],
)
def test_a_run_is_one_gpu_and_version_without_a_long_pause(load, other, jobs):
    assert load(liger(liger_row(), liger_row("rope", **other))).jobs_added == jobs


def test_only_new_rows_are_added_after_the_first_row_of_a_run_was_replaced(load):
    first, second = liger(liger_row(), MEMORY), liger(liger_row(at="2025-04-01 08:00:00"), MEMORY)
    load(first)
    assert load(first).added == 0
    imported = load(second)
    assert (imported.added, imported.already_there) == (1, 1)


def test_versions_of_the_file_that_are_imported_together_make_one_history(load):
    kept = liger_row("rope")
    days = enumerate([0.25] * 6 + [0.5] * 3, 11)
    imported = load(*(liger(kept, liger_row(value=v, at=f"2025-03-{d} 08:00")) for d, v in days))
    assert (imported.added, imported.already_there, len(imported.alerts)) == (10, 8, 1)


def test_nan_is_an_error_and_an_empty_value_is_skipped(read):
    rows = read(liger(liger_row(value="nan"), liger_row(value="", config=None)))
    assert [(row.status, row.metrics) for row in rows] == [("error", {}), ("skipped", {})]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (liger(liger_row(config=[1])), "line 2: extra_benchmark_config_str must be a JSON object"),
        (liger(liger_row(at="")), 'line 2: it has no value for "timestamp"'),
        (liger(liger_row(value="slow")), 'line 2: "slow" is not a number'),
        (liger(liger_row()).replace("x_value", "x"), 'no column called "x_value"'),
    ],
)
def test_a_damaged_file_is_refused_with_its_cause(read, text, message):
    with pytest.raises(BadInput, match=message):
        read(text)
