"""Inside a child: the first pass over some cells, then the second pass over the same ones."""

import os
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from warpwatch.engine import driver
from warpwatch.engine.card import Card, has_gpu
from warpwatch.engine.graphs import CaptureFailed
from warpwatch.engine.passes import Engine, Subject
from warpwatch.engine.placement import Placement
from warpwatch.engine.processor import Processor
from warpwatch.environment.flags import read_flags, write_flags
from warpwatch.environment.machine import gpu_facts, host_facts
from warpwatch.environment.variables import recorded_variables
from warpwatch.errors import BadInput
from warpwatch.records import FAILURES, Batch, Cell, Json, Result, TritonConfig, canonical
from warpwatch.runner.child import Tell
from warpwatch.runner.failures import diagnose
from warpwatch.runner.hygiene import Baseline
from warpwatch.runner.loading import load

# First passes go on for this long before their second passes begin. Longer saves forks; shorter
# stores results sooner. A file that is slow to import gets longer, in proportion.
_FIRST_PASSES_SECONDS = 5.0
_TIMES_START_UP = 4


@dataclass
class Progress:
    """What is left of a batch. The runner keeps it, and each child starts from a copy."""

    waiting: list[int]
    halfway: dict[int, Result] = field(default_factory=dict)
    pins: dict[str, list[TritonConfig]] = field(default_factory=dict)
    """Autotuners' choices, which a shape's modes and cache states share."""

    def note(self, position: int, cell: Cell, result: Result, *, final: bool) -> None:
        if position in self.waiting:
            self.waiting.remove(position)
        self.halfway.pop(position, None)
        if not final:
            self.halfway[position] = result
        if result.triton_configs:
            self.pins.setdefault(shape_of(cell), result.triton_configs)


def shape_of(cell: Cell) -> str:
    return canonical([cell.benchmark, cell.params])


def measure(batch: Batch, progress: Progress, tell: Tell) -> None:
    started = time.monotonic()
    try:
        session = _Session(batch, progress, tell)
    except Exception as error:
        traceback.print_exc()
        result = diagnose(error, batch.directory, on_gpu=True, context_error=None)
        tell({"event": "cannot_start", "result": result})
        return
    session.run(max(_FIRST_PASSES_SECONDS, _TIMES_START_UP * (time.monotonic() - started)))


class _Session:
    def __init__(self, batch: Batch, progress: Progress, tell: Tell) -> None:
        self._batch, self._progress, self._tell = batch, progress, tell
        write_flags(batch.variant.flags)
        # Before CUDA starts, so that variables which the file sets are in time for it.
        self._benchmarks = {found.name: found for found in load(batch.source, batch.directory)}
        write_flags(batch.variant.flags)  # The variant overrides what the file set on import.
        self._on_gpu = has_gpu()
        card = Card() if self._on_gpu else None
        self._engine = Engine(card, Placement(card)) if card else Engine(Processor())
        gpu = card.device.index if card else None
        self._machine = {**gpu_facts(gpu), **host_facts()}
        tell({"event": "environment", "environment": self._environment()})
        self._baseline = Baseline()
        self._is_fresh = True

    def run(self, first_passes_seconds: float) -> None:
        progress, engine = self._progress, self._engine
        turn = time.monotonic() + first_passes_seconds
        while progress.waiting and not (progress.halfway and time.monotonic() > turn):
            if not self._attempt(progress.waiting[0], engine.first_pass, final=not self._on_gpu):
                return
        if progress.halfway:
            engine.attach()
        for position, first in list(progress.halfway.items()):
            if not self._attempt(position, partial(engine.second_pass, first=first), final=True):
                return

    def _attempt(self, position: int, run: Callable[[Subject], Result], *, final: bool) -> bool:
        """Reports one pass over one cell, and says whether this process is fit for another."""
        cell, fit = self._batch.cells[position], True
        self._tell({"event": "begin", "position": position})
        try:
            result = run(self._subject(cell))
        except BaseException as error:
            spoiled = isinstance(error, CaptureFailed) and error.spoils_process
            broken = None if spoiled else self._context_error()
            result = diagnose(
                error, self._batch.directory, on_gpu=self._on_gpu, context_error=broken
            )
            final, fit = True, not (spoiled or broken)
            if result.status in FAILURES:
                traceback.print_exc()
            if result.status == "out_of_memory" and self._on_gpu and not self._is_fresh:
                return False  # An earlier cell may be holding the memory. A new child tries again.
        self._is_fresh = False
        result = replace(result, environment=self._environment())
        fit = fit and self._baseline.restore()
        self._progress.note(position, cell, result, final=final)
        self._tell({"event": "result", "position": position, "result": result, "final": final})
        return fit

    def _subject(self, cell: Cell) -> Subject:
        if cell.benchmark not in self._benchmarks:
            raise BadInput(f'under this variant, the file declares no benchmark "{cell.benchmark}"')
        set_up = partial(
            self._benchmarks[cell.benchmark].set_up, cell.params, self._engine.device.device
        )
        pins = self._progress.pins.get(shape_of(cell), [])
        return Subject(set_up, True, cell.mode, cell.cache, pins, self._compiling)

    @contextmanager
    def _compiling(self) -> Iterator[None]:
        self._tell({"event": "compiling"})
        yield
        self._tell({"event": "measuring"})

    def _environment(self) -> dict[str, Json]:
        variables = recorded_variables(os.environ, self._batch.variant.env)
        return {**self._machine, "flags": read_flags(), "variables": variables}

    def _context_error(self) -> str | None:
        try:
            self._engine.device.synchronize()
        except (driver.DriverError, MemoryError) as error:
            return str(error)
        return None
