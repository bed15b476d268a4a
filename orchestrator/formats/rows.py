"""`ImportedRow`, which every reader yields, and the rules that apply to rows of any format."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import lru_cache
from statistics import median
from typing import NamedTuple

from warpwatch.authoring.definition import RESERVED_AXES
from warpwatch.model.json_values import Json, canonical_json
from warpwatch.model.result import Metric, Status
from warpwatch.repository.git import Commit

from .dates import parse_date_or_none

TEST, OCCURRENCE = "test", "occurrence"
"""The params that separate different benchmarks of the same name."""
MAX_REPEAT_RATIO = 2
"""Values of one name that differ by this factor are not taken as repeats of one benchmark."""
ANSI_COLOR = re.compile(r"\x1b\[[\d;]*m")

_MAX_NAME_LENGTH = 1000
_PLAIN_TYPES = frozenset((int, str, bool))


class Run(NamedTuple):
    """One run of another tool. Its rows become one job."""

    at: datetime | None = None
    """The run's date. If it is None, the import uses `--date` or the current time."""
    commit: Commit | None = None
    branch: str | None = None
    dirty: bool | None = None
    label: str = ""
    """Separates two runs that have the same time and commit."""
    is_untracked: bool = False
    """True if the file says that the run must stay out of baselines."""
    tags: tuple[str, ...] = ()
    """The git tags of `commit`."""


class Disambiguator(NamedTuple):
    """What separates a row from other benchmarks with the same name and params, in any import.

    Most rows that have one never need it. `app/imports/matching/name_clashes.py` decides.
    """

    param: str
    """`TEST` or `OCCURRENCE`. The row gets this param, with `value`, if it needs its own cell."""
    value: Json
    declared_in: str
    """The test's file, or the row's position among the rows of that name."""
    run_values: Sequence[float | None] = ()
    """The main values of all the rows of that name in this run. Empty if there is only one."""
    may_have_been_merged: bool = False
    """True if a stored series may hold the median of those rows."""


@dataclass(slots=True)
class ImportedRow:
    """The result of one cell in one run, as a file gives it."""

    benchmark: str
    params: dict[str, Json]
    metrics: dict[str, Metric]
    """In base units: see `Unit.of`. Only a metric that has a `better` direction raises alerts."""
    run: Run = Run()  # noqa: RUF009 (it is immutable)
    status: Status = "ok"
    reason: str | None = None
    device: str | None = None
    host_cpu: str | None = None
    """The machine's CPU. It is used as the device if neither the file nor `--device` names one."""
    mode: str | None = None
    cache: str | None = None
    variant: str = "default"
    timer: str | None = None
    """The name of the tool that measured the row."""
    measured_at: datetime | None = None
    """Only for a file that gives each row its own time. The date of a whole run is `run.at`."""
    measurement_key: str | None = None
    """Text that separates this measurement from others of its cell, and stays the same when the
    file grows. It replaces the time, or an undated file's digest, in the row's fingerprints."""
    samples: Mapping[str, Sequence[float]] = field(default_factory=dict)
    environment: Mapping[str, Json] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    disambiguator: Disambiguator | None = None
    written_params: dict[str, Json] | None = field(default=None, compare=False)
    """The params as the file spells them, if they differ. Each spelling gets a fingerprint."""
    written_device: str | None = None
    """The device as the file spells it, if that differs from `device`."""
    merged_row: "ImportedRow | None" = None
    """If several benchmarks have this name: their median, whose fingerprint a store may hold."""
    is_result: bool = True
    """False for a row that is not stored, and only counts towards `file_digest`."""


def one_line(text: str) -> str:
    """The text as one printable line of limited length, for use as a name."""
    if not text.isprintable():
        printable = (c if c.isprintable() else " " for c in ANSI_COLOR.sub("", text))
        text = " ".join("".join(printable).split())
    return text.strip()[:_MAX_NAME_LENGTH]


def known_text(value: Json) -> str | None:
    """The value as one line, or None if it is not text or is a placeholder such as "unknown"."""
    text = one_line(value) if isinstance(value, str) else ""
    return None if text.lower() in ("", "unknown", "unversioned", "none", "n/a") else text


def parse_commit(sha: Json, time: Json = None, message: Json = None) -> Commit | None:
    """The commit, or None if `sha` is missing or is a placeholder."""
    if not (name := known_text(sha)):
        return None
    subject = message.partition("\n")[0] if isinstance(message, str) else ""
    return Commit(name[:200], parse_date_or_none(time), depth=0, subject=one_line(subject)[:200])


def parse_branch(value: Json) -> str | None:
    name = known_text(value)
    if name is None or name in ("HEAD", "(detached head)", "(unknown)"):
        return None
    return name.removeprefix("refs/heads/")


def map_scalars(function: Callable[[Json], Json], value: Json) -> Json:
    """A copy of the JSON value, with `function` applied to everything but its lists and objects."""
    if isinstance(value, dict):
        return {name: map_scalars(function, inner) for name, inner in value.items()}
    return [map_scalars(function, v) for v in value] if isinstance(value, list) else function(value)


def benchmark_and_params(row: ImportedRow) -> str:
    """A key that is equal for rows that have the same benchmark and params."""
    return canonical_json([row.benchmark, row.params])


def main_value(row: ImportedRow) -> float | None:
    """The value of the row's first metric, if that is positive and finite."""
    for metric in row.metrics.values():
        return metric.value if 0 < metric.value < math.inf else None
    return None


def log_distance(one: float | None, other: float | None) -> float:
    """The logarithm of the ratio between two values. Infinite if either is missing."""
    if one is None or other is None or min(one, other) <= 0:
        return math.inf
    return abs(math.log(one) - math.log(other))


def unwatch_rates(metrics: dict[str, Metric]) -> dict[str, Metric]:
    """If a time is watched, stops watching rates and speed-ups: they would repeat its alerts."""
    if not any(metric.unit == "s" and metric.better for metric in metrics.values()):
        return metrics
    return {n: replace(m, better=None) if m.better == "higher" else m for n, m in metrics.items()}


def sanitize(row: ImportedRow, ignore: Sequence[str] = ()) -> ImportedRow:
    """Makes the row's names storable, and removes impossible values and the params in `ignore`."""
    row.benchmark = one_line(row.benchmark) or "(no name)"
    row.params = _storable_params(row.params, ignore)
    if row.written_params is not None:
        row.written_params = _storable_params(row.written_params, ignore)
    if row.disambiguator and row.disambiguator.param in ignore:
        row.disambiguator = None
    if row.status != "ok":
        row.metrics, row.samples, row.reason = {}, {}, row.reason or "no reason given"
    elif not row.metrics:
        row.status, row.reason = "skipped", "it has no value"
    for metric in row.metrics.values():
        if not 0 < metric.value < math.inf and _is_impossible(metric):
            _remove_impossible_values(row)
            break
    if row.samples:
        finite = {name: list(filter(math.isfinite, v)) for name, v in row.samples.items()}
        row.samples = {name: v for name, v in finite.items() if name in row.metrics and len(v) > 1}
    return row


def merge_rows(rows: Sequence[ImportedRow]) -> ImportedRow:
    """Merges the rows of one cell in one run. A repeated metric gets the median of its values."""
    if len(rows) == 1:
        return rows[0]
    good = [row for row in rows if row.status == "ok"] or [rows[0]]
    metrics, samples = {}, dict[str, list[float]]()
    for name in dict.fromkeys(name for row in good for name in row.metrics):
        first = next(row.metrics[name] for row in good if name in row.metrics)
        repeats = [r for r in good if name in r.metrics and r.metrics[name].unit == first.unit]
        metrics[name] = replace(first, value=median(row.metrics[name].value for row in repeats))
        values = [v for row in repeats for v in row.samples.get(name, [row.metrics[name].value])]
        if len(values) > 1:
            samples[name] = values
    failures = (f"{r.status}: {r.reason}" for r in rows if r.status not in ("ok", good[0].status))
    warnings = list(dict.fromkeys([*(text for row in good for text in row.warnings), *failures]))
    return replace(good[0], metrics=unwatch_rates(metrics), samples=samples, warnings=warnings)


def _storable_params(params: dict[str, Json], ignore: Sequence[str]) -> dict[str, Json]:
    """The params without those in `ignore`. A reserved name such as `mode` becomes `mode_`."""
    if not ignore and _are_plain(*params) and _PLAIN_TYPES.issuperset(map(type, params.values())):
        return params
    kept = ((one_line(str(name)), value) for name, value in params.items() if name not in ignore)
    return {f"{n}_" if n in RESERVED_AXES else n: map_scalars(_finite, v) for n, v in kept}


@lru_cache(maxsize=1024)
def _are_plain(*names: Json) -> bool:
    return all(name == one_line(str(name)) and name not in RESERVED_AXES for name in names)


def _finite(value: Json) -> Json:
    """JSON cannot hold NaN or infinity, so those become text."""
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _is_impossible(metric: Metric) -> bool:
    """True for NaN, infinity, a time or rate of zero, and a negative time or watched value."""
    if metric.value == 0:
        return metric.unit == "s" or metric.better == "higher"
    must_be_positive = metric.unit == "s" or metric.better is not None
    return not math.isfinite(metric.value) or (metric.value < 0 and must_be_positive)


def _remove_impossible_values(row: ImportedRow) -> None:
    """Tools write such values for a failed run. The row fails if it loses all watched metrics."""
    bad = {name: metric for name, metric in row.metrics.items() if _is_impossible(metric)}
    good = {name: metric for name, metric in row.metrics.items() if name not in bad}
    problems = [f"its {name} is {m.value:g} {m.unit}".strip() for name, m in bad.items()]
    lost_watched = any(metric.better for metric in bad.values())
    has_watched = any(metric.better for metric in good.values())
    if not good or (lost_watched and not has_watched):
        row.status, row.reason, row.metrics = "error", problems[0], {}
    else:
        row.metrics, row.warnings = good, [*row.warnings, *(f"{p}: left out" for p in problems)]
