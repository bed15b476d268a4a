"""Runs one pass over one cell in a child process, and reports it to the parent.

It sends these events to `batches.py`: `imported` and `environment` once, and then `begin`,
`known_failures`, `compiling`, `recording_code`, `measuring` and `result` for each pass over a cell.
"""

import os
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial

from warpwatch.authoring.case import Case
from warpwatch.authoring.source_locations import Location
from warpwatch.checks.replay import WrongReplay
from warpwatch.devices import cuda_driver
from warpwatch.devices.cpu import CpuDevice
from warpwatch.devices.cuda import CudaDevice, has_gpu
from warpwatch.engine.memory_placement import ReservedMemory
from warpwatch.engine.passes import Engine, MeasureRequest
from warpwatch.engine.result_fields import with_warnings
from warpwatch.environment.flags import read_flags, write_flags
from warpwatch.environment.interconnect import interconnect_facts
from warpwatch.environment.machine import current_machine
from warpwatch.environment.unusable_gpu import why_gpu_is_unusable
from warpwatch.environment.variables import NCCL_VARIABLES, recorded_variables
from warpwatch.model.batch import Batch
from warpwatch.model.cell import COMPILED_MODES
from warpwatch.model.errors import BadInput, Unsupported
from warpwatch.model.json_values import Json
from warpwatch.model.result import FAILURES, Result
from warpwatch.observers.builds import BuildInspector
from warpwatch.ranks.merged_result import own_part
from warpwatch.ranks.placement import Placement
from warpwatch.ranks.process_group import take_devices

from .batch_progress import BatchProgress, cell_name
from .child_process import SendMessage
from .code_traces import CellTrace
from .failures import NO_CODE, diagnose, leaves_capture_open
from .process_state import isolate_compile_caches
from .python_warnings import collect_warnings


class _NoCodeForGpu(Unsupported):
    """This build of torch has no code that runs on the GPU, so no cell can run."""

    def __init__(self, warnings: list[str]) -> None:
        super().__init__(NO_CODE)
        self.warnings = warnings


def start_up_failure(error: BaseException, directory: str) -> Result:
    """Returns the result for the cells of a child that cannot load its file or use its device."""
    result = diagnose(error, directory, on_gpu=True, context_error=None)
    if isinstance(error, _NoCodeForGpu):
        return replace(result, warnings=error.warnings, compatibility="none")
    traceback.print_exception(error)
    return result


class CellRunner:
    """Create it before the benchmark file is imported, and call `start_device` afterwards.

    In that order, the environment variables that the file sets still take effect. With a
    `placement`, this process is one rank of the cells.
    """

    def __init__(
        self,
        batch: Batch,
        progress: BatchProgress,
        send: SendMessage,
        placement: Placement | None = None,
    ) -> None:
        self._batch, self._progress, self._send = batch, progress, send
        self._placement, self.rank = placement, placement.rank if placement else 0
        if placement:
            take_devices(placement)
        first_position = progress.unfinished[0]
        self._is_for_one_cell = batch.cells[first_position].mode in COMPILED_MODES
        if self._is_for_one_cell:
            isolate_compile_caches(batch, first_position, self.rank)
        if batch.extensions:
            os.environ["TORCH_EXTENSIONS_DIR"] = batch.extensions
        self._trace = CellTrace(batch) if batch.traces_code else None
        self._is_first_cell = True
        write_flags(batch.variant.flags)

    def start_device(self) -> None:
        self._send({"event": "imported"})
        write_flags(self._batch.variant.flags)  # The variant overrides what the file set.
        if reason := why_gpu_is_unusable():  # A variant may use another torch than its worker.
            raise BadInput(reason)
        self.on_gpu, self.machine = has_gpu(), current_machine()
        if self._placement:
            self.machine |= interconnect_facts(self._placement.gpus if self.on_gpu else 0)
        self._builds = BuildInspector(self.machine) if self.on_gpu else None
        self._send({"event": "environment", "environment": self._environment()})
        if self._builds is None:
            self.engine = Engine(CpuDevice())
        elif self._builds.torch_runs:
            gpu = CudaDevice()
            self.engine = Engine(gpu, ReservedMemory(gpu), self._builds, self._batch.ceilings)
        else:
            raise _NoCodeForGpu(self._builds.unusable_warnings())

    def measure(self, position: int, set_up: Callable[[], Case], *, repeatable: bool) -> Result:
        """Runs the pass that the cell is due for. `repeatable` is as in `MeasureRequest`."""
        cell, first = self._batch.cells[position], self._progress.halfway.get(position)
        assert cell.mode and cell.cache
        pins = self._progress.pins.get(cell_name(cell), [])
        recording_code = partial(self._stage, "recording_code")
        request = MeasureRequest(
            set_up, repeatable, cell.mode, cell.cache, pins, self.compiling, recording_code
        )
        if not repeatable:  # The caller has done the set-up, perhaps on another stream.
            self.engine.device.synchronize()
        if first:
            return self.engine.second_pass(request, own_part(first, self.rank))
        return self.engine.first_pass(request)

    def attempt(
        self,
        position: int,
        work: Callable[[], Result],
        clean_up: Callable[[], bool],
        declared_at: Location | None,
    ) -> tuple[Result, bool]:
        """Runs `work` as one pass over a cell. Also returns True if this process can run another.

        `clean_up` prepares the process for the next cell, and returns False if it cannot.
        """
        first = self._progress.halfway.get(position)
        is_first, can_continue = first is None, True
        needs_second_pass = is_first and self.on_gpu
        self._send({"event": "begin", "position": position})
        try:
            with collect_warnings() as warnings:
                result = work()
        except BaseException as error:
            capture_is_open = leaves_capture_open(error)
            context_error = None if capture_is_open else self.context_error()
            result = self._failure(error, context_error, declared_at)
            can_continue = not (capture_is_open or context_error)
            needs_second_pass = needs_second_pass and _is_worth_tracing(result, error)
            if result.status == "out_of_memory" and self.on_gpu and not self._is_first_cell:
                return (
                    result,
                    False,
                )  # An earlier cell may hold the memory. A new child tries again.
        self._is_first_cell = False
        repeats = result is first  # A second pass has found no better cause for a failure.
        result = with_warnings(result, *warnings) if is_first else result
        result = replace(result, environment=self._environment())
        # A compiled cell has this process to itself, so its changes affect no other cell.
        can_continue = can_continue and (clean_up() or self._is_for_one_cell)
        final = not needs_second_pass
        self._progress.record(position, self._batch.cells[position], result, final=final)
        message = {"event": "result", "position": position, "result": result, "final": final}
        self._send(message | {"repeats": repeats})
        return result, can_continue

    def compiling(self) -> AbstractContextManager[None]:
        """Tells the parent to apply `compile_timeout` instead of `timeout` during the block."""
        return self._stage("compiling")

    @contextmanager
    def _stage(self, event: str) -> Iterator[None]:
        self._send({"event": event})
        yield
        self._send({"event": "measuring"})

    def context_error(self) -> str | None:
        """Returns the CUDA context's error if a cell has broken the context, or else None."""
        try:
            self.engine.device.synchronize()
        except (cuda_driver.DriverError, MemoryError) as error:
            return str(error)
        return None

    def _failure(
        self, error: BaseException, context_error: str | None, declared_at: Location | None
    ) -> Result:
        result = diagnose(
            error,
            self._batch.directory,
            on_gpu=self.on_gpu,
            context_error=context_error,
            declared_at=declared_at,
        )
        if result.status in FAILURES:
            traceback.print_exc()
        if self._builds and (result.status in FAILURES or result.compatibility == "none"):
            return with_warnings(result, *self._builds.unusable_warnings())
        return result

    def _environment(self) -> dict[str, Json]:
        names = [*self._batch.variant.env, *(NCCL_VARIABLES if self._placement else ())]
        return {
            **self.machine,
            "flags": read_flags(),
            "variables": recorded_variables(os.environ, names),
            "extensions": self._builds.extensions() if self._builds else {},
            **(self._trace.facts() if self._trace else {}),
        }


def _is_worth_tracing(result: Result, error: BaseException) -> bool:
    """True if a second pass should trace the capture to find the cause of the failure.

    A host copy needs no trace, because torch's own message identifies it.
    """
    failure = result.capture_failure
    return isinstance(error, WrongReplay) or bool(failure and failure.kind != "host_copy")
