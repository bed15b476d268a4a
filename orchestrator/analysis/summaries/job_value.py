"""Decides which measurements make up the job's value of a cell that was re-run.

The job's value is the median of the measurements that count. Every table, comparison and export of
a job shows it, so that they all agree.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from warpwatch.model.api.series import Mark
from warpwatch.model.result import BUS_BANDWIDTH, RATES

_RATES_AND_SHARES = (*RATES, BUS_BANDWIDTH, *(f"{rate}_share" for rate in RATES))


@dataclass(frozen=True)
class Measurements:
    """One watched metric of one cell, as a job measured it first and in its re-runs."""

    first: float
    mark: Mark | None
    """The mark that screening put on `first`."""
    reruns: Sequence[float]
    """The re-runs on the GPU that measured `first`."""
    reruns_elsewhere: Sequence[float] = ()

    @property
    def has_outlier(self) -> bool:
        """A single re-run is taken to mean an outlier, because a real change gets three or more."""
        return self.mark == "stray" or len(self.reruns) + len(self.reruns_elsewhere) == 1

    def counted(self, baseline: float | None) -> list[float]:
        """The values that count. If one was an outlier, only the value nearest to the baseline."""
        if not self.has_outlier:
            # As in an alert, another GPU only checks a change, and does not measure its size.
            return [self.first, *self.reruns]
        reruns = [*self.reruns, *self.reruns_elsewhere]
        if baseline is not None:
            return [min([self.first, *reruns], key=lambda value: abs(value - baseline))]
        # With no baseline, take the re-run that is farthest from the outlier.
        return [min(reruns) if median(reruns) <= self.first else max(reruns)]


def rates_of(metric: str, metrics: Collection[str]) -> list[str]:
    """Those of a result's `metrics` that warpwatch computes from `metric`."""
    time = "gpu_time" if "gpu_time" in metrics else "wall_time"
    return [rate for rate in _RATES_AND_SHARES if rate in metrics] if metric == time else []


def job_values(
    first: Mapping[str, float], counted: Mapping[str, Sequence[float]]
) -> dict[str, float]:
    """The job's value of each metric in `first`. `counted` has the watched metrics.

    warpwatch computes a rate from the cell's time, so a rate follows the job's value of that time.
    """
    values = dict(first) | {metric: median(runs) for metric, runs in counted.items()}
    for time in (metric for metric in first if values[metric]):
        rates = (rate for rate in rates_of(time, first) if rate not in counted)
        values |= {rate: first[rate] * (first[time] / values[time]) for rate in rates}
    return values
