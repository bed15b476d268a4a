"""The search of a bisection: which candidates are good or bad, and what to measure next.

A candidate is a commit or a package version. The search keeps no state of its own: it is computed
again from all the rounds so far.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from warpwatch.model.api.alert import ProbeStatus

from .cell_selection import FailingCell, NoCellsYet, SlowerCells, kind_of_failure, select_cells
from .paired import MIN_ROUNDS, Paired, paired
from .rounds import Rounds

# The accepted probability of calling one candidate good or bad wrongly.
_RISK = 0.002
_MIN_CANDIDATE_ROUNDS, _MAX_CANDIDATE_ROUNDS = 3, 16
# One round is enough for a change of `gpu_time` of this size. If an outlier misleads the search,
# the rounds of the proof correct that candidate's status.
_PLAIN_CHANGE = math.log(1.5)
# The rounds in which the last good and the first bad candidate are compared directly.
_MAX_PROOF_ROUNDS = 24
_TRIES_BEFORE_SKIP = 2
# This many skipped candidates suggest a broken stretch, so the next one is chosen far from them.
_SKIPS_IN_A_STRETCH = 3
_MAX_SKIPS = 30
# A candidate is a culprit only if its step is at least this fraction of the whole change.
_MIN_CULPRIT_FRACTION = 0.3
# A candidate is near an end if it is within this fraction of the whole change from that end.
_NEAR_AN_END = 0.25


@dataclass(frozen=True)
class SearchMove:
    """The next round: the indices of the candidates to measure, and the positions of the cells."""

    candidates: list[int]
    positions: list[int]


class Search:
    """The state of a search. Candidates are indexed from the good end, which is 0."""

    def __init__(
        self,
        names: Sequence[str],
        benchmarks: Mapping[int, str],
        metric: str | None,
        rounds: Rounds,
    ) -> None:
        """`names` has each candidate's arm. See `select_cells` for `benchmarks` and `metric`."""
        self._names, self._rounds, last = names, rounds, len(names) - 1
        self._ends = rounds.among({names[0], names[last]})
        self.cells = select_cells(self._ends, names[0], names[last], benchmarks, metric)
        self.statuses: dict[int, ProbeStatus | None] = {0: "good", last: "bad"}
        """For each candidate that has been measured. None while it needs more rounds."""
        if not isinstance(self.cells, NoCellsYet):
            measured = (index for index in range(1, last) if rounds.count(names[index]))
            self.statuses |= {index: self._status(index) for index in measured}
        self.bad = min(i for i, status in self.statuses.items() if status == "bad")
        """The first bad candidate."""
        self.good = max(i for i, s in self.statuses.items() if s == "good" and i < self.bad)
        """The last good candidate before `bad`."""

    def next_move(self) -> SearchMove | None:
        """Returns None when the search is over."""
        positions = self.cells.positions
        if isinstance(self.cells, NoCellsYet):
            return SearchMove([0, self.bad], positions) if positions else None
        # A time is always measured against the good end. A failure needs no reference.
        reference = [0] if isinstance(self.cells, SlowerCells) else []
        if (candidate := self._next_candidate()) is not None:
            return SearchMove([*reference, candidate], positions)
        if reference and self._needs_proof():
            return SearchMove(sorted({0, self.good, self.bad}), positions)
        return None

    def fraction(self, a: int, b: int) -> Paired | None:
        """Estimates the step from candidate `a` to `b`, as a fraction of the whole change."""
        cells, names = self.cells, self._names
        if not isinstance(cells, SlowerCells):
            return None
        of_ends = cells.fractions(self._ends, names[0], names[-1])
        steps = cells.fractions(self._rounds, names[a], names[b])
        if not steps:
            return None
        # The noise between the two ends is the prior. A tiny weight avoids dividing by zero.
        noise = paired(of_ends, noise=0, weight=1e-9).noise
        return paired(steps, noise, weight=len(of_ends) - 1)

    @property
    def has_a_step(self) -> bool:
        """True if enough of the change lies between `good` and `bad`. False if it is gradual."""
        if (estimate := self.fraction(self.good, self.bad)) is None:
            return isinstance(self.cells, FailingCell)
        return estimate.step > max(_MIN_CULPRIT_FRACTION, estimate.margin(_RISK))

    def gradual_range(self) -> tuple[int, int]:
        """Returns the last candidate with little of a gradual change, and the first with most."""
        shown = {i: estimate.step for i in self.statuses if i and (estimate := self.fraction(0, i))}
        before = (i for i, part in shown.items() if i <= self.good and part < _NEAR_AN_END)
        after = (i for i, part in shown.items() if i >= self.bad and part > 1 - _NEAR_AN_END)
        return max(before, default=0), min(after, default=len(self._names) - 1)

    def _next_candidate(self) -> int | None:
        inside = range(self.good + 1, self.bad)
        for index, status in self.statuses.items():
            if status is None and index in inside:
                return index
        skipped = [index for index in inside if index in self.statuses]
        untried = [index for index in inside if index not in self.statuses]
        if not untried or len(skipped) >= _MAX_SKIPS:
            return None
        if len(skipped) < _SKIPS_IN_A_STRETCH:
            return untried[len(untried) // 2]
        start, end = max(pairwise([self.good, *skipped, self.bad]), key=lambda gap: gap[1] - gap[0])
        return (start + end) // 2

    def _needs_proof(self) -> bool:
        """True if `good` and `bad` need another round against each other, to prove the step."""
        if self._rounds.count(self._names[self.good], self._names[self.bad]) >= _MAX_PROOF_ROUNDS:
            return False
        estimate = self.fraction(self.good, self.bad)
        if estimate is None or estimate.rounds < MIN_ROUNDS:
            return True
        return (
            not self.has_a_step and estimate.step + estimate.margin(_RISK) > _MIN_CULPRIT_FRACTION
        )

    def _status(self, candidate: int) -> ProbeStatus | None:
        """A candidate is bad if it shows more than half of the change."""
        if isinstance(self.cells, FailingCell):
            return self._status_by_failure(candidate, self.cells)
        name, estimate = self._names[candidate], self.fraction(0, candidate)
        tries = self._rounds.count(name)
        if estimate is None:
            has_run = any(
                r.is_ok for p in self.cells.positions for r in self._rounds.results(name, p)
            )
            return "skipped" if tries >= (MIN_ROUNDS if has_run else _TRIES_BEFORE_SKIP) else None
        has_enough = estimate.rounds >= _MIN_CANDIDATE_ROUNDS or self._is_plain_change()
        is_clear = has_enough and abs(estimate.step - 0.5) > estimate.margin(_RISK)
        if is_clear or tries >= _MAX_CANDIDATE_ROUNDS:
            return "bad" if estimate.step > 0.5 else "good"
        return None

    def _is_plain_change(self) -> bool:
        cells = self.cells
        assert isinstance(cells, SlowerCells)
        return cells.metric == "gpu_time" and min(cells.steps.values()) > _PLAIN_CHANGE

    def _status_by_failure(self, candidate: int, failing: FailingCell) -> ProbeStatus | None:
        """A candidate is bad if it fails like the bad end. A rare failure needs more passes."""
        results = self._rounds.results(self._names[candidate], failing.positions[0])
        if any(kind_of_failure(result) == failing.kind for result in results):
            return "bad"
        if not (passes := sum(result.is_ok for result in results)):
            return "skipped" if len(results) >= _TRIES_BEFORE_SKIP else None
        # A bad candidate would pass this many times in a row with a probability of `_RISK`.
        needed = math.log(_RISK) / math.log1p(-failing.rate) if failing.rate < 1 else 0
        return (
            "good"
            if passes >= max(needed, _MIN_CANDIDATE_ROUNDS) or len(results) >= _MAX_CANDIDATE_ROUNDS
            else None
        )
