import pytest
from kernel_tool_examples import flashinfer, flashinfer_row

from warpwatch.model.errors import BadInput
from warpwatch.model.result import Metric


def test_a_row_has_the_settings_that_are_set_and_only_its_time_is_watched(read):
    (row,) = read(flashinfer(flashinfer_row()))
    assert (row.benchmark, row.timer) == ("mm", "flashinfer-cupti")
    assert row.params == {"m": 16, "out_dtype": "bfloat16", "provider": "fast"}
    assert row.metrics == {
        "gpu_time": Metric(125e-6, "s", better="lower"),
        "throughput": Metric(50.5e12, "FLOP/s"),
        "bandwidth": Metric(1.5e12, "B/s"),
    }


@pytest.mark.parametrize(
    "change",
    [
        {"enable_pdl": False},
        {"out_dtype": "bfloat16"},
        {"backend": "fast*"},
        {"resolved_backend": "fa3"},
        {"case_tag": "monday", "refcheck": False},
        {"repro_command": "python bench.py -vv", "remarks": "checked"},
    ],
)
def test_what_is_not_a_setting_does_not_change_the_cell(read, change):
    plain, changed = (read(flashinfer(flashinfer_row(**c)))[0] for c in ({}, change))
    assert changed.params == plain.params


def test_the_kinds_of_a_fused_allreduce_are_separate_providers(read):
    kinds = ["fast_oneshot", "fast_twoshot"]
    rows = (flashinfer_row(routine="allreduce_fusion", resolved_backend=kind) for kind in kinds)
    assert [row.params["provider"] for row in read(flashinfer(*rows))] == kinds


def test_tags_separate_cases_whose_columns_are_equal(read):
    plain, fused = flashinfer_row(case_tag="plain"), flashinfer_row(case_tag="fused")
    rows = read(flashinfer(plain, fused, flashinfer_row(case_tag="large", m=32)))
    assert [row.params.get("case_tag") for row in rows] == ["plain", "fused", None]


def test_a_repeated_column_and_a_row_of_totals_change_nothing(read):
    (row,) = read("routine,median_time,backend,top_k,top_k\nmoe,0.5,fast,8,8\nTotal,0.5,,8,8\n")
    assert row.params == {"top_k": 8, "provider": "fast"}


@pytest.mark.parametrize("rate", [0, -1, "N/A", "nan"])
def test_a_rate_that_was_not_computed_is_left_out(read, rate):
    (row,) = read(flashinfer(flashinfer_row(tflops=rate)))
    assert (list(row.metrics), row.warnings) == (["gpu_time", "bandwidth"], ())


def test_a_failed_check_gives_no_time_and_an_unrecorded_one_is_noted(read, load):
    (row,) = read(flashinfer(flashinfer_row(refcheck_passed=False)))
    assert (row.status, row.metrics) == ("wrong_result", {})
    notes = load(flashinfer(flashinfer_row(allow_output_mismatch=True))).notes
    assert "does not say whether their outputs matched" in notes[0]


def test_a_file_needs_no_flags_and_adds_only_its_new_rows(load):
    first, second = flashinfer_row(), flashinfer_row(m=32)
    assert 'its device is "unknown GPU"' in load(flashinfer(first)).notes[0]
    assert load(flashinfer(first)).added == 0
    assert load(flashinfer(first, second)).added == 1
    assert load(flashinfer(flashinfer_row(std_time=0.02))).added == 1
    assert load(flashinfer(first), date="2026-01-13").added == 1


def test_commas_that_flashinfer_did_not_quote_are_named_as_the_cause(read):
    with pytest.raises(BadInput, match="does not quote commas"):
        read(flashinfer(*(flashinfer_row(m=m, case_tag="a,b") for m in (1, 2, 3))))
