"""`warpwatch profile`: makes one cell's calls in this process, for a profiler or a debugger."""

import io
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, redirect_stdout
from functools import partial
from pathlib import Path
from typing import TypeVar

import torch

from warpwatch.authoring.case import Case
from warpwatch.authoring.declarations import unmet_requirement
from warpwatch.authoring.source_locations import Location
from warpwatch.compat.garbage_collection import gc_paused_during_captures
from warpwatch.compat.triton_autotuner import observe_autotuning
from warpwatch.devices.cpu import CpuDevice
from warpwatch.devices.cuda import CudaDevice, has_gpu
from warpwatch.devices.device import Device
from warpwatch.devices.launch import SEED, seed_all
from warpwatch.engine.prepared_case import PreparedCase, check_mode
from warpwatch.environment.flags import write_flags
from warpwatch.environment.machine import current_machine
from warpwatch.environment.unusable_gpu import why_gpu_is_unusable
from warpwatch.model.batch import Batch, SourceFile
from warpwatch.model.cell import GPUS, Cell
from warpwatch.model.errors import BadInput, NoVerdict
from warpwatch.model.json_encoding import decode
from warpwatch.model.json_values import Json, canonical_json
from warpwatch.model.profile import trace_of_rank
from warpwatch.model.result import FAILURES, Result, TritonConfig
from warpwatch.ranks.process_group import start_process_group
from warpwatch.sources.loader import load_benchmarks, open_program
from warpwatch.sources.program import Measure, ProgramHost, StopProgram
from warpwatch.sources.source import InterceptedBenchmark

from .batch_progress import cell_name
from .failures import diagnose
from .profiled_ranks import ProfiledRank, run_ranks

T = TypeVar("T")


@gc_paused_during_captures()
def profile(
    file: SourceFile, cell: Cell, flags: Mapping[str, Json], calls: int, trace: str | None
) -> Result | None:
    """Makes `calls` calls, and writes a Chrome trace to the path `trace` if it is given.

    Returns None, or a result that says why the cell is skipped or unsupported here. A failure is
    raised, so that a debugger can stop at it. The ranks of a cell are forks of this process.
    """
    write_flags(flags)
    if file.options.style:
        return _unless_skipped(partial(_ProfilingHost(cell, flags, calls, trace).run, file))
    declared = partial(_profile_declared, file, cell, flags, calls, trace)
    if not file.options.has_ranks:
        return _unless_skipped(declared)

    def as_rank(rank: ProfiledRank) -> Result | None:
        return _unless_skipped(partial(declared, rank))

    return _unless_skipped(partial(run_ranks, cell.params[GPUS], as_rank))


def _unless_skipped(work: Callable[[], Result | None]) -> Result | None:
    """Returns a result if `work` raises an error that is not a failure."""
    try:
        return work()
    except (BadInput, NoVerdict):
        raise
    except Exception as error:
        result = diagnose(error, os.getcwd(), on_gpu=has_gpu(), context_error=None)
        if result.status in FAILURES:
            raise
        return result


def profile_batch(path: Path) -> None:
    """Makes one call of the cell of the batch in this JSON file. `nsight.py` runs it under ncu."""
    batch = decode(Batch, json.loads(path.read_bytes()))
    assert batch.profile
    (cell,) = batch.cells.values()
    if batch.extensions:
        os.environ["TORCH_EXTENSIONS_DIR"] = batch.extensions
    with observe_autotuning(decode(list[TritonConfig], batch.profile.triton_configs)):
        if failure := profile(batch.file, cell, batch.variant.flags, 1, None):
            raise RuntimeError(f"{failure.status}: {failure.reason}")


def _profile_declared(
    file: SourceFile,
    cell: Cell,
    flags: Mapping[str, Json],
    calls: int,
    trace: str | None,
    rank: ProfiledRank | None = None,
) -> Result | None:
    benchmark = {benchmark.name: benchmark for benchmark in load_benchmarks(file)}[cell.benchmark]
    _prepare(flags)
    machine = current_machine()
    values = benchmark.cell_values(cell, machine["gpu"])
    if problem := unmet_requirement(benchmark.requires, values, machine):
        return Result("unsupported", problem)
    device = CudaDevice() if has_gpu() else CpuDevice()
    make_calls = partial(_make_calls, device, cell, calls, trace)
    seed_all(SEED)
    if rank:
        start_process_group(rank.placement, rank.folder)
        set_up = partial(benchmark.set_up, cell.params, device.torch_device, rank.placement.rank)
        own_trace = trace and trace_of_rank(trace, rank.placement.rank)
        _make_calls(device, cell, calls, own_trace, set_up, rank.wait_for_others)
        return None
    if not isinstance(benchmark, InterceptedBenchmark):
        make_calls(partial(benchmark.set_up, cell.params, device.torch_device))
        return None
    with device.use_stream_for(cell.mode or "eager"):
        result = benchmark.run(
            cell.params, lambda case: make_calls(lambda: case), allow_own_time=True
        )
    if result.timer:  # `_make_calls` sets no timer, so the function has timed itself.
        return Result("unsupported", "it does not call do_bench, so there is no call to make")
    return None


class _ProfilingHost(ProgramHost):
    """Runs a script or a pytest file up to one cell, makes its calls, and stops the program."""

    measures = True

    def __init__(
        self, cell: Cell, flags: Mapping[str, Json], calls: int, trace: str | None
    ) -> None:
        self._cell, self._flags, self._calls, self._trace = cell, flags, calls, trace
        self.mode, self._stack = cell.mode or "eager", ExitStack()
        self._device: Device | None = None
        self._silence = self._stack.enter_context(ExitStack())

    def run(self, file: SourceFile) -> Result | None:
        with tempfile.TemporaryDirectory() as scratch, self._stack:
            # The trace is written to the scratch folder first, where no write is redirected.
            wanted_trace = self._trace
            self._trace = wanted_trace and os.path.join(scratch, os.path.basename(wanted_trace))
            try:
                open_program(file, Path(scratch)).run(self)
            except StopProgram:
                if wanted_trace and self._trace:
                    shutil.move(self._trace, wanted_trace)
                return None
        return Result("error", "the file did not make this timed call when it ran again")

    def imports_done(self) -> None:
        if not self._device:
            _prepare(self._flags)
            self._device = CudaDevice() if has_gpu() else CpuDevice()
            self._stack.enter_context(self._device.use_stream_for(self.mode))

    def wants(self, name: str, params: Mapping[str, Json]) -> bool:
        return canonical_json([name, params]) == cell_name(self._cell)

    def run_cell(
        self,
        names: Sequence[str],
        params: Mapping[str, Json],
        location: Location | None,
        body: Callable[[Measure], Result],
    ) -> Result | None:
        self._silence.close()
        if not any(self.wants(name, params) for name in names):
            # The script is about to print a time that was made up.
            self._silence.enter_context(redirect_stdout(io.StringIO()))
            return None
        self.imports_done()
        assert self._device
        write_flags(self._flags)
        body(partial(_make_calls, self._device, self._cell, self._calls, self._trace))
        raise StopProgram

    def make_call(self, call: Callable[[], T]) -> T | None:
        return call()


def _prepare(flags: Mapping[str, Json]) -> None:
    """Call it after the file's imports."""
    write_flags(flags)  # The variant overrides what the file set on import.
    if reason := why_gpu_is_unusable():
        raise NoVerdict(f"{reason}. To profile on the CPU, set CUDA_VISIBLE_DEVICES=''.")


def _make_calls(
    device: Device,
    cell: Cell,
    calls: int,
    trace: str | None,
    set_up: Callable[[], Case],
    wait_for_ranks: Callable[[], None] = lambda: None,
) -> Result:
    """Makes the calls between cudaProfilerStart and cudaProfilerStop, each in an NVTX range."""
    on_gpu = has_gpu()
    assert cell.mode
    check_mode(cell.mode, device.torch_device)
    with device.use_stream_for(cell.mode):
        prepared = PreparedCase(set_up(), cell.mode)
        prepared.warm_up()
        graphed = prepared.capture_graphs()
        launch = graphed.launch if graphed else prepared.launch
        device.synchronize()
        with ExitStack() as recording:
            profiler = recording.enter_context(torch.profiler.profile()) if trace else None
            if on_gpu:
                recording.enter_context(torch.cuda.profiler.profile())
            for _ in range(calls):
                if launch.reset:
                    launch.reset()
                if cell.cache == "cold":
                    device.flush_cache()
                device.synchronize()
                wait_for_ranks()
                with ExitStack() as ranges:
                    ranges.enter_context(torch.profiler.record_function(cell.benchmark))
                    if on_gpu:
                        ranges.enter_context(torch.cuda.nvtx.range("warpwatch"))
                    launch.call()
                    device.synchronize()
    if profiler and trace:
        profiler.export_chrome_trace(trace)
    return Result("ok")
