"""The work of one child for a file that declares its benchmarks: first passes, then second passes.

`program_host.py` does the same for scripts and pytest files.
"""

import time
from functools import partial
from pathlib import Path

from warpwatch.authoring.case import Case
from warpwatch.authoring.declarations import known_failures, unmet_requirement
from warpwatch.compat.garbage_collection import gc_paused_during_captures
from warpwatch.devices.launch import SEED, seed_all
from warpwatch.model.batch import Batch
from warpwatch.model.errors import BadInput, Unsupported
from warpwatch.model.result import Result
from warpwatch.ranks.agreement import on_any_rank
from warpwatch.ranks.placement import Placement
from warpwatch.ranks.process_group import start_process_group
from warpwatch.sources.loader import load_benchmarks
from warpwatch.sources.source import InterceptedBenchmark

from .batch_progress import BatchProgress
from .cell_runner import CellRunner, start_up_failure
from .child_process import SendMessage
from .process_state import ProcessState

# A child runs first passes for this long before it starts their second passes. A longer time saves
# forks, and a shorter one stores results sooner. The time is at least `_TIMES_START_UP` times what
# the child took to start, for files that are slow to import.
_FIRST_PASSES_SECONDS = 10.0
_TIMES_START_UP = 4


@gc_paused_during_captures()
def measure_cells(
    batch: Batch,
    progress: BatchProgress,
    send: SendMessage,
    placement: Placement | None,
    scratch: Path,
) -> None:
    """Measures cells until all are done, the time is up, or the process is no longer usable.

    With a `placement`, this process is one rank. All ranks have the same `scratch` folder.
    """
    started = time.monotonic()
    try:
        loop = _MeasurementLoop(batch, progress, send, placement, scratch)
    except Exception as error:
        send({"event": "cannot_start", "result": start_up_failure(error, batch.directory)})
        return
    loop.run(max(_FIRST_PASSES_SECONDS, _TIMES_START_UP * (time.monotonic() - started)))


class _MeasurementLoop:
    """Imports the benchmark file, starts the device, and runs passes over cells."""

    def __init__(
        self,
        batch: Batch,
        progress: BatchProgress,
        send: SendMessage,
        placement: Placement | None,
        scratch: Path,
    ) -> None:
        self._batch, self._progress, self._send = batch, progress, send
        self._runner = CellRunner(batch, progress, send, placement)
        self._benchmarks = {benchmark.name: benchmark for benchmark in load_benchmarks(batch.file)}
        self._runner.start_device()
        if placement:
            start_process_group(placement, scratch)
        self._initial_state = ProcessState()

    def run(self, first_passes_seconds: float) -> None:
        progress = self._progress
        deadline = time.monotonic() + first_passes_seconds
        while progress.waiting:
            if progress.halfway and on_any_rank(time.monotonic() > deadline):
                break
            if not self._attempt(progress.waiting[0]):
                return
        if progress.halfway:
            self._runner.engine.open_gpu_timers()
        for position in list(progress.halfway):
            if not self._attempt(position):
                return

    def _attempt(self, position: int) -> bool:
        """Runs and reports one pass over one cell. True if this process can run another."""
        benchmark = self._benchmarks.get(self._batch.cells[position].benchmark)
        location = (benchmark.file, benchmark.line) if benchmark else None
        work = partial(self._run_pass, position)
        return self._runner.attempt(position, work, self._initial_state.restore, location)[1]

    def _run_pass(self, position: int) -> Result:
        cell, runner = self._batch.cells[position], self._runner
        if cell.benchmark not in self._benchmarks:
            raise BadInput(f'under this variant, the file declares no benchmark "{cell.benchmark}"')
        benchmark = self._benchmarks[cell.benchmark]
        if benchmark.has_ranks != self._batch.options.has_ranks:
            how = "with" if benchmark.has_ranks else "without"
            raise BadInput(f"in this version of the file, it is declared {how} gpus=")
        values = benchmark.cell_values(cell, runner.machine["gpu"])
        if problem := unmet_requirement(benchmark.requires, values, runner.machine):
            raise Unsupported(problem)
        if failures := known_failures(benchmark.xfail, values):
            # Send these first, because the cell may crash.
            self._send({"event": "known_failures", "failures": failures})
        if not isinstance(benchmark, InterceptedBenchmark):
            device = runner.engine.device.torch_device
            set_up = partial(benchmark.set_up, cell.params, device, runner.rank)
            return runner.measure(position, set_up, repeatable=True)
        first = self._progress.halfway.get(position)
        if first and first.status == "ok" and "wall_time" not in first.metrics:
            return first  # The function timed itself, so there is no call for a second pass.

        def measure_case(case: Case) -> Result:
            return runner.measure(position, lambda: case, repeatable=False)

        seed_all(SEED)
        assert cell.mode
        # Autograd runs a backward pass on the stream of the forward pass, which the function makes.
        with runner.compiling(), runner.engine.device.use_stream_for(cell.mode):
            is_default_setting = (cell.mode, cell.cache) == ("eager", "cold")
            return benchmark.run(cell.params, measure_case, allow_own_time=is_default_setting)
