"""Turns a series' stored history into the `Baseline` that its next value is judged against.

This module applies the marks and the metric's rule, and `screen` computes the band.

Unless a docstring says otherwise, a change or a size in this package is a log change: the natural
logarithm of a ratio, with the sign chosen so that positive means worse. 0.01 is about 1% worse.
A side is 1 for worse and -1 for better.
"""

import math
from array import array
from collections.abc import Iterator, Sequence
from itertools import takewhile
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from warpwatch_orchestrator.model.history import History
from warpwatch_orchestrator.model.metric_rules import Rule

from .history_tables import history_tables
from .screen import ROWS_PER_TABLE, band_columns

UNCONFIRMED_EXCESS = 2
"""Most suspects are noise. One is reported unconfirmed only at this many times `min_change`."""

# Narrower than the default band, because a false suspect costs only a re-run, not an alert.
_SIGMAS = 2.6
# A real change exceeds the threshold by this many standard errors of the level.
_LEVEL_SIGMAS = 3
# The smallest of this many latest values gives a series' magnitude, even after a slow outlier.
_VALUES_FOR_MAGNITUDE = 3
# With more re-runs than this, the largest is dropped from their spread: it may be an outlier.
_FEW_RERUNS = 3
# The spread of re-runs counts as at most this many times the series' noise.
_MAX_SPREAD = 4


class Baseline(NamedTuple):
    """What a series' history predicts about its next value."""

    rule: Rule
    level: float
    """The usual value, in the metric's unit."""
    noise: float
    """The standard deviation between runs, as a log change."""
    rise: float
    """A value that is worse than the level by more than this log change is a suspect."""
    fall: float
    """So is a value that is better than the level by more than this."""
    latest: Sequence[float]
    """The values in the baseline since the last confirmed change, oldest first."""
    pending: Sequence[float]
    """Later values that looked changed and are not confirmed yet."""

    def change(self, value: float, origin: float | None = None) -> float:
        """Returns the log change to `value` from `origin`, which defaults to the level."""
        return self.rule.change(value, self.level if origin is None else origin)

    def value_after(self, fraction: float) -> float:
        """Returns the value that is `fraction` above the level. For 5% above, pass 0.05."""
        return (self.level + self.rule.offset) * (1 + fraction) - self.rule.offset

    def side(self, value: float) -> int:
        """Returns 1 if the value is worse than the band, -1 if it is better, and 0 if inside."""
        change = self.change(value)
        if change > self.rise:
            return 1
        return -1 if change < -self.fall else 0

    def min_change(self, side: int, sizes: Sequence[float] = ()) -> float:
        """Returns the smallest change towards `side` that counts as real, as a positive number.

        A real change lies outside the band, and exceeds the threshold by three standard errors of
        the level. That error is enlarged for a short history, where one value may be an outlier.
        `sizes` are the changes that re-runs showed. If they scatter, the result is larger.
        """
        count = len(self.latest)
        margin = _LEVEL_SIGMAS * self._noise_with(sizes) * (1 + 1 / count) / math.sqrt(count)
        return max(self.rise if side > 0 else self.fall, math.log1p(self.rule.floor) + margin)

    def _noise_with(self, sizes: Sequence[float]) -> float:
        """Pools the history's noise with the re-runs' spread. Re-runs can only raise the noise."""
        kept = sorted(sizes)[:-1] if len(sizes) > _FEW_RERUNS else sizes
        if len(kept) < 2:
            return self.noise
        # Without the cap, a cell that became both slow and erratic would hide its own slowdown.
        spread = min(stdev(kept), _MAX_SPREAD * self.noise)
        weights = len(self.latest) - 1, len(kept) - 1
        return max(self.noise, math.sqrt(fmean([self.noise**2, spread**2], weights)))

    def runs_near(self, after: float) -> int:
        """Counts the latest successive values that were nearer to `after` than to the level."""
        step = self.change(after)
        # Over half of the step, in the step's direction.
        is_near = (self.change(value) * step > step**2 / 2 for value in reversed(self.latest))
        return sum(takewhile(bool, is_near))

    @property
    def band(self) -> tuple[float, float]:
        """The lowest and the highest value that is not a suspect, in the metric's unit."""
        offset = self.rule.offset
        shifted = self.level + offset
        down, up = (self.fall, self.rise) if self.rule.sign > 0 else (self.rise, self.fall)
        return max(shifted * math.exp(-down) - offset, 0), shifted * math.exp(up) - offset

    @property
    def detectable(self) -> float:
        """The smallest worsening that would raise an alert, as a fraction of the level."""
        return math.expm1(self.rule.sign * self.min_change(1))


def baselines(histories: Sequence[History], rules: Sequence[Rule]) -> list[Baseline | None]:
    """Returns a baseline for each history, or None if it has no value to judge against."""
    if len(histories) != len(rules):
        raise ValueError(f"{len(histories)} histories, but {len(rules)} rules")
    by_index: list[Baseline | None] = [None] * len(histories)
    for first in range(0, len(histories), ROWS_PER_TABLE):
        part = slice(first, first + ROWS_PER_TABLE)
        for row, baseline in _baselines(histories[part], rules[part]):
            by_index[first + row] = baseline
    return by_index


def _baselines(
    histories: Sequence[History], rules: Sequence[Rule]
) -> Iterator[tuple[int, Baseline]]:
    """Yields each baseline with its index."""
    offsets = np.array([rule.offset for rule in rules])
    tables = history_tables(histories, offsets)
    magnitudes = np.fmin.reduce(tables.values[:, -_VALUES_FOR_MAGNITUDE:], axis=1) - offsets
    rows = np.flatnonzero(~np.isnan(magnitudes)).tolist()
    rules = [
        rules[row].at(level) for row, level in zip(rows, magnitudes[rows].tolist(), strict=True)
    ]
    floors, priors = np.array([r.floor for r in rules]), np.array([r.prior for r in rules])
    past = tables.values[rows], tables.is_start[rows], tables.outliers[rows]
    columns = band_columns(*past, floors, _SIGMAS, priors)
    for row, rule, level, noise, low, high in zip(rows, rules, *columns, strict=True):
        up = math.log(high / level)
        down = math.log(level / low) if low > 0 else math.inf
        rise, fall = (up, down) if rule.sign > 0 else (down, up)
        latest, pending = _latest_and_pending(histories[row])
        yield row, Baseline(rule, max(level - rule.offset, 0), noise, rise, fall, latest, pending)


def _latest_and_pending(history: History) -> tuple[Sequence[float], list[float]]:
    """Returns the fields of `Baseline` that have those names."""
    values, marks = history.values, history.marks
    if not marks:
        return values, []
    latest = array("d", values)
    for index in sorted(marks, reverse=True):
        if marks[index] == "start":
            del latest[:index]
            break
        del latest[index]
    return latest, [values[index] for index, mark in marks.items() if mark == "pending"]
