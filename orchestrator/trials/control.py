"""A suspect beside its last good run, measured again: whether it differs, and through what."""

import math
from dataclasses import dataclass
from statistics import fmean, median
from typing import Literal

from warpwatch_orchestrator.detection.alert import Blame, Control
from warpwatch_orchestrator.detection.confirmation import Charge, has_two_levels
from warpwatch_orchestrator.trials.paired import FEWEST, Paired, paired
from warpwatch_orchestrator.trials.rounds import Rounds

OLD, NEW, NEW_CODE, NEW_VARIANT = "last good", "new", "new code alone", "new variant alone"
MOST = 12

Reading = Literal["differs", "alike", "two levels"]

_RISK = 0.002
# The series' own noise counts for as many rounds as it has values, up to this.
_MOST_WEIGHT = 8
_ROUNDS_OF_A_FAILURE = 2


@dataclass(frozen=True)
class Question:
    position: int
    metric: str | None
    """None for a cell that fails."""
    charge: Charge | None
    code_changed: bool
    variant_change: Literal["packages", "variant"] | None
    is_exact: bool = True
    """Without that, the change may lie in what could not be had again."""


def is_open(asked: Question, rounds: Rounds) -> bool:
    old = rounds.turns(OLD, asked.position)
    if len(old) >= MOST or any(turn.result.status != "ok" for turn in old):
        return False  # It is no control if it does not run as it did.
    return reading(asked, rounds) is None


def reading(asked: Question, rounds: Rounds) -> Reading | None:
    if not (asked.metric and asked.charge):
        old, new = (rounds.turns(arm, asked.position) for arm in (OLD, NEW))
        is_clear = all(t.result.status == "ok" for t in old) and all(t.has_failed for t in new)
        return "differs" if is_clear and min(len(old), len(new)) >= _ROUNDS_OF_A_FAILURE else None
    charge, found = asked.charge, _paired(asked, rounds, NEW)
    if found is None or found.rounds < FEWEST:
        return None
    least = math.log1p(charge.baseline.rule.floor)
    if found.step > max(least, found.reach(_RISK)):
        return "differs"
    is_spent = found.rounds >= MOST
    if is_spent or found.step + found.reach(0.05) < max(least, charge.size(charge.value) / 2):
        values = [v for arm in (OLD, NEW) for v in rounds.values(arm, asked.position, asked.metric)]
        if has_two_levels(charge, values):
            return "two levels"
        return "alike" if found.step < charge.size(charge.value) / 2 else None
    return None


def evidence(asked: Question, rounds: Rounds, job: int) -> Control | None:
    """`job` is the last good one."""
    if (read := reading(asked, rounds)) not in ("differs", "alike"):
        return None
    if read == "alike" and not asked.is_exact:
        return None
    found = _paired(asked, rounds, NEW)
    shares = [_share(asked, rounds, arm) for arm in (NEW_CODE, NEW_VARIANT)]
    steps = (_paired(asked, rounds, arm) for arm in (NEW_CODE, NEW_VARIANT))
    sign = asked.charge.baseline.rule.sign if asked.charge else 1
    return Control(
        job,
        _blame(asked, *shares) if read == "differs" else "neither",
        len(rounds.turns(NEW, asked.position)),
        *(math.expm1(sign * step.step) if step else None for step in (found, *steps)),
    )


def _paired(asked: Question, rounds: Rounds, arm: str) -> Paired | None:
    if not (asked.metric and asked.charge):
        return None
    baseline, steps = asked.charge.baseline, rounds.steps(OLD, arm, asked.position, asked.metric)
    weight = min(max(len(baseline.latest) - 1, 1), _MOST_WEIGHT)
    return paired(list(steps.values()), math.sqrt(2) * baseline.noise, weight) if steps else None


def _share(asked: Question, rounds: Rounds, arm: str) -> float | None:
    """Of the whole change, that this arm shows."""
    if asked.metric is None:
        turns = rounds.turns(arm, asked.position)
        return fmean(turn.has_failed for turn in turns) if turns else None
    own, whole = (rounds.steps(OLD, a, asked.position, asked.metric) for a in (arm, NEW))
    total = median(whole.values())
    return median(own.values()) / total if own and total > 0 else None


def _blame(asked: Question, code: float | None, variant: float | None) -> Blame | None:
    """A cross may not run at all: old code may not work under new packages."""
    if not (asked.code_changed and asked.variant_change):
        return asked.variant_change or "code"
    if code is None:
        if variant is None:
            return None
        code = 1 - variant
    variant = 1 - code if variant is None else variant
    if max(code, variant) < 1 / 3:
        return "together"
    if min(code, variant) >= 1 / 3:
        return "both"
    return "code" if code > variant else asked.variant_change
