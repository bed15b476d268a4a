"""Prints series, their steps and values, and thresholds on the terminal."""

from collections.abc import Sequence
from datetime import datetime

from warpwatch.model.api.series import Point, Series, Steps
from warpwatch.model.api.threshold import Threshold
from warpwatch.model.cell_key import CellKey
from warpwatch.model.labels import cell_label, commit_label, short_device
from warpwatch.model.units import show_change, show_quantity
from warpwatch_orchestrator.model.metric_rules import RULES, is_watched

from .lists import local_time, print_table
from .terminal import plain, print_lines

_PURPOSES = {"tracked": None, "confirmation": "re-run", "bisect": "bisection"}
_MARKS: dict[str | None, str] = {
    "start": "new level",
    "pending": "not confirmed",
    "stray": "outlier",
    "machine": "slow machine",
}


def print_series(
    all_series: Sequence[Series], *, has_more: bool, watched_only: bool, if_empty: str | None = None
) -> None:
    shown = [s for s in all_series if is_watched(s.metric, s.better) or not watched_only]
    rows = (
        [
            *(series.id, series.project, series.metric, *_baseline_noise_detects(series)),
            full_name(series) + (" (retired)" if series.retired_at else ""),
        ]
        for series in shown
    )
    if all_series:
        if_empty = "None of these series can raise an alert. To list them, give --metric."
    header = ["series", "project", "metric", "baseline", "noise", "detects", "cell"]
    advice = "No series matches. To create some: warpwatch run builtin:smoke"
    print_table(header, rows, if_empty or advice)
    if has_more:
        print_lines([plain("There are more: filter with --benchmark, or raise --limit.", "dim")])


def print_steps(history: Steps) -> None:
    series = history.series
    lines = [plain(f"Series {series.id}: {series.metric} of {full_name(series)}", "bold")]
    if series.retired_at:
        retired = f"Retired by {series.retired_by} on {_local_date(series.retired_at)}."
        lines.append(
            plain(f"{retired} To undo that: warpwatch series restore {series.id}", "yellow")
        )
    for name in history.previous_names:
        how = f"joined on {_local_date(name.joined_at)}" if name.joined_at else "renamed"
        was = f"series {name.series}, " if name.series else ""
        lines.append(plain(f"Continues {cell_label(name)} ({was}{how})."))
    if series.baseline is not None:
        text = "Baseline {}, noise {}, detects {}".format(*_baseline_noise_detects(series))
        if series.pinned is not None:
            text += f", pinned at {show_quantity(series.pinned, series.unit)}"
        lines.append(plain(f"{text}."))
    print_lines(lines)
    rows = (
        [
            local_time(step.measured_at),
            step.job,
            commit_label(step.commit, step.tags),
            show_quantity(step.before, series.unit),
            show_quantity(step.after, series.unit),
            "" if step.change is None else show_change(step.change),
        ]
        for step in history.steps
    )
    header = ["step", "job", "commit", "before", "after", "change"]
    print_table(
        header, rows, "Its history shows no step. A step is detected only after a few runs."
    )


def print_values(points: Sequence[Point], unit: str, *, has_more: bool) -> None:
    """`points` are latest first. They are printed oldest first, like the steps."""
    rows = (
        [
            _local_date(point.measured_at),
            point.job,
            commit_label(point.commit, point.tags),
            show_quantity(point.value, unit),
            ", ".join(
                filter(None, [_PURPOSES.get(point.purpose, point.purpose), _MARKS.get(point.mark)])
            ),
        ]
        for point in reversed(points)
    )
    print_lines([plain("")])
    print_table(["date", "job", "commit", "value", "note"], rows, "It has no values.")
    if has_more:
        cut = f"These are the latest {len(points):,} values. For older ones, raise --limit."
        print_lines([plain(cut, "dim")])


def print_thresholds(thresholds: Sequence[Threshold]) -> None:
    rows = (
        [t.project, t.benchmark or "all", t.metric or "both times", f"{t.percent:g}%"]
        for t in thresholds
    )
    defaults = ", ".join(f"{metric} {rule.floor:.0%}" for metric, rule in RULES.items())
    header = ["project", "benchmark", "metric", "threshold"]
    print_table(header, rows, f"No threshold is set. The defaults are: {defaults}.")


def full_name(cell: CellKey) -> str:
    return f"{cell_label(cell)} on {short_device(cell.device)}"


def _local_date(moment: str) -> str:
    """Unlike `local_time`, it has the year, because a history can span years."""
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M}"


def _baseline_noise_detects(series: Series) -> list[str]:
    """The series' baseline, its noise, and the smallest change that it can detect."""
    if series.baseline is None or series.noise is None or series.detectable is None:
        return ["", "", ""]
    shares = f"{series.noise:.1%}", show_change(series.detectable)
    return [show_quantity(series.baseline, series.unit), *shares]
