"""A job's suspects and their re-runs: which to run next, and what has been found."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlalchemy import Engine

from warpwatch_orchestrator.alerting.screening import Screening, Suspect
from warpwatch_orchestrator.detection import confirmation
from warpwatch_orchestrator.detection.alert import Control
from warpwatch_orchestrator.detection.confirmation import ENOUGH, Outcome, Rerun
from warpwatch_orchestrator.detection.watched import rank_of
from warpwatch_orchestrator.store.baselines import read_values
from warpwatch_orchestrator.store.judged_cells import reruns_of_job, shapes
from warpwatch_orchestrator.trials.control import Reading

_CONFIRMED_CONTROLS, _DOUBTED_CONTROLS = 8, 40


@dataclass(frozen=True)
class Wanted:
    """A cell's next re-run."""

    position: int
    worker: str | None
    """The one that measured it."""
    is_deciding: bool
    elsewhere: bool
    uncached: bool
    """Its compile time is in question, and was that of a first compile."""


class Inquiry:
    """It keeps nothing that is not in the store, so another process can take it up."""

    def __init__(self, database: Engine, screening: Screening) -> None:
        self._database, self.screening, self._last_read = database, screening, 0
        self.reruns: dict[Suspect, list[Rerun]] = {found: [] for found in screening.suspects}
        self._decided: dict[Suspect, Outcome] = {}
        self._by_cell: dict[int, list[Suspect]] = defaultdict(list)
        for suspect in _by_urgency(screening.suspects):
            self._by_cell[suspect.run.cell].append(suspect)
        with database.connect() as connection:
            self._shapes = shapes(connection, self._by_cell)
        self._moved: dict[tuple[str, int], set[tuple[str, ...]]] = {}
        """By metric and side, the shapes that have a confirmed change."""
        self.controls: dict[Suspect, Control] = {}
        self._readings: dict[Suspect, Reading | None] = {}

    def catch_up(self, has_another_card: Callable[[Suspect], bool] = lambda _: False) -> None:
        """Takes in the re-runs that have been stored since it last looked."""
        if not self._by_cell:
            return
        with self._database.connect() as connection:
            runs = reruns_of_job(connection, self.screening.job.id, self._last_read)
            found = read_values(connection, [run.result for run in runs])
        values = {(value.result, value.series, value.method): value.value for value in found}
        for run in runs:
            self._last_read = run.result
            for suspect in self._by_cell.get(run.cell, ()):
                if suspect in self._decided and not self._is_a_change(suspect):
                    continue
                asked = suspect.value
                self.reruns[suspect].append(
                    Rerun(
                        values.get((run.result, asked.series, asked.method)) if asked else None,
                        run.is_broken,
                        run.worker != suspect.run.worker,
                        confirmation.shifts(
                            run.findings.get("calibration", {}), suspect.calibration
                        ),
                    )
                )
                self._decide(suspect, has_another_card(suspect))
        self._moved = {}
        for suspect in filter(self._is_a_change, self._decided):
            self._moved.setdefault(_way(suspect), set()).add(self._shapes[suspect.run.cell])

    def wanted(self) -> list[Wanted]:
        """The most urgent first, except that those which have been begun go before the rest."""
        cells = (list(filter(self._is_open, found)) for found in self._by_cell.values())
        undecided = sorted(filter(None, cells), key=lambda found: not self.reruns[found[0]])
        return list(map(self._next_for, undecided))

    def for_controls(self) -> list[Suspect]:
        """Once the re-runs are over: a few that are confirmed, to learn why, and those in doubt."""
        worse = (
            s for s in _by_urgency(self.screening.suspects) if not s.charge or s.charge.side > 0
        )
        confirmed, doubted = [], []
        for suspect in (s for s in worse if not (s.value and s.value.metric == "compile_time")):
            if (outcome := self._by_reruns(suspect)) == "confirmed":
                confirmed.append(suspect)
            elif suspect.charge and outcome in ("slight", "fluke", "calibration"):
                leans = confirmation.leans_its_way(suspect.charge, self.reruns[suspect])
                doubted += [suspect] * leans
        leading = sorted(confirmed, key=lambda s: rank_of(s.value.metric) if s.value else (-1, ""))
        return [*leading[:_CONFIRMED_CONTROLS], *doubted[:_DOUBTED_CONTROLS]]

    def hear(self, suspect: Suspect, reading: Reading | None, control: Control | None) -> None:
        """What came of measuring it beside its last good run."""
        self._readings[suspect] = reading
        if control:
            self.controls[suspect] = control

    def rests_on_its_control(self, suspect: Suspect) -> bool:
        return self._readings.get(suspect) == "differs" and self._by_reruns(suspect) != "confirmed"

    def outcome(self, suspect: Suspect) -> Outcome:
        """For when there will be no more re-runs."""
        match self._readings.get(suspect):
            case "differs":
                return "confirmed"
            case "two levels":
                return "fluke"
        return self._by_reruns(suspect)

    def _by_reruns(self, suspect: Suspect) -> Outcome:
        if suspect not in self._decided:
            self._decide(suspect, has_another_card=False)
        outcome = self._decided.get(suspect, "unconfirmed")
        if suspect.charge and outcome in ("slight", "fluke"):
            has_a_twin = self._shapes[suspect.run.cell] in self._moved.get(_way(suspect), ())
            if has_a_twin and confirmation.follows_its_twin(suspect.charge, self.reruns[suspect]):
                return "confirmed"
        if suspect.charge and self._is_alone(suspect):
            values = [rerun.value for rerun in self.reruns[suspect] if rerun.value is not None]
            return "fluke" if confirmation.has_two_levels(suspect.charge, values) else outcome
        return outcome

    def _is_a_change(self, suspect: Suspect) -> bool:
        return suspect.charge is not None and self._decided.get(suspect) == "confirmed"

    def _is_alone(self, suspect: Suspect) -> bool:
        """Whether it is a confirmed change that no other shape shares."""
        return self._is_a_change(suspect) and len(self._moved.get(_way(suspect), ())) <= 1

    def _is_open(self, suspect: Suspect) -> bool:
        if suspect.charge and self._is_alone(suspect):
            return confirmation.may_be_a_second_level(suspect.charge, self.reruns[suspect])
        return suspect not in self._decided

    def _decide(self, suspect: Suspect, has_another_card: bool) -> None:
        if suspect.charge:
            outcome = confirmation.decide(suspect.charge, self.reruns[suspect])
        else:
            outcome = confirmation.decide_failure(self.reruns[suspect], has_another_card)
        if outcome:
            self._decided[suspect] = outcome
        else:
            self._decided.pop(suspect, None)

    def _next_for(self, suspects: Sequence[Suspect]) -> Wanted:
        first, done = suspects[0], len(self.reruns[suspects[0]])
        if first.charge is None:
            return Wanted(first.position, first.run.worker, False, done > 0, False)
        is_deciding = done == ENOUGH - 1
        return Wanted(
            first.position,
            first.run.worker,
            is_deciding,
            is_deciding and all(s.charge and s.charge.another_card_can_tell for s in suspects),
            any(
                s.value and (s.value.metric, s.value.method) == ("compile_time", "")
                for s in suspects
            ),
        )


def _way(suspect: Suspect) -> tuple[str, int]:
    assert suspect.value and suspect.charge
    return suspect.value.metric, suspect.charge.side


def _by_urgency(suspects: Sequence[Suspect]) -> list[Suspect]:
    """Worse before better, large before small, and each benchmark's first before any's second."""

    def benchmark(suspect: Suspect) -> tuple[bool, str]:
        is_better = bool(suspect.charge and suspect.charge.side < 0)
        return is_better, suspect.value.benchmark if suspect.value else ""

    seen: Counter[tuple[bool, str]] = Counter()
    turns = {}
    for suspect in sorted(suspects, key=lambda s: -s.charge.excess if s.charge else 0):
        turns[suspect] = benchmark(suspect)[0], seen[benchmark(suspect)]
        seen[benchmark(suspect)] += 1
    return sorted(turns, key=turns.__getitem__)
