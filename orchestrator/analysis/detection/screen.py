"""Computes the band in which a series' next value is expected. A value outside it is a suspect.

For each series:

1. The level is the median of the recent values since the last confirmed change.
2. The noise (sigma) is estimated from the differences between successive values.
3. Each edge is how far the recent values have gone on that side more than once. So a series with
   two levels or a long tail gets a wider band, on that side only.
4. The band reaches past each edge by a margin in sigmas, and always covers the threshold.

The work is done on logarithms, so the unit does not matter and a halving is as far as a doubling.
For speed, many series are computed at once, as the rows of a table that is padded with NaN.
"""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from warpwatch_orchestrator.model.history import HISTORY_DEPTH

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

OUTLIER_DEPTH = 40
"""The number of runs for which an outlier can still widen the band."""
RUNS_TO_CONFIRM = 3
"""Without re-runs, this many successive values on one side of the band confirm a change."""
MEDIAN_MOVE = 0.954
"""The median distance between two independent Gaussian values, in sigmas."""
RECENT = 25
"""The level and the edges come from this many values, so they follow a series that wanders."""

# Where the second highest of `RECENT` Gaussian values lies, in sigmas.
_GAUSSIAN_EDGE = 1.5
# A short history has not shown its edges yet. With n values, an edge is at least this many
# sigmas divided by √n.
_UNSEEN_EDGE = 3.5
# Relative to their noise, quiet series have longer tails than noisy ones. So the margin uses a
# sigma that is pulled towards the typical noise: typical × (noise / typical) ** power.
_TYPICAL_NOISE, _TAIL_POWER = 0.01, 0.8
# The assumed noise has the weight of this many observed moves.
_PRIOR_WEIGHT = 3.0
# A move is capped at this many sigmas, so that a spike adds little to the noise.
_LONGEST_MOVE = 3.0
# Values that lie this many sigmas beyond all the others are spikes, and do not set the edge.
_SPIKE = 4.0
# Outliers agree if the farthest is at most this many times as far from the level as the nearest.
_AGREEMENT = 3.0
# Keeps a value that lies exactly on the edge inside the band.
_ROUNDING = 1e-12
ROWS_PER_TABLE = 1024
"""Few enough that a table stays in the CPU's cache."""


@dataclass(frozen=True)
class Sensitivity:
    """The settings that decide how wide a band is."""

    floor: float = 0.01
    """The threshold, as a fraction. The band covers level / (1 + floor) to level × (1 + floor)."""
    sigmas: float = 3.15
    """The band's half-width on Gaussian noise. Other noise gets the same margin past its edge."""
    prior: float = 0.005
    """The noise between runs, as a fraction, that is assumed until the history shows its own."""


@dataclass(frozen=True)
class Past:
    """The values of one series that its band is computed from."""

    values: Sequence[float]
    """Positive and oldest first. At least one, and at most `HISTORY_DEPTH`."""
    starts: Sequence[int] = ()
    """The indices in `values` at which a confirmed new level begins."""
    outliers: Sequence[float] = ()
    """Recent suspects since the last start that did not repeat. They are not in `values`."""


@dataclass(frozen=True)
class Band:
    """The expected range of a series' next value. All but `noise` are in the values' unit."""

    level: float
    noise: float
    """A robust estimate of the standard deviation of the values' logarithms, between runs."""
    low: float
    high: float


def bands(pasts: Sequence[Past], sensitivities: Sequence[Sensitivity]) -> list[Band]:
    """Returns a band for each past, using the sensitivity at the same index."""
    if len(pasts) != len(sensitivities):
        raise ValueError(f"{len(pasts)} pasts, but {len(sensitivities)} sensitivities")
    parts = (slice(first, first + ROWS_PER_TABLE) for first in range(0, len(pasts), ROWS_PER_TABLE))
    return [band for part in parts for band in _bands(pasts[part], sensitivities[part])]


def _bands(pasts: Sequence[Past], sensitivities: Sequence[Sensitivity]) -> list[Band]:
    settings = np.array([(s.floor, s.sigmas, s.prior) for s in sensitivities]).T
    values = table_of([past.values for past in pasts], HISTORY_DEPTH)
    outliers = table_of([past.outliers for past in pasts], OUTLIER_DEPTH)
    return list(map(Band, *band_columns(values, _starts(pasts), outliers, *settings)))


def band_columns(
    values: Floats,
    is_start: Flags,
    outliers: Floats,
    floor: Floats,
    sigmas: Floats | float,
    prior: Floats,
) -> list[list[float]]:
    """Returns a list for each field of `Band`, with an entry for each row of the tables.

    The arguments are the fields of `Past` as tables (see `table_of`), and those of `Sensitivity`.
    """
    segments = is_start.cumsum(axis=1)
    noise = _noise(np.log(values), segments, prior)
    recent = np.where(segments == segments[:, -1:], values, np.nan)[:, -RECENT:]
    level = _medians(recent)

    center = np.log(level)[:, None]
    offsets = np.log(recent) - center
    repeats = _counts(outliers) > 2  # In most rows, there are too few outliers to recur.
    outliers = np.log(outliers[repeats]) - center[repeats]
    recurring = {side: np.full(len(values), np.nan) for side in (-1, 1)}
    for side, reach in recurring.items():
        reach[repeats] = _recurring(side * outliers)
    unseen = _UNSEEN_EDGE * noise / np.sqrt(_counts(recent))
    sigma = _TYPICAL_NOISE * (noise / _TYPICAL_NOISE) ** _TAIL_POWER
    margin = np.maximum(sigmas - _GAUSSIAN_EDGE, 0) * sigma + _ROUNDING
    below, above = (
        np.fmax.reduce([unseen, _edge(side * offsets, noise), recurring[side]]) + margin
        for side in (-1, 1)
    )
    with np.errstate(over="ignore"):
        low = level / np.maximum(np.exp(below), 1 + floor)
        high = level * np.maximum(np.exp(above), 1 + floor)
    return [column.tolist() for column in (level, noise, low, high)]


def table_of(rows: Sequence[Sequence[float]], width: int) -> Floats:
    """Returns the last `width` numbers of each row, aligned right and padded with NaN."""
    numbers = array("d")
    for row in rows:
        numbers.extend(row if len(row) <= width else row[-width:])
    table = np.full((len(rows), width), np.nan)
    table[last_columns(np.array(list(map(len, rows))), width)] = numbers
    return table


def last_columns(counts: NDArray[np.int64], width: int) -> Flags:
    """Returns a table that is true in the last `counts[row]` columns of each row."""
    return np.arange(width, 0, -1) <= counts[:, None]


def _starts(pasts: Sequence[Past]) -> Flags:
    is_start = np.zeros((len(pasts), HISTORY_DEPTH), dtype=bool)
    for row, past in enumerate(pasts):
        for start in past.starts:
            if 0 < (age := len(past.values) - start) <= HISTORY_DEPTH:
                is_start[row, -age] = True
    return is_start


def _counts(table: Floats) -> NDArray[np.int64]:
    counts: NDArray[np.int64] = np.count_nonzero(~np.isnan(table), axis=1)
    return counts


def _medians(table: Floats) -> Floats:
    """Returns each row's median, or NaN if it is empty. `np.nanmedian` is slower, and warns."""
    ordered, counts, rows = np.sort(table), _counts(table), np.arange(len(table))
    lower, upper = ordered[rows, (counts - 1) // 2], ordered[rows, counts // 2]
    medians: Floats = lower + (upper - lower) / 2
    return medians


def _noise(logs: Floats, segments: NDArray[np.int64], prior: Floats) -> Floats:
    """Estimates each row's sigma from its moves, the differences between successive values.

    A change of level is only one move, so it hardly affects the estimate. The variance of a move
    is twice that of a value, which is why the squares are halved.
    """
    moves = np.where(np.diff(segments) == 0, np.abs(np.diff(logs)), np.nan)
    rough = _medians(moves) / MEDIAN_MOVE
    squares = np.nansum(np.minimum(moves, _LONGEST_MOVE * rough[:, None]) ** 2, axis=1) / 2
    noise: Floats = np.sqrt((squares + _PRIOR_WEIGHT * prior**2) / (_counts(moves) + _PRIOR_WEIGHT))
    return noise


def _edge(offsets: Floats, noise: Floats) -> Floats:
    """Returns each row's second highest offset, or the third if the top two are spikes."""
    second, third = -np.sort(-offsets)[:, 1:3].T
    edge: Floats = np.where(second - third <= _SPIKE * noise, second, third)
    return edge


def _recurring(outliers: Floats) -> Floats:
    """Returns, for each row, the highest offset that three agreeing outliers reach, or NaN."""
    ordered = -np.sort(-outliers)
    farthest, nearest = ordered[:, :-2], ordered[:, 2:]
    agreed = np.where(farthest <= _AGREEMENT * nearest, nearest, np.nan)
    highest: Floats = np.fmax.reduce(agreed, axis=1)
    return highest
