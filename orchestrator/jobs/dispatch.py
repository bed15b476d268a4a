"""Feeding a job's cells to the workers, and storing each result as it comes back."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from warpwatch.errors import NoVerdict
from warpwatch.records import Batch, Cell, Result, Variant
from warpwatch_orchestrator.jobs.progress import Progress
from warpwatch_orchestrator.spec.schema import Spec
from warpwatch_orchestrator.store.ledger import JobLedger
from warpwatch_workers.fleet import Member, next_reports
from warpwatch_workers.worker import Report

# Each batch costs a fork and a CUDA start, about a second.
_MOST_CELLS_AT_ONCE = 1000
_DEATHS_FOR_ONE_CELL = 2


@dataclass
class _Desk:
    """The cells that one worker has claimed."""

    member: Member
    queue: deque[Batch] = field(default_factory=deque)
    running: Batch | None = None


def claim_size(waiting: int, workers: int) -> int:
    """Smaller towards the end, so that workers finish together."""
    return max(1, min(_MOST_CELLS_AT_ONCE, waiting if workers == 1 else waiting // (2 * workers)))


class Dispatcher:
    def __init__(
        self,
        ledger: JobLedger,
        spec: Spec,
        directory: str,
        members: Sequence[Member],
        progress: Progress,
        interrupted: Callable[[], bool],
    ) -> None:
        self._ledger, self._spec, self._directory = ledger, spec, directory
        self._desks = {member: _Desk(member) for member in members}
        self._progress, self._interrupted = progress, interrupted
        self._deaths: Counter[int] = Counter()

    def run(self) -> None:
        """Returns when every cell has a result, or on an interrupt, with what was measured."""
        while not self._interrupted() and self._assign():
            for member, report in next_reports(list(self._desks)):
                if report is None:
                    self._recover(self._desks[member])
                else:
                    self._take(self._desks[member], report)
        if self._interrupted():
            self._progress.say("stopping")
            for member in self._desks:
                member.begin_closing()
            for desk in self._desks.values():
                for last in desk.member.close():
                    self._store(desk, last.results)

    def _assign(self) -> bool:
        """Gives work to each idle worker, and says whether any is busy."""
        for desk in self._desks.values():
            if desk.running is None:
                desk.queue = desk.queue or self._claim(desk.member)
                if desk.queue:
                    desk.running = desk.queue.popleft()
                    desk.member.start(desk.running)
        return any(desk.running for desk in self._desks.values())

    def _claim(self, member: Member) -> deque[Batch]:
        spec, model = self._spec, member.device.model
        peers = sum(other.device.model == model for other in self._desks)
        claimed = self._ledger.claim(member.device, claim_size(self._ledger.waiting(model), peers))
        groups: dict[tuple[str, str], dict[int, Cell]] = defaultdict(dict)
        for position, cell in claimed.items():
            groups[self._ledger.benchmarks[cell.benchmark].source, cell.variant][position] = cell
        return deque(
            Batch(
                source,
                self._directory,
                self._variant(next(iter(cells.values()))),
                cells,
                spec.timeout,
                spec.compile_seconds,
            )
            for (source, _), cells in groups.items()
        )

    def _variant(self, cell: Cell) -> Variant:
        if self._spec.variants:
            return self._spec.variants[cell.variant].record()
        return self._ledger.benchmarks[cell.benchmark].variants.get(cell.variant, Variant())

    def _take(self, desk: _Desk, report: Report) -> None:
        assert desk.running is not None
        if not report.done:
            desk.member.poll()
        if report.waiting_for_device:
            self._progress.say(f"waiting for another job to finish with {desk.member.device.model}")
        elif report.current in desk.running.cells:
            self._progress.working_on(desk.running.cells[report.current])
        self._progress.halfway(report.halfway)
        self._store(desk, report.results)
        if report.done:
            if desk.running.cells:
                desk.queue.appendleft(desk.running)
            desk.running = None

    def _store(self, desk: _Desk, results: dict[int, Result]) -> None:
        if results and desk.running:
            self._ledger.accept(results, desk.member.device, desk.member.environment)
            left = {p: cell for p, cell in desk.running.cells.items() if p not in results}
            desk.running = replace(desk.running, cells=left)
            self._progress.finished(results)

    def _recover(self, desk: _Desk) -> None:
        """A dead actor cannot say which cell it was on, so halving the batch finds it."""
        if self._interrupted():
            return
        assert desk.running is not None
        cells = list(desk.running.cells.items())
        self._ledger.count_lost_attempt([position for position, _ in cells])
        if len(cells) == 1:
            self._deaths[position := cells[0][0]] += 1
            if self._deaths[position] >= _DEATHS_FOR_ONE_CELL:
                self._store(desk, {position: Result("crashed", "its worker died each time it ran")})
                cells = []
        halves = (cells[len(cells) // 2 :], cells[: len(cells) // 2])
        desk.queue.extendleft(replace(desk.running, cells=dict(half)) for half in halves if half)
        desk.running = None
        try:
            desk.member.replace(self._interrupted)
        except KeyboardInterrupt:
            return
        except NoVerdict:
            self._ledger.release([position for batch in desk.queue for position in batch.cells])
            del self._desks[desk.member]
            if not any(other.device.model == desk.member.device.model for other in self._desks):
                raise
