"""Gives each of one benchmark's cells a position and a number, for heat maps and scaling curves.

A dimension is one of the benchmark's params, or the mode, cache, variant or device. Every cell has
a value in every dimension, and no two cells have the same position.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from warpwatch.model.api.job_values import CellValues
from warpwatch.model.axis_values import show_value
from warpwatch.model.cell import MODE_WITHOUT_GRAPHS
from warpwatch.model.json_values import Json, canonical_json
from warpwatch.model.result import FAILURES

from .labels import status_name

NON_PARAMS = ("mode", "cache", "variant", "device")
ABSENT = "(none)"
"""A cell's value in a dimension that only other cells have."""
EVERY_VALUE = "*"
"""Stands for all the values of a dimension in a URL, so no cell has it."""


@dataclass(frozen=True)
class GridEntry:
    """One cell's position in the grid, and the number to show there."""

    cell: CellValues
    position: dict[str, str]
    """The cell's value in each dimension, as text."""
    value: float | None
    why_missing: str | None = None
    """What to show if there is no `value`."""
    reference: CellValues | None = None
    """For a speed-up, the cell that this one is compared with."""

    @property
    def has_failed(self) -> bool:
        return self.cell.status in FAILURES


def entries(cells: Sequence[CellValues], metric: str, *, changes: bool = False) -> list[GridEntry]:
    """Returns each cell's value of `metric`, or with `changes` its change from the baseline."""
    cell_entries = []
    for cell, position in zip(cells, _positions(cells), strict=True):
        value = (cell.changes if changes else cell.values).get(metric)
        why = None
        if value is None and cell.status != "ok":
            why = status_name(cell.status)
        elif value is None:
            why = "no baseline" if changes and metric in cell.values else "no value"
        cell_entries.append(GridEntry(cell, position, value, why))
    return cell_entries


def _positions(cells: Sequence[CellValues]) -> list[dict[str, str]]:
    params = list(dict.fromkeys(name for cell in cells for name in cell.params))
    columns: dict[str, list[str]] = {}
    for param in params:
        name = param
        while not name or name in (*NON_PARAMS, *columns) or (name != param and name in params):
            name = f"params.{name}"
        columns[name] = _texts([cell.params for cell in cells], param)
    for name in NON_PARAMS:
        fields = [{name: value} if (value := getattr(cell, name)) else {} for cell in cells]
        columns[name] = _texts(fields, name)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _texts(records: Sequence[Mapping[str, Json]], name: str) -> list[str]:
    """Returns each record's value of `name` as text.

    If two values would look the same, such as 1 and "1", all the values are written as JSON.
    """
    keys = [canonical_json(record[name]) if name in record else ABSENT for record in records]
    pairs = zip(keys, records, strict=True)
    plain = {key: show_value(record[name]) for key, record in pairs if name in record}
    is_clear = len({*plain.values()} - {"", ABSENT, EVERY_VALUE}) == len(plain)
    return [plain.get(key, key) for key in keys] if is_clear else keys


def speed_ups(
    measured: Sequence[GridEntry],
    dimension: str,
    references: Mapping[str, str],
    *,
    is_rate: bool = False,
) -> list[GridEntry]:
    """Returns how many times faster each entry is than its reference entry.

    `references` maps a value of `dimension` to the value to compare with, such as "triton" to
    "torch". Entries whose value is not in `references` are left out. A param that only one of the
    two has, such as Triton's block size, is not matched. If that leaves several reference entries,
    the fastest is used.
    """
    groups = defaultdict(list)
    for entry in measured:
        groups[entry.position.get(dimension, ABSENT)].append(entry)
    ratios = {}
    for value, name in references.items():
        shared = sorted(
            used_dimensions(groups[value]) & used_dimensions(groups[name]) - {dimension}
        )
        candidates = defaultdict(list)
        for entry in groups[name]:
            candidates[tuple(map(entry.position.get, shared))].append(entry)
        for entry in groups[value]:
            matches = candidates[tuple(map(entry.position.get, shared))]
            ratios[id(entry)] = _speed_up(entry, matches, name, is_rate)
    return [ratios[id(entry)] for entry in measured if id(entry) in ratios]


def _speed_up(
    entry: GridEntry, candidates: Sequence[GridEntry], name: str, is_rate: bool
) -> GridEntry:
    timed = [candidate for candidate in candidates if (candidate.value or 0) > 0]
    if entry.value and entry.value > 0 and timed:
        fastest = (max if is_rate else min)(timed, key=lambda candidate: candidate.value or 0)
        assert fastest.value is not None
        ratio = entry.value / fastest.value if is_rate else fastest.value / entry.value
        return replace(entry, value=ratio, reference=fastest.cell)
    why = "no time"
    if not timed:
        why = f"{name}: {(candidates[0].why_missing or 'no time') if candidates else 'not run'}"
    return replace(entry, value=None, why_missing=entry.why_missing or why)


def graph_speed_ups(measured: Sequence[GridEntry], *, is_rate: bool = False) -> list[GridEntry]:
    """Returns the speed-up of each mode that uses CUDA graphs over the same mode without them."""
    return speed_ups(measured, "mode", MODE_WITHOUT_GRAPHS, is_rate=is_rate)


def used_dimensions(entries: Iterable[GridEntry]) -> set[str]:
    """Returns the dimensions in which at least one of the entries has a value."""
    return {name for entry in entries for name, value in entry.position.items() if value != ABSENT}


def dimensions(entries: Sequence[GridEntry]) -> dict[str, list[str]]:
    """Returns each dimension's values. Numbers are sorted, and other values keep their order."""
    values: dict[str, dict[str, None]] = {}
    for entry in entries:
        for name, value in entry.position.items():
            values.setdefault(name, {})[value] = None
    ordered = {}
    for name, seen in values.items():
        present = [value for value in seen if value != ABSENT]
        absent = [ABSENT] if ABSENT in seen else []
        ordered[name] = absent + (sorted(present, key=float) if are_numbers(present) else present)
    return ordered


def are_numbers(texts: Sequence[str]) -> bool:
    """True if each text is a number that a chart can place: not NaN, infinite or huge."""
    try:
        return all(abs(float(text)) < 1e300 for text in texts)
    except ValueError:
        return False
