"""Formats metrics, values, commits and times as text."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, tzinfo

from warpwatch.model import axis_values
from warpwatch.model.json_values import Json
from warpwatch.model.labels import commit_label
from warpwatch.model.units import show_count, show_quantity

_METRICS = {
    "gpu_time": "GPU time",
    "cpu_time": "CPU time",
    "batch_gpu_time": "Batch GPU time",
    "throughput_share": "Throughput vs. peak",
    "bandwidth_share": "Bandwidth vs. peak",
    "break_even": "Calls to break even",
}
_TIME_UNITS = [(86400, 2, "day"), (3600, 2, "hour"), (60, 1, "minute")]
"""Each unit's seconds, the smallest count at which it is used, and its name."""


def metric_name(metric: str) -> str:
    return _METRICS.get(metric) or metric.replace("_", " ").capitalize()


def metric_options(metrics: Iterable[str]) -> dict[str, str]:
    """Returns the options of a metric menu, with GPU time and wall time first."""
    ordered = sorted(metrics, key=lambda name: (name != "gpu_time", name != "wall_time", name))
    return {name: metric_name(name) for name in ordered}


def status_name(status: str) -> str:
    return status.replace("_", " ")


def quantity(value: float | None, unit: str | None) -> str:
    return "" if value is None else show_quantity(value, unit or "")


def factor(ratio: float) -> str:
    return f"{ratio:.2f}×" if ratio < 9.995 else f"{ratio:,.1f}×"


def setting(value: Json) -> str:
    """Formats a value from an environment or a kernel's config."""
    if isinstance(value, list):
        return " ".join(map(axis_values.show_value, value))
    return "none" if value is None else axis_values.show_value(value)


def short_commit(sha: str | None, tags: Sequence[str]) -> str:
    return commit_label(sha, tags, length=8)


def first_line(text: str | None, max_length: int = 160) -> str:
    line = (text or "").partition("\n")[0]
    return line if len(line) <= max_length else f"{line[: max_length - 1]}…"


def listed(phrases: list[str]) -> str:
    """Joins phrases as in `a, b and c`."""
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))


def shown_of(shown: int, total: int, noun: str) -> str:
    """Returns a sentence such as `Showing 9 of 18 cells.`"""
    return f"Showing {shown:,} of {show_count(total, noun)}."


def clock_time(moment: str, zone: tzinfo) -> str:
    """Formats an ISO time as in `Tue 3 Mar, 02:30`. The year is added if it is not this year."""
    then = datetime.fromisoformat(moment).astimezone(zone)
    year = "" if then.year == datetime.now(zone).year else f" {then.year}"
    return f"{then:%a} {then.day} {then:%b}{year}, {then:%H:%M}"


def duration(seconds: float) -> str:
    for size, min_count, name in _TIME_UNITS:
        if seconds >= size * min_count:
            return show_count(round(seconds / size), name)
    return f"{seconds:.0f} s"


def from_now(moment: str, now: datetime | None = None) -> str:
    """Formats an ISO time as in `3 hours ago` or `in 2 days`."""
    seconds = ((now or datetime.now(UTC)) - datetime.fromisoformat(moment)).total_seconds()
    if abs(seconds) < 60:
        return "just now" if seconds > -1 else "within a minute"
    return f"{duration(seconds)} ago" if seconds > 0 else f"in {duration(-seconds)}"
