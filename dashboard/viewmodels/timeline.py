"""Turns series histories into the datasets that `charts/history.py` draws."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from statistics import median
from typing import Any

from warpwatch.model.api.series_history import (
    EnvironmentChange,
    FailedResult,
    PlacedPoint,
    PlacedStep,
    SeriesHistory,
)
from warpwatch.model.units import show_change

from .labels import first_line, listed, quantity, setting, short_commit, status_name

Row = dict[str, Any]
"""One row of a Vega dataset. A chart refers to its keys as field names."""
Datasets = dict[str, list[Row]]

_MAX_DIFFERENCES_IN_TOOLTIP = 8
_STEP_LABELS_THAT_FIT, _NAMED_STEP_LABELS_THAT_FIT, _ENVIRONMENT_LABELS_THAT_FIT = 12, 4, 6
_MAX_NAME_IN_STEP_LABEL = 32
_KINDS_OF_RUN = {"confirmation": "re-run", "bisect": "start of a bisection"}
_EXCLUDED_MARKS: dict[str | None, str] = {
    "pending": "not confirmed yet",
    "stray": "not repeated by its re-runs",
    "machine": "on a slow machine",
}
"""The marks that keep a point out of the baseline, each with the reason to show."""


def is_on_line(point: PlacedPoint) -> bool:
    """True if the point is part of the baseline. The chart's line joins these points."""
    return point.purpose == "tracked" and point.mark not in _EXCLUDED_MARKS


def kind_of_run(record: PlacedPoint | FailedResult) -> str:
    """Returns text such as `tracked`, `re-run, on a slow machine`, or a failure's status."""
    if isinstance(record, FailedResult):
        return status_name(record.status)
    kind = _KINDS_OF_RUN.get(record.purpose, record.purpose)
    return f"{kind}, {_EXCLUDED_MARKS[record.mark]}" if record.mark in _EXCLUDED_MARKS else kind


def starting_level(history: SeriesHistory) -> float:
    """Returns the median of the first five values. It is a divisor, so 0 is replaced by 1."""
    points = list(filter(is_on_line, history.points)) or history.points
    return median([point.value for point in points[:5]] or [0]) or 1.0


def environment_changes(histories: Mapping[str, SeriesHistory]) -> list[EnvironmentChange]:
    """Returns the changes, oldest first. A change that several series share is listed once."""
    changes = (change for history in histories.values() for change in history.environment_changes)
    unique = {(change.job, repr(change.differences)): change for change in changes}
    return sorted(unique.values(), key=lambda change: _millis(change.at))


def datasets(
    histories: Mapping[str, SeriesHistory],
    divisor: Callable[[SeriesHistory], float],
    marked: tuple[int | None, str] | None,
    opened: int | None,
) -> Datasets:
    """Returns the rows of each layer of the chart. Values are divided by `divisor(history)`.

    `points` has every point, with its tooltip. `values` has the points on the line, and `others`
    has the rest. `band` is the noise band. `steps`, `failures` and `environments` are events.
    `marked` and `opened` hold the results that those arguments name: see `history_chart`.
    """
    data: Datasets = defaultdict(list)
    for name, history in histories.items():
        _add_history(data, name, history, divisor(history))
    data["environments"] = list(map(_environment_row, environment_changes(histories)))
    data["opened"] = [row for row in data["points"] if row["result"] == opened]
    result, text = marked or (None, "")
    matches = [row for row in data["points"] + data["failures"] if row["result"] == result]
    # The huge size gives this label priority over those of the steps.
    data["marked"] = [{"at": r["at"], "label": text, "size": 1e300, "row": 0} for r in matches[:1]]
    # A click opens the mark that was drawn last, and a re-run lies almost on top of its first run.
    for marks in (data["points"], data["failures"]):
        marks.sort(key=lambda row: (row["result"] == result, row["is_tracked"]))
    span, is_overlay = time_span(data), len(histories) > 1
    for number, (name, history) in enumerate(histories.items()):
        steps = [_step_row(step, name, number, is_overlay) for step in history.steps]
        labels_that_fit = _NAMED_STEP_LABELS_THAT_FIT if is_overlay else _STEP_LABELS_THAT_FIT
        _hide_overlapping_labels(data["marked"] + steps, span / labels_that_fit)
        data["steps"] += steps
    start = min((row["at"] for row in data["points"] + data["failures"]), default=0)
    for row in data["marked"] + data["steps"]:
        row["is_early"] = row["at"] - start < span / 2
    _hide_overlapping_labels(data["environments"], span / _ENVIRONMENT_LABELS_THAT_FIT)
    return data


def time_span(data: Datasets) -> float:
    """Returns the milliseconds from the first result to the last."""
    times: list[float] = [row["at"] for row in data["points"] + data["failures"]]
    return max(times, default=0) - min(times, default=0)


def value_range(data: Datasets) -> list[float]:
    """Returns what the y axis must span: all values, and the part of the band that is near them."""
    if not (values := [row["y"] for row in data["points"]]):
        return []
    low, high = min(values), max(values)
    margin = max((high - low) / 4, high / 20)
    edges = [row[edge] for row in data["band"] for edge in ("y", "high")]
    bottom = max(low - margin, low / 2)  # Stays positive, for a logarithmic axis.
    top = high + margin
    return [low, high, *(min(max(edge, bottom), top) for edge in edges)]


def _add_history(data: Datasets, name: str, history: SeriesHistory, divisor: float) -> None:
    for point in history.points:
        row = _result_row(name, point, point.subject) | {"y": point.value / divisor}
        text = quantity(point.value, history.series.unit)
        if point.job_value is not None:
            text += f" ({quantity(point.job_value, history.series.unit)} with its re-runs)"
        data["points"].append(row | {"value_text": text})
        if not is_on_line(point):
            data["others"].append(row)
    for failure in history.failures:
        data["failures"].append(_result_row(name, failure) | {"reason": first_line(failure.reason)})
    for order, (segment, at, point) in enumerate(_segments(history)):
        row = {"at": at, "line": name, "segment": segment, "order": order}
        data["values"].append(row | {"y": point.value / divisor})
        if point.low is not None and point.high is not None:
            data["band"].append(row | {"y": point.low / divisor, "high": point.high / divisor})


def _segments(history: SeriesHistory) -> Iterator[tuple[int, float, PlacedPoint]]:
    """Yields each point of the line, after its segment's number and its time.

    A new segment starts after a failure, or when the timer changes.
    """
    failures = sorted(_millis(failure.at) for failure in history.failures)
    timer_changes, timer = 0, None
    for point in filter(is_on_line, history.points):
        if point.timer != timer:
            timer_changes += 1
            timer = point.timer
        at = _millis(point.at)
        yield timer_changes + bisect_left(failures, at), at, point


def _result_row(name: str, record: PlacedPoint | FailedResult, subject: str | None = None) -> Row:
    commit = short_commit(record.commit, record.tags)
    return {
        "at": _millis(record.at),
        "result": record.result,
        "line": name,
        "series": name,
        "is_tracked": record.purpose == "tracked",
        "run": f"job {record.job}, {kind_of_run(record)}",
        "commit": f"{commit} {first_line(subject, 60)}".strip() or "none",
    }


def _step_row(step: PlacedStep, name: str, number: int, is_overlay: bool) -> Row:
    """In an overlay, the label names its series, which is the one at position `number`."""
    size = "" if step.change is None else show_change(step.change)
    label = f"{size} {first_line(name, _MAX_NAME_IN_STEP_LABEL)}" if is_overlay else size
    place = {"at": _millis(step.at), "size": abs(step.change or 0), "row": number}
    return place | {"line": name, "label": label, "step": f"{size} {name}"}


def _environment_row(change: EnvironmentChange) -> Row:
    names = [difference.name for difference in change.differences]
    lines = [
        first_line(f"{difference.name}: {setting(difference.before)} → {setting(difference.after)}")
        for difference in change.differences[:_MAX_DIFFERENCES_IN_TOOLTIP]
    ]
    text = listed(names) if len(names) < 3 else f"{names[0]} and {len(names) - 1} more"
    left_out = len(names) - len(lines)
    tooltip = "; ".join(lines) + (f"; and {left_out} more" if left_out else "")
    return {"at": _millis(change.at), "size": len(names), "label": text, "changed": tooltip}


def _hide_overlapping_labels(rows: list[Row], min_gap: float) -> None:
    """Clears the label of each row that is within `min_gap` of a larger row with a label."""
    labelled: list[float] = []
    for row in sorted(rows, key=lambda row: -row["size"]):
        if any(abs(row["at"] - at) <= min_gap for at in labelled):
            row["label"] = ""
        else:
            labelled.append(row["at"])


def _millis(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp() * 1000
