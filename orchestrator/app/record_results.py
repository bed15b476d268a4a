"""Records the results that workers report for a job.

Results are buffered, and stored about once a second. The output of a command is first read into
one result for each cell that the command reported.
"""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from warpwatch.model.batch import CODE_USED
from warpwatch.model.machine_code import MachineCode
from warpwatch.model.packed_result import AnyResult, unpack
from warpwatch.model.result import Result
from warpwatch.specs.commands import PREFIX
from warpwatch_orchestrator.analysis.trials.rounds import RoundResult, Rounds
from warpwatch_orchestrator.analysis.trials.shared_code import code_from_elsewhere
from warpwatch_orchestrator.app.imports.command_results import (
    as_error,
    read_command_outputs,
    reported_cells,
    rerun_result,
)
from warpwatch_orchestrator.model.backfill import WRONG_CODE
from warpwatch_orchestrator.model.claims import CellClaim, Delivery
from warpwatch_orchestrator.model.progress import Progress
from warpwatch_orchestrator.spec.run_config import Arm, CellConfig
from warpwatch_orchestrator.store.imports.known_cells import KnownCells
from warpwatch_orchestrator.store.jobs.queue import JobQueue
from warpwatch_orchestrator.store.jobs.round_results import read_rounds

from .background_stores import BackgroundStores

# Results are buffered to save transactions. If a crash loses the buffer, its cells run again.
_SECONDS_BETWEEN_STORES = 1.0


@dataclass
class ClaimedBatch:
    """Cells with the same source and variant, which one worker runs together."""

    claims: dict[int, CellClaim]
    """By position. A cell is removed when its result arrives."""
    config: CellConfig
    """The configuration of the first cell. Its source, variant and command apply to all."""
    arm: Arm | None = None
    """Set, with `round`, if the batch is part of an A/B round."""
    round: int = 0


class ResultRecorder:
    """Buffers one job's results, and stores them as first results, re-runs or round results."""

    def __init__(self, queue: JobQueue, progress: Progress) -> None:
        self._queue, self._progress = queue, progress
        self.is_rerunning = False
        """True once every cell has a result. All later results are re-runs."""
        self._source_of = {name: benchmark.source for name, benchmark in queue.benchmarks.items()}
        self._retried: dict[bool, set[int]] = {False: set(), True: set()}
        self._deliveries: list[Delivery] = []
        self._round_results: list[RoundResult] = []
        self._machine_code: dict[str, MachineCode] = {}
        self._stored_at = 0.0
        self._background = BackgroundStores(queue)

    @cached_property
    def rounds(self) -> Rounds:
        """The job's round results: those that were stored, and those that arrive from now on."""
        with self._queue.database.connect() as connection:
            return read_rounds(connection, self._queue.id)

    def take_retries(self, runner_died_on: Iterable[int], *, had_begun: bool) -> set[int]:
        """Returns the positions whose result is to be dropped, so that they run again.

        A cell whose runner died gets one more try, because something else may have killed it.
        A death before any cell `had_begun` is counted apart, so that it does not use up that try.
        """
        retries = set(runner_died_on) - self._retried[had_begun]
        self._retried[had_begun] |= retries
        return retries

    def add_reported(self, batch: ClaimedBatch, delivery: Delivery) -> Mapping[int, AnyResult]:
        """Buffers the results that a worker reported, and returns them by position.

        A worker reports one result for a command. In a re-run, that gives each cell its result.
        """
        if delivery.results and batch.config.command:
            delivery = self._read_command_output(batch, delivery)
        self.add(delivery, batch)
        return delivery.results

    def add(self, delivery: Delivery, batch: ClaimedBatch | None = None) -> None:
        """Buffers results as they are."""
        for result in delivery.results.values():
            self._machine_code |= result.machine_code
        if batch and batch.arm:
            for position, result in delivery.results.items():
                is_first = not self.rounds.results(batch.arm.name, position)
                kept = _trimmed(unpack(result), is_first=is_first)
                new = RoundResult(batch.round, batch.arm.name, position, delivery.device.id, kept)
                self._round_results.append(new)
                self.rounds.add(new)
        elif delivery.results:
            if self._queue.trial == "backfill":
                delivery = self._of_the_commit(delivery)
            self._deliveries.append(delivery)
            if not self.is_rerunning:
                self._progress.finished(delivery.results)

    def store(self, *, only_if_due: bool = False) -> None:
        """Stores the buffered results of all workers together.

        With `only_if_due`, the storing may continue in the background. Without it, all results
        so far are in the database when this returns.
        """
        if not only_if_due:
            self._background.wait()
        elif time.monotonic() - self._stored_at < _SECONDS_BETWEEN_STORES:
            return
        self._background.check()
        if self._machine_code:
            self._queue.accept_machine_code(self._machine_code)
            self._machine_code = {}
        if self._deliveries:
            deliveries, self._deliveries, self._stored_at = self._deliveries, [], time.monotonic()
            if only_if_due and not self.is_rerunning and self._background.suits(deliveries):
                self._background.start(deliveries)
            else:
                self._queue.accept(deliveries, reruns=self.is_rerunning)
        if self._round_results:
            new, self._round_results, self._stored_at = self._round_results, [], time.monotonic()
            self._queue.accept_round_results(new)

    def _of_the_commit(self, delivery: Delivery) -> Delivery:
        """Fails the job if a result ran other code than its commit's, so that it is not stored.

        Returns the delivery without the record of that code, which is not part of an environment.
        """
        results = {position: unpack(result) for position, result in delivery.results.items()}
        if reason := next(filter(None, map(code_from_elsewhere, results.values())), None):
            self._queue.finish("failed", f"{WRONG_CODE}: {reason}.")
        return replace(
            delivery,
            results={p: _without_code_used(result) for p, result in results.items()},
            command_cells=[(cell, _without_code_used(r)) for cell, r in delivery.command_cells],
        )

    def _read_command_output(self, batch: ClaimedBatch, delivery: Delivery) -> Delivery:
        config, (command_result,) = batch.config, map(unpack, delivery.results.values())
        assert config.command is not None
        name = config.source.removeprefix(PREFIX)
        known_cells = KnownCells.of_job(self._queue.database, self._queue.id)
        command_result, outputs = read_command_outputs(
            name, config.command, command_result, known_cells, delivery.device.model
        )
        if self.is_rerunning:
            results = {
                p: rerun_result(claim.cell, command_result, outputs)
                for p, claim in batch.claims.items()
            }
            return replace(delivery, results=results)
        for benchmark in dict.fromkeys(benchmark for benchmark, _ in outputs):
            if (other := self._source_of.setdefault(benchmark, config.source)) != config.source:
                reason = f'"{benchmark}" also comes from {other}. Give the command a `prefix`.'
                command_result, outputs = as_error(command_result, reason), {}
        results = dict.fromkeys(delivery.results, command_result)
        return replace(
            delivery, results=results, command_cells=reported_cells(outputs, config.cell.variant)
        )


def _without_code_used(result: Result) -> Result:
    facts = {name: fact for name, fact in result.environment.items() if name != CODE_USED}
    return replace(result, environment=facts)


def _trimmed(result: Result, *, is_first: bool) -> Result:
    """Drops the large parts. After an arm's first round, also drops the fields that only repeat."""
    result = replace(result, samples={}, machine_code={})
    if is_first:
        return result
    return replace(result, log="", environment={}, kernels=[], triton_kernels=[])
