"""Finds one step between two commits of a backfill, with as few runs as the noise allows.

1. Screening measures the suspects at both ends, until one has clearly moved or all are ruled out.
2. Narrowing halves the range, and measures only that one cell, the guide.
3. The proof measures the two commits that are left against each other, in new rounds. It includes
   the other suspects, to see which of them moved at the same commit.

Each stage has its own arm names, and decides only from their rounds. So a new dispatcher that
starts the search again reaches the same point without measuring. Sizes are log changes.
"""

import math
from collections.abc import Collection, Generator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from statistics import median
from typing import Literal, TypeVar

from warpwatch_orchestrator.analysis.trials.paired import Paired, paired_with_rule, risk_among
from warpwatch_orchestrator.analysis.trials.rounds import Rounds
from warpwatch_orchestrator.analysis.trials.shared_code import code_from_elsewhere
from warpwatch_orchestrator.model.backfill import CellMetric, Outcome, Reading, SuspectedStep
from warpwatch_orchestrator.model.metric_rules import rank_of

T = TypeVar("T")

# The accepted probability of a false step. It is higher for adding a `gpu_time` to a proven step,
# because two rounds must be enough for that, and few such suspects are noise.
_PROOF_RISK, _MEMBER_RISK = 0.002, 0.02
# Some kernels have two speeds that are up to this far apart. See docs/reference/detection.md.
_TWO_SPEEDS = math.log(1.1)
# The minimum rounds for a change that one run can show, and for any other change.
_SCREENING_ROUNDS, _PROOF_ROUNDS = (1, 3), (2, 6)
_MAX_ROUNDS = 16
# The rounds of a commit in the middle, on the first attempt and after a failed proof.
_MIN_PROBE_ROUNDS, _MAX_PROBE_ROUNDS = (2, 5), 5
_TRIES_BEFORE_SKIP, _MAX_SKIPS = 2, 30


@dataclass(frozen=True)
class Move:
    """The next round: each arm's commit by the arm's name, and the positions of the cells."""

    commits: dict[str, str]
    positions: list[int]
    note: str


Moves = Generator[Move, None, T]
"""Yields a round, and is resumed when the round's results are in the `Rounds`."""


@dataclass(frozen=True)
class Tracked:
    """A suspect, with the position of its cell in the search's job."""

    position: int
    suspect: SuspectedStep


@dataclass(frozen=True)
class _Pair:
    """The rounds in which one stage measures the commit `first` against `last`."""

    rounds: Rounds
    stage: str
    first: str
    last: str

    @property
    def arms(self) -> tuple[str, str]:
        return f"{self.stage}: before", f"{self.stage}: after"

    def move(self, tracked: Sequence[Tracked], note: str) -> Move:
        commits = dict(zip(self.arms, (self.first, self.last), strict=True))
        return Move(commits, sorted({one.position for one in tracked}), note)

    def sizes(self, one: Tracked) -> list[float]:
        """Returns each round's change. It is positive in the direction that was suspected."""
        steps = self.rounds.steps(*self.arms, one.position, one.suspect.metric)
        return [step if one.suspect.change > 0 else -step for step in steps.values()]

    def estimate(self, one: Tracked) -> Paired:
        return paired_with_rule(one.suspect.rule, self.sizes(one) or [0])

    def verdict(
        self, one: Tracked, risk: float, min_rounds: tuple[int, int]
    ) -> Literal["moved", "same"] | None:
        """Returns None if the series needs another round."""
        sizes, estimate, floor = self.sizes(one), self.estimate(one), _floor(one)
        needed = min_rounds[0] if _is_plain(one, estimate.step) else min_rounds[1]
        if len(sizes) >= needed and estimate.step > max(floor, estimate.margin(risk)):
            return "moved"
        tries = self.rounds.count_pairs(*self.arms, one.position)
        # One round can miss a real change of a CPU's time, if it has an outlier.
        spare_misses = 0 if one.suspect.is_on_gpu else 1
        shown = sum(size > floor for size in sizes)
        is_refuted = tries - shown > shown + spare_misses
        is_faint = tries >= min_rounds[1] + 1 and estimate.step < max(floor, estimate.error)
        is_out_of_rounds = self.rounds.count(*self.arms) >= _MAX_ROUNDS
        return "same" if is_refuted or is_faint or is_out_of_rounds else None

    def shows(self, one: Tracked) -> bool:
        """True if the rounds that proved the guide's step show a step of this series too."""
        estimate = self.estimate(one)
        risk = _MEMBER_RISK if one.suspect.metric == "gpu_time" else _PROOF_RISK
        return estimate.step > max(_floor(one), estimate.margin(risk))

    def reading(self, one: Tracked, outcome: Outcome) -> Reading:
        series, count = one.suspect, len(self.sizes(one))
        before, after = (
            self.rounds.level(arm, one.position, series.metric) if count else None
            for arm in self.arms
        )
        blank = unmeasured(series, [self.first, self.last])
        return replace(blank, outcome=outcome, before=before, after=after, rounds=count)


def unmeasured(suspect: SuspectedStep, commits: Sequence[str]) -> Reading:
    """Returns the reading of a suspect whose cell does not run, and so cannot show a step."""
    named = {field.name: getattr(suspect, field.name) for field in fields(CellMetric)}
    first, *_, last = commits
    return Reading(
        **named,
        outcome="same",
        suspected_worse=suspect.change > 0,
        first=first,
        last=last,
        before=None,
        after=None,
        rounds=0,
    )


def search(
    commits: Sequence[str], likely: Collection[str], tracked: Sequence[Tracked], rounds: Rounds
) -> Moves[list[Reading]]:
    """Searches the `commits`, which include both ends. Returns a reading for each suspect.

    The `likely` commits, which are next to other steps, are tried first. A suspect that has a step
    gets a second reading, for the commits on either side of the step.
    """
    ends = _Pair(rounds, "screening", commits[0], commits[-1])
    guide, remaining = yield from _screen(ends, tracked)
    steps: list[Reading] = []
    if guide:
        steps = yield from _locate(commits, likely, ends, guide, remaining)
        if not steps:  # The others that had moved as clearly were probably moved by the same noise.
            remaining = [one for one in remaining if not _has_moved(ends, one, len(tracked))]
    still_open = set(map(id, remaining))
    outcomes: list[Outcome] = ["open" if id(one) in still_open else "same" for one in tracked]
    return [*map(ends.reading, tracked, outcomes), *steps]


def _screen(ends: _Pair, tracked: Sequence[Tracked]) -> Moves[tuple[Tracked | None, list[Tracked]]]:
    """Returns the suspect that has moved most clearly, if any, and all that are not ruled out."""

    def clarity(one: Tracked) -> tuple[object, ...]:
        estimate = ends.estimate(one)
        return rank_of(one.suspect.metric), estimate.noise / estimate.step, -estimate.step

    risk = risk_among(len(tracked))
    while True:
        judged = [(one, ends.verdict(one, risk, _SCREENING_ROUNDS)) for one in tracked]
        remaining = [one for one, verdict in judged if verdict != "same"]
        moved = [one for one, verdict in judged if verdict == "moved"]
        if moved or not remaining:
            return min(moved, key=clarity, default=None), remaining
        yield ends.move(remaining, f"measuring {_span(ends)} again")


def _has_moved(ends: _Pair, one: Tracked, suspects: int) -> bool:
    return ends.verdict(one, risk_among(suspects), _SCREENING_ROUNDS) == "moved"


def _locate(
    commits: Sequence[str],
    likely: Collection[str],
    ends: _Pair,
    guide: Tracked,
    remaining: Sequence[Tracked],
) -> Moves[list[Reading]]:
    """Returns the readings of the step that `guide` leads to, if that is confirmed."""
    rounds = ends.rounds
    whole = _Pair(rounds, "proof of the range", ends.first, ends.last)
    outcome: Outcome = "gradual"
    # A launch-bound time follows the host's speed, so one of many suspects often passes screening
    # by chance. New rounds rule that out in far less time than a search.
    is_launch_bound = guide.suspect.is_on_gpu and guide.suspect.metric == "wall_time"
    if is_launch_bound and len(commits) > 2 and not (yield from _prove(whole, guide, remaining)):
        return []
    for attempt in range(len(_MIN_PROBE_ROUNDS)):
        first, last = yield from _narrow(commits, likely, ends, guide, attempt)
        pair = _Pair(rounds, f"proof {attempt + 1}", first, last)
        if (yield from _prove(pair, guide, remaining)):
            whole, outcome = pair, "step"
            break
        # Either there is no change, or it is gradual, or noise sent the search the wrong way.
        if (first, last) == (ends.first, ends.last):
            return []
        if not (yield from _prove(whole, guide, remaining)):
            return []
    return [whole.reading(one, outcome) for one in remaining if one is guide or whole.shows(one)]


def _prove(pair: _Pair, guide: Tracked, remaining: Sequence[Tracked]) -> Moves[bool]:
    while not (verdict := pair.verdict(guide, _PROOF_RISK, _PROOF_ROUNDS)):
        yield pair.move(remaining, f"confirming a step in {_span(pair)}")
    return verdict == "moved"


def _narrow(
    commits: Sequence[str], likely: Collection[str], ends: _Pair, guide: Tracked, attempt: int
) -> Moves[tuple[str, str]]:
    """Keeps the half with more of the change, until no commit that runs is left in between."""
    low, high, size = 0, len(commits) - 1, ends.estimate(guide).step
    level = ends.rounds.level(ends.arms[0], guide.position, guide.suspect.metric)
    skipped: set[int] = set()
    preferred = [index for index, sha in enumerate(commits) if sha in likely]
    while (middle := _next_commit(low, high, preferred, skipped)) is not None:
        pair = _Pair(ends.rounds, f"probe {attempt + 1}.{middle}", commits[low], commits[middle])
        note = f"measuring {pair.last[:10]}, one of {high - low:,} commits"
        is_plain = attempt == 0 and _is_plain(guide, size)
        if is_plain:
            sizes = yield from _probe_once(pair, guide, level, note)
        else:
            sizes = yield from _probe_in_rounds(pair, guide, size, _MIN_PROBE_ROUNDS[attempt], note)
        if not sizes:
            skipped.add(middle)
            continue
        share = median(sizes) / size
        if share > 0.5:
            high = middle
        else:
            low = middle
            level = ends.rounds.level(pair.arms[1], guide.position, guide.suspect.metric)
        if 0.25 < share < 0.75:  # Each half has a step. Nearer to an end, the rest is noise.
            size *= max(share, 1 - share)
    return commits[low], commits[high]


def _next_commit(low: int, high: int, preferred: Sequence[int], skipped: set[int]) -> int | None:
    """Returns a preferred commit, or the middle of the longest untried run. None at the end."""
    if untried := [index for index in preferred if low < index < high and index not in skipped]:
        return untried[len(untried) // 2]
    inside = sorted(index for index in skipped if low < index < high)
    start, end = max(pairwise([low, *inside, high]), key=lambda run: run[1] - run[0])
    return (start + end) // 2 if end - start > 1 and len(inside) < _MAX_SKIPS else None


def _probe_once(pair: _Pair, guide: Tracked, level: float, note: str) -> Moves[list[float]]:
    """Measures only `pair.last`. Returns its change from `level`, or nothing if it does not run."""
    arm, suspect = pair.arms[1], guide.suspect
    while not (values := pair.rounds.values(arm, guide.position, suspect.metric)):
        if pair.rounds.count(arm) >= _TRIES_BEFORE_SKIP:
            return []
        yield Move({arm: pair.last}, [guide.position], note)
    change = suspect.rule.change(values[0], level)
    return [] if _ran_other_code(pair, guide) else [change if suspect.change > 0 else -change]


def _probe_in_rounds(
    pair: _Pair, guide: Tracked, size: float, min_rounds: int, note: str
) -> Moves[list[float]]:
    """Measures the pair until its rounds agree on which half has more of the change."""
    while not _ran_other_code(pair, guide):
        sizes, tries = pair.sizes(guide), pair.rounds.count(*pair.arms)
        agree = len(sizes) >= min_rounds and len({each > size / 2 for each in sizes}) == 1
        if agree or tries >= (_MAX_PROBE_ROUNDS if sizes else _TRIES_BEFORE_SKIP):
            return sizes
        yield pair.move([guide], note)
    return []


def _ran_other_code(pair: _Pair, guide: Tracked) -> bool:
    results = pair.rounds.results(pair.arms[1], guide.position)
    return any(code_from_elsewhere(item.result) for item in results)


def _is_plain(one: Tracked, size: float) -> bool:
    """True if a single run shows a change of this size. That is never so on the host's clock."""
    return one.suspect.rule.prior == 0 or (one.suspect.metric == "gpu_time" and size > _TWO_SPEEDS)


def _floor(one: Tracked) -> float:
    return math.log1p(one.suspect.rule.floor)


def _span(pair: _Pair) -> str:
    return f"{pair.first[:10]}..{pair.last[:10]}"
