"""Runs one cell under Nsight Compute, and returns its kernels' counters and the report.

ncu must start the process that it profiles, so the cell runs in a new interpreter, not in a fork.
"""

import base64
import csv
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import fmean

from warpwatch.compat.torch_internals import kernel_name
from warpwatch.environment.cuda_tools import find_cuda_tool
from warpwatch.model import profile
from warpwatch.model.batch import Batch
from warpwatch.model.json_encoding import encode
from warpwatch.model.json_values import Json
from warpwatch.model.profile import Profile
from warpwatch.model.result import Result

from .child_process import ChildFailed, ChildProcess, SendMessage, WindDownRequested

_METRICS = {
    "dram__bytes.sum": profile.DRAM_BYTES,
    "lts__t_bytes.sum": profile.L2_BYTES,
    "sm__warps_active.avg.pct_of_peak_sustained_active": profile.OCCUPANCY,
    "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum": profile.BANK_CONFLICTS,
    "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum": profile.SHARED_ACCESSES,
}
_STALL = re.compile(r"smsp__average_warps_issue_stalled_(\w+)_per_issue_active\.ratio")
_NOT_A_STALL = "selected"  # The warp issued an instruction.
_SECTIONS = ("SpeedOfLight", "Occupancy", "LaunchStats", "WarpStateStats")
_MAX_LAUNCHES = 20  # ncu replays each launch about 17 times.
_MAX_REPORT_BYTES = 16 * 2**20  # Compressed. A report holds the whole cubin of each kernel.
_MAX_REASON_LENGTH = 200
_REPORT, _TABLE = "report.ncu-rep", "counters.csv"


def run_profile(batch: Batch, channel: socket.socket) -> Iterator[Json]:
    """Yields the events for the worker. The batch has one cell."""
    (position,) = batch.cells
    yield {"event": "begin", "position": position}
    with suppress(WindDownRequested):
        yield {"event": "result", "position": position, "result": _run(batch, channel)}


def _run(batch: Batch, channel: socket.socket) -> Result:
    if batch.world_size:
        return Result("unsupported", "ncu replays each kernel, which the other ranks would not do")
    if not (ncu := find_cuda_tool("ncu")):
        return Result("unsupported", "ncu is not installed on the worker")
    limit = batch.compile_timeout + batch.timeout
    with tempfile.TemporaryDirectory(prefix="warpwatch-") as name:
        folder = Path(name)
        with ChildProcess(partial(_run_in_child, ncu, batch, folder), channel) as child:
            try:
                has_report = child.receive(time.monotonic() + limit, f"ncu took over {limit:g} s")
            except ChildFailed as failure:
                return Result(failure.status, failure.reason)
            log = child.take_output()
        if not has_report["ok"]:
            return Result("error", _why_failed(log), log=log)
        counters = read_counters((folder / _TABLE).read_text(errors="replace").splitlines())
        packed = zlib.compress((folder / _REPORT).read_bytes())
    report = base64.b64encode(packed).decode() if len(packed) <= _MAX_REPORT_BYTES else None
    return Result("ok", profile=Profile(counters, report))


def _run_in_child(ncu: str, batch: Batch, folder: Path, send: SendMessage) -> None:
    assert batch.profile
    (request := folder / "batch.json").write_bytes(encode(batch))
    report, names = folder / _REPORT, "|".join(map(re.escape, batch.profile.kernels))
    command: list[str | Path] = [ncu, "--clock-control", "none", "--profile-from-start", "off"]
    command += ["--kernel-name", f"regex:{names}", "--launch-count", str(_MAX_LAUNCHES)]
    command += [word for section in _SECTIONS for word in ("--section", section)]
    command += ["--metrics", ",".join(_METRICS), "--export", report]
    command += [sys.executable, "-P", Path(__file__).with_name("boot.py"), "profile", request]
    is_ok = subprocess.run(command).returncode == 0 and report.exists()
    if is_ok:
        options = ["--csv", "--page", "raw", "--print-units", "base"]
        options += ["--print-kernel-base", "mangled"]
        environ = os.environ | {"LC_ALL": "C"}
        with (folder / _TABLE).open("wb") as table:
            reading = subprocess.run([ncu, "--import", report, *options], stdout=table, env=environ)
        is_ok = reading.returncode == 0
    send({"ok": is_ok})


def _why_failed(log: str) -> str:
    if "ERR_NVGPUCTRPERM" in log:
        return "the worker's user may not read the GPU's counters (ERR_NVGPUCTRPERM)"
    lines = [line for line in log.splitlines() if line.strip() and not line.startswith("==PROF==")]
    errors = (line for line in lines if re.match(r"==ERROR==|[\w.]*Error: ", line))
    reason = next(errors, lines[-1] if lines else "it wrote no report")
    return f"ncu failed: {re.sub('^==[A-Z]+== *', '', reason)[:_MAX_REASON_LENGTH].rstrip('.')}"


def read_counters(lines: Iterable[str]) -> dict[str, dict[str, float]]:
    """Reads ncu's raw page as CSV. Returns each kernel's counters, as means over its launches."""
    values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in csv.DictReader(line for line in lines if line.startswith('"')):
        if not (symbol := row.get("Kernel Name")):
            continue  # The row after the header has the units.
        for column, text in row.items():
            if (key := _key_of(column)) and re.fullmatch(r"\d[\d,]*(\.\d+)?", text or ""):
                values[kernel_name(symbol)][key].append(float(text.replace(",", "")))
    return {name: {key: fmean(v) for key, v in by_key.items()} for name, by_key in values.items()}


def _key_of(column: str | None) -> str | None:
    stall = _STALL.fullmatch(column or "")
    if stall and stall[1] != _NOT_A_STALL:
        return profile.STALL + stall[1]
    return _METRICS.get(column or "")
