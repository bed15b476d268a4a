"""A job while it is being dispatched: its claims, its batches, and the results on their way in."""

import time
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from warpwatch.records import Batch, Cell, Device, Json, Result, Variant
from warpwatch_orchestrator.dispatch.supplies import Supplies
from warpwatch_orchestrator.jobs.progress import Progress
from warpwatch_orchestrator.spec.schema import Spec
from warpwatch_orchestrator.store.ledger.queue import MOST_STRIKES, Claim, Delivery, JobLedger
from warpwatch_workers.fleet import Seat
from warpwatch_workers.sources.workspaces import Workspace, Workspaces

# Each batch costs a fork and a CUDA start, about a second.
_MOST_CELLS_AT_ONCE = 1000
# A transaction costs as much as a few results. What a crash loses of these is measured again.
_SECONDS_BETWEEN_STORES = 1.0
_KILLS_ITS_WORKER = Result("crashed", "its worker died each time it ran")

Claims = dict[int, Claim]


@dataclass(frozen=True)
class Round:
    """Of re-runs. The fields are as in `Batch`."""

    renewal: str | None = None
    uncached: frozenset[int] = frozenset()


def claim_size(waiting: int, workers: int) -> int:
    """Smaller towards the end, so that workers finish together."""
    return max(1, min(_MOST_CELLS_AT_ONCE, waiting if workers == 1 else waiting // (2 * workers)))


class ActiveJob:
    def __init__(
        self,
        ledger: JobLedger,
        spec: Spec,
        directory: str,
        supplies: Supplies,
        priority: int = 0,
        progress: Progress | None = None,
    ) -> None:
        self.ledger, self.id, self.supplies, self.priority = ledger, ledger.id, supplies, priority
        self._spec, self._directory, self.progress = spec, directory, progress or Progress()
        self.waiting = {model: ledger.waiting(model) for model in ledger.spans}
        self.sharers: set[str] = set()
        """The devices that have had a share of it, or have asked for one."""
        self.killed_a_worker: dict[int, Seat] = {}
        """For a cell that was running when a worker died, that worker's seat."""
        self.confirm_seconds, self.worker_timeout = spec.confirm_seconds, spec.worker_timeout
        self.round: Round | None = None
        """Once it is set, every result is a re-run."""
        self._killed_a_runner: set[int] = set()
        self._deliveries: list[Delivery] = []
        self._stored_at = 0.0

    def claim(self, device: Device, machine: Mapping[str, Json], workers: int) -> deque[Claims]:
        claims = self.ledger.claim(device, claim_size(self.waiting[device.model], workers))
        self.waiting[device.model] = (
            max(self.waiting[device.model] - len(claims), 0) if claims else 0
        )
        self.sharers.add(device.id)
        killers = [position for position, claim in claims.items() if claim.strikes >= MOST_STRIKES]
        self.deliver(dict.fromkeys(killers, _KILLS_ITS_WORKER), device, machine)
        return self.in_batches({p: claim for p, claim in claims.items() if p not in killers})

    def in_batches(self, claims: Claims) -> deque[Claims]:
        """One for each file and variant, and one for each cell that may have killed a worker."""
        alone: list[Claims] = []
        together: dict[tuple[str, str], Claims] = defaultdict(dict)
        for position, claim in claims.items():
            if claim.strikes:
                alone.append({position: claim})
            else:
                together[self._source_of(claim.cell), claim.cell.variant][position] = claim
        return deque([*alone, *together.values()])

    def batch(self, claims: Claims, workspaces: Workspaces) -> tuple[Batch, Workspace]:
        cells = {position: claim.cell for position, claim in claims.items()}
        first = next(iter(cells.values()))
        variant = self._variant_of(first)
        workspace = workspaces[variant.python]
        batch = Batch(
            workspace.path_of(self._source_of(first)),
            workspace.path_of(self._directory),
            replace(variant, python=workspace.python),
            cells,
            self._spec.timeout,
            self._spec.compile_seconds,
            renewal=self.round.renewal if self.round else None,
            uncached=sorted(self.round.uncached.intersection(cells)) if self.round else [],
        )
        return batch, workspace

    def without_first_casualties(
        self, results: dict[int, Result], casualties: Iterable[int]
    ) -> dict[int, Result]:
        """A cell whose runner died gets a second try, since anything may have killed it."""
        spared = set(casualties) - self._killed_a_runner
        self._killed_a_runner |= spared
        return {position: result for position, result in results.items() if position not in spared}

    def deliver(
        self, results: Mapping[int, Result], device: Device, machine: Mapping[str, Json]
    ) -> None:
        if results:
            self._deliveries.append(Delivery(results, device, machine))
            if self.round is None:
                self.progress.finished(results)

    def store(self, *, only_if_due: bool = False) -> None:
        """All that has been delivered, from however many workers, in one transaction."""
        is_early = time.monotonic() - self._stored_at < _SECONDS_BETWEEN_STORES
        if self._deliveries and not (only_if_due and is_early):
            deliveries, self._deliveries, self._stored_at = self._deliveries, [], time.monotonic()
            self.ledger.accept(deliveries, reruns=self.round is not None)

    def release(self, model: str, positions: Iterable[int]) -> None:
        self.ledger.release(positions)
        self.waiting[model] = self.ledger.waiting(model)

    def _source_of(self, cell: Cell) -> str:
        return self.ledger.benchmarks[cell.benchmark].source

    def _variant_of(self, cell: Cell) -> Variant:
        return self._spec.variants_for(self.ledger.benchmarks[cell.benchmark].variants)[
            cell.variant
        ]
