import base64
import zlib
from datetime import UTC, datetime

import format_examples
import kernel_tool_examples as examples
import pytest

from warpwatch.model.batch import OUT
from warpwatch.model.result import Result
from warpwatch_orchestrator.app.imports.command_results import read_command_outputs
from warpwatch_orchestrator.spec.hints import Hints
from warpwatch_orchestrator.store.imports.known_cells import KnownCells


def test_a_workers_device_that_only_resembles_a_stored_one_is_noted(database, load):
    load(format_examples.TABLE, device="H100")
    files = {OUT: base64.b64encode(zlib.compress(format_examples.TABLE.encode())).decode()}

    def warnings(device):
        known = KnownCells(database, "default")
        return read_command_outputs("c", Hints(), Result("ok", files=files), known, device)[
            0
        ].warnings

    assert warnings("H100") == []
    assert warnings("NVIDIA H100 PCIe") == [
        'the device "NVIDIA H100 PCIe" starts new series. It is not taken to be "H100".'
    ]


@pytest.fixture
def report(database):
    """Returns the command's own result, and the results in a file that it wrote."""

    def report(text, name=OUT):
        result = Result("ok", files={name: base64.b64encode(zlib.compress(text.encode())).decode()})
        known = KnownCells(database, "default")
        own, outputs = read_command_outputs("c", Hints(), result, known, "NVIDIA L4")
        return own, [(row.benchmark, list(result.metrics)) for row, result in outputs.values()]

    return report


def test_a_command_reports_only_the_new_run_in_ligers_file(report):
    old, now = examples.liger_row("old_kernel"), f"{datetime.now(UTC):%F %T}"
    new = [examples.liger_row(at=now), examples.liger_row(at=now, metric="memory,MB")]
    assert report(examples.liger(old, *new))[1] == [("norm", ["time", "memory"])]
    own, cells = report(examples.liger(old))
    assert (own.status, cells) == ("error", [])
    assert "is from 2025-03-01, so the command added no rows" in own.reason


def test_a_command_may_write_flashinfers_csv_or_a_log_of_nccl_tests(report):
    _, cells = report(examples.flashinfer(examples.flashinfer_row()))
    assert cells == [("mm", ["gpu_time", "throughput", "bandwidth"])]
    for name in (OUT, "nightly.log"):
        _, cells = report(examples.nccl_log(examples.nccl_row()), name)
        assert cells == [("all_reduce", ["time", "algbw", "busbw"])] * 2
    assert "wrote no results" in report("compiling...", "build.log")[0].reason
