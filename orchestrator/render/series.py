"""Prints series, their steps, and thresholds on the terminal."""

from collections.abc import Sequence

from warpwatch.model.api.series import Series, Steps
from warpwatch.model.api.threshold import Threshold
from warpwatch.model.labels import cell_label, commit_label, short_device
from warpwatch.model.units import show_change, show_quantity
from warpwatch_orchestrator.model.metric_rules import RULES, is_watched

from .lists import local_time, print_table
from .terminal import plain, print_lines


def print_series(all_series: Sequence[Series], *, has_more: bool, watched_only: bool) -> None:
    rows = (
        [series.id, series.project, series.metric, *_baseline_noise_detects(series), _name(series)]
        for series in all_series
        if is_watched(series.metric, series.better) or not watched_only
    )
    header = ["series", "project", "metric", "baseline", "noise", "detects", "cell"]
    print_table(header, rows, "No series matches. To create some: warpwatch run builtin:smoke")
    if has_more:
        print_lines([plain("There are more: filter with --benchmark, or raise --limit.", "dim")])


def print_steps(history: Steps) -> None:
    series = history.series
    lines = [plain(f"Series {series.id}: {series.metric} of {_name(series)}", "bold")]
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


def print_thresholds(thresholds: Sequence[Threshold]) -> None:
    rows = (
        [t.project, t.benchmark or "all", t.metric or "both times", f"{t.percent:g}%"]
        for t in thresholds
    )
    defaults = ", ".join(f"{metric} {rule.floor:.0%}" for metric, rule in RULES.items())
    header = ["project", "benchmark", "metric", "threshold"]
    print_table(header, rows, f"No threshold is set. The defaults are: {defaults}.")


def _name(series: Series) -> str:
    return f"{cell_label(series)} on {short_device(series.device)}"


def _baseline_noise_detects(series: Series) -> list[str]:
    """The series' baseline, its noise, and the smallest change that it can detect."""
    if series.baseline is None or series.noise is None or series.detectable is None:
        return ["", "", ""]
    shares = f"{series.noise:.1%}", show_change(series.detectable)
    return [show_quantity(series.baseline, series.unit), *shares]
