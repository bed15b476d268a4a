"""The end of a job: screening it, re-running its suspects within a budget, and the verdict.

Re-runs are handed straight to workers, and not queued in the store: what is still wanted follows
from the re-runs that are stored, so a new dispatcher carries on where the last one stopped.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from sqlalchemy import Engine

from warpwatch.records import COMPILED
from warpwatch.units import show_count
from warpwatch_orchestrator.alerting.concluding import conclude
from warpwatch_orchestrator.alerting.inquiry import Inquiry, Wanted
from warpwatch_orchestrator.alerting.screening import Suspect, screen
from warpwatch_orchestrator.detection.confirmation import MOST
from warpwatch_orchestrator.dispatch.active_job import ActiveJob, Claims, Round
from warpwatch_orchestrator.dispatch.desk import Desk
from warpwatch_orchestrator.notify.targets import Target
from warpwatch_orchestrator.store.ledger import planning, verdicts

# How much one worker is given at a time. A short budget must settle some suspects, and not just
# begin on all. A compiled cell has a process to itself.
_WAVE, _WEIGHT_OF_A_COMPILED = 200, 50
# A cell that kills its worker gives no re-run, and must not be tried until the budget ends.
_MOST_TRIES = MOST + 2
_SLICE_SECONDS = 0.5


class Confirming:
    def __init__(
        self,
        database: Engine,
        job: ActiveJob,
        usable: Callable[[], list[Desk]],
        are_starting: Callable[[], bool],
        targets: Sequence[Target],
    ) -> None:
        self._database, self._job, self._usable, self._targets = database, job, usable, targets
        self._are_starting, self._seconds_left = are_starting, job.confirm_seconds
        self._tries: Counter[int] = Counter()
        self._handed: list[Desk] = []
        self._steps = self._run()

    def advance(self) -> bool:
        """Goes on until it has to wait, or for a moment. Says whether the job has been judged."""
        until = time.monotonic() + _SLICE_SECONDS
        return not any(must_wait or time.monotonic() > until for must_wait in self._steps)

    def _run(self) -> Iterator[bool | None]:
        database, job = self._database, self._job
        with database.connect() as connection:
            if not verdicts.is_unjudged(connection, job.id):
                return
        inquiry = Inquiry(database, (yield from screen(database, job.id)))
        yield from self._wait_for_workers(inquiry.wanted())
        inquiry.catch_up(self._has_another_card)
        while self._seconds_left > 0 and self._hand_out(inquiry.wanted()):
            yield from self._see_out()
            job.store()
            inquiry.catch_up(self._has_another_card)
        conclude(database, inquiry, self._targets)

    def _wait_for_workers(self, wanted: Sequence[Wanted]) -> Iterator[bool]:
        """A new dispatcher takes up its jobs before any of its workers has started."""
        job, a_cell_of = self._job, {cell.worker: cell.position for cell in wanted}

        def is_lacking() -> bool:
            absent = a_cell_of.keys() - {desk.name for desk in self._usable()}
            return any(self._are_starting() or not self._peers(a_cell_of[w]) for w in absent)

        until = time.monotonic() + min(job.confirm_seconds, job.worker_timeout)
        if job.confirm_seconds and is_lacking():
            self._say("waiting for a worker, to re-run suspect cells")
            while time.monotonic() < until and is_lacking():
                yield True

    def _hand_out(self, wanted: Sequence[Wanted]) -> bool:
        job, load = self._job, Counter[Desk]()
        able = [w for w in wanted if self._tries[w.position] < _MOST_TRIES and self._desk_for(w)]
        first = able[: _WAVE * len(self._usable())]
        claims = job.ledger.claims_for([w.position for w in first])
        shares: dict[Desk, Claims] = defaultdict(dict)
        wave = []
        for cell in first:
            if (desk := self._desk_for(cell)) and load[desk] < _WAVE:
                claim = shares[desk][cell.position] = claims[cell.position]
                load[desk] += _WEIGHT_OF_A_COMPILED if claim.cell.mode in COMPILED else 1
                wave.append(cell)
        if not wave:
            return False
        self._tries.update(cell.position for cell in wave)
        # Forks share their runner's layout in memory, and with it a part of their noise.
        renewal = f"{job.id}.{self._tries.total()}" if any(w.is_deciding for w in wave) else None
        job.round = Round(renewal, frozenset(w.position for w in wave if w.uncached))
        for desk, share in shares.items():
            desk.queues[job] = job.in_batches(dict(sorted(share.items())))
        self._handed = list(shares)
        self._say(f"re-running {show_count(len(able), 'suspect cell')}")
        return True

    def _say(self, text: str) -> None:
        self._job.progress.say(text)
        planning.note(self._database, self._job.id, text)

    def _see_out(self) -> Iterator[bool]:
        """Time in which a more urgent job has the workers is not taken from the budget."""
        job = self._job
        while busy := [desk for desk in self._handed if desk.holds(job)]:
            began = time.monotonic()
            yield True
            if any(desk.work and desk.work.job is job for desk in busy):
                self._seconds_left -= time.monotonic() - began
            for desk in busy:
                if self._seconds_left <= 0 or desk.seat.node in job.supplies.failures:
                    desk.queues.pop(job, None)
                    if desk.work and desk.work.job is job:
                        desk.work.wind_down = True

    def _desk_for(self, wanted: Wanted) -> Desk | None:
        desks = self._peers(wanted.position)
        fitting = (desk for desk in desks if (desk.name != wanted.worker) == wanted.elsewhere)
        return next(fitting, desks[0] if desks else None)

    def _has_another_card(self, suspect: Suspect) -> bool:
        return any(desk.name != suspect.run.worker for desk in self._peers(suspect.position))

    def _peers(self, position: int) -> list[Desk]:
        """The workers that could run that cell. Those that have the job's code come first."""
        job, spans = self._job, self._job.ledger.spans
        desks = (
            desk
            for desk in self._usable()
            if position in range(*spans.get(desk.model, (0, 0)))
            and not (desk.failed_starts or desk.seat.node in job.supplies.failures)
        )
        return sorted(desks, key=lambda desk: desk.name not in job.sharers)
