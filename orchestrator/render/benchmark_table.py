"""Lays out one benchmark's results for `job.py`, with providers and modes side by side.

               torch ────────────────────    triton ───────────────────────────────────
    n            eager  cudagraph  vs eager     eager  cudagraph  vs eager      vs torch
    1024  gpu   2.0 µs     2.0 µs     1.00×    1.0 µs     1.0 µs     1.00×   2.00× 2.00×
          wall  8.0 µs     4.0 µs     2.00×    8.0 µs     4.0 µs     2.00×   1.00× 1.00×

A row is one set of params, and has a line for each metric. A section is a group of columns: the
row labels, or one provider.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from rich.cells import cell_len
from rich.text import Text

from warpwatch.model.api.result import StoredResult
from warpwatch.model.axis_values import show_value
from warpwatch.model.cell import MODES, PROVIDER
from warpwatch.model.json_values import Json, canonical_json
from warpwatch.model.result import FAILURES
from warpwatch.model.units import show_number, show_quantity
from warpwatch_orchestrator.analysis.summaries.graphs import direction

from .terminal import plain

_GAP = 2
_SECTION_GAP = 4
_RATIO_STYLES = {1: "green", 0: "dim", -1: "red"}
_TIMES = ("gpu_time", "wall_time")
_METRIC_LABELS = {
    "gpu_time": "gpu",
    "wall_time": "wall",
    "throughput": "rate",
    "bandwidth": "rate",
    "bus_bandwidth": "bus",
    "rank_spread": "spread",
    "workspace": "workspace",
    "compile_time": "compile",
    "recompiles": "recompiles",
    "graph_breaks": "breaks",
    "graphs_recorded": "graphs",
    "graph_memory": "memory",
    "break_even": "break-even",
}
_RATIO_WIDTH = len("1.00×")
# The job's heading shows these if they are the same in all rows.
_SHOWN_IN_JOB_HEADING = ("variant", "device")

_RowKey = tuple[str, ...]
"""A row's value of each axis, and then its cache state, variant and device."""
_Row = dict[str, dict[str, StoredResult]]
"""A row's results, by provider (as canonical JSON) and then by mode."""


@dataclass(frozen=True)
class _Column:
    heading: str
    cells: list[Text]
    align_left: bool = False

    @cached_property
    def width(self) -> int:
        return max(cell_len(self.heading), *(cell.cell_len for cell in self.cells))


@dataclass(frozen=True)
class _Section:
    """A group of columns under one heading: the row labels, or one provider."""

    heading: str
    columns: list[_Column]

    @cached_property
    def width(self) -> int:
        inner = sum(column.width for column in self.columns) + _GAP * (len(self.columns) - 1)
        return max(inner, cell_len(self.heading))


def benchmark_table(results: Sequence[StoredResult], versus: Json, width: int) -> Iterator[Text]:
    """The lines of the table. Providers that do not fit in `width` continue in a block below.

    `versus` is the provider that the others are compared with. A benchmark with no providers has
    its variants side by side instead.
    """
    axes = list(dict.fromkeys(name for r in results for name in r.params if name != PROVIDER))
    rows, provider_names = _group_into_rows(results, axes)
    if not rows:
        return
    metrics, modes = _metrics_shown(results), _modes_shown(results)
    constants, label_section = _row_labels([*axes, "cache", "variant", "device"], rows, metrics)
    yield Text.assemble(plain(results[0].benchmark, "bold"), "  ", plain(constants, "dim"))

    base = canonical_json(versus)
    if base not in provider_names:
        base = next(iter(provider_names))
    block = [label_section]
    for provider in [base, *(other for other in provider_names if other != base)]:
        section = _provider_section(rows.values(), provider, base, provider_names, modes, metrics)
        needed = sum(s.width + _SECTION_GAP for s in block) + section.width + _GAP
        if len(block) > 1 and needed > width:
            yield from _lines(block)
            block = [label_section]
        block.append(section)
    yield from _lines(block)


def _group_into_rows(
    results: Sequence[StoredResult], axes: Sequence[str]
) -> tuple[dict[_RowKey, _Row], dict[str, str]]:
    """Returns the rows that have any value, and the display name of each provider that ran."""
    has_providers = any(PROVIDER in result.params for result in results)
    by_variant = not has_providers and len({result.variant for result in results}) > 1
    rows: dict[_RowKey, _Row] = {}
    provider_names: dict[str, str] = {}
    for result in results:
        provider = result.variant if by_variant else result.params.get(PROVIDER, "")
        params = (show_value(result.params[axis]) if axis in result.params else "" for axis in axes)
        key = (*params, result.cache or "", "" if by_variant else result.variant, result.device)
        by_mode = rows.setdefault(key, {}).setdefault(canonical_json(provider), {})
        by_mode[result.mode or ""] = result
        if result.status == "ok" or result.status in FAILURES:
            provider_names[canonical_json(provider)] = show_value(provider)
    return {key: row for key, row in rows.items() if _has_metrics(row)}, provider_names


def _row_labels(
    names: Sequence[str], keys: Collection[_RowKey], metrics: Sequence[str]
) -> tuple[str, _Section]:
    """Returns `name=value` for what all rows share, and a section with a column for all else.

    `names` has the name of each part of a key.
    """
    constants, columns = [], []
    for name, values in zip(names, zip(*keys, strict=True), strict=True):
        if len(set(values)) > 1:
            blank_lines = [""] * (len(metrics) - 1)
            cells = [plain(text) for value in values for text in (value, *blank_lines)]
            columns.append(_Column(name, cells, align_left=True))
        elif values[0] and name not in _SHOWN_IN_JOB_HEADING:
            constants.append(f"{name}={values[0]}")
    metric_labels = [plain(_METRIC_LABELS.get(metric, metric), "dim") for metric in metrics]
    columns.append(_Column("", metric_labels * len(keys), align_left=True))
    return " ".join(constants), _Section("", columns)


def _modes_shown(results: Sequence[StoredResult]) -> list[str]:
    """The modes that ran: warpwatch's own in their usual order, and then any imported ones."""
    used = dict.fromkeys(r.mode or "" for r in results if r.metrics or r.status in FAILURES)
    return [*(m for m in MODES if m in used), *(m for m in used if m not in MODES)]


def _metrics_shown(results: Sequence[StoredResult]) -> list[str]:
    """Imported metrics that are watched come first. Others show only if there is nothing else."""
    imported = {n: m for r in results for n, m in r.metrics.items() if n not in _METRIC_LABELS}
    watched = [name for name, metric in imported.items() if metric.better]
    known = [name for name in _METRIC_LABELS if any(_has_value(result, name) for result in results)]
    return [*watched, *known] or list(imported)


def _has_value(result: StoredResult, metric: str) -> bool:
    """False for a zero, so that a count which is zero for every cell gets no line."""
    return metric in result.metrics and result.metrics[metric].value > 0


def _has_metrics(row: _Row) -> bool:
    return any(result.metrics for by_mode in row.values() for result in by_mode.values())


def _provider_section(
    rows: Iterable[_Row],
    provider: str,
    base: str,
    names: dict[str, str],
    modes: Sequence[str],
    metrics: list[str],
) -> _Section:
    """A provider's columns: values by mode, and speed-ups over the first mode and over `base`."""
    # For each line: this provider's results by mode, those of `base`, and the line's metric.
    lines = [(row.get(provider, {}), row.get(base, {}), name) for row in rows for name in metrics]
    columns = []
    for mode in modes:
        columns.append(_Column(mode, [_value(own.get(mode), name) for own, _, name in lines]))
        if mode != modes[0]:
            ratios = [_speed_up(own.get(modes[0]), own.get(mode), name) for own, _, name in lines]
            columns.append(_Column(f"vs {modes[0]}", ratios))
    if provider != base:
        ratios = [_speed_ups_by_mode(other, own, name, modes) for own, other, name in lines]
        columns.append(_Column(f"vs {names[base]}", ratios))
    return _Section(names[provider], columns)


def _speed_ups_by_mode(
    base: dict[str, StoredResult], own: dict[str, StoredResult], name: str, modes: Sequence[str]
) -> Text:
    if not _is_primary(name, *own.values(), *base.values()):
        return Text()
    missing = plain("-".rjust(_RATIO_WIDTH), "dim")
    return Text(" ").join(
        _speed_up(base.get(mode), own.get(mode), name) or missing for mode in modes
    )


def _is_primary(name: str, *results: StoredResult) -> bool:
    """True if the metric is a time or is watched. Those are compared, and are not dimmed."""
    return name in _TIMES or any(name in r.metrics and r.metrics[name].better for r in results)


def _value(result: StoredResult | None, name: str) -> Text:
    if result and name in result.metrics:
        text = show_quantity(result.metrics[name].value, result.metrics[name].unit)
        if share := result.metrics.get(f"{name}_share"):
            text += f" {show_quantity(share.value, share.unit):>4}"
        if not _is_primary(name, result):
            return plain(text, "dim")
        marks = "~" if result.disturbed else ""  # The legend in `job.py` explains both marks.
        if result.compatibility == "ptx":
            marks += "*"
        return plain(marks + text, "yellow" if marks else "")
    if name in _METRIC_LABELS and name not in _TIMES:
        return Text()
    if result and result.xfail:
        return plain("xfail", "dim")
    return plain("failed", "red") if result and result.status in FAILURES else plain("-", "dim")


def _speed_up(base: StoredResult | None, other: StoredResult | None, name: str) -> Text:
    if not (base and other and _is_primary(name, base)):
        return Text()
    if not (_has_value(base, name) and _has_value(other, name)):
        return Text()
    if name == "gpu_time" and base.timer != other.timer:
        return Text()  # Values from different timers cannot be compared.
    ratio = base.metrics[name].value / other.metrics[name].value
    ratio = 1 / ratio if base.metrics[name].better == "higher" else ratio
    return plain(f"{show_number(ratio)}×".rjust(_RATIO_WIDTH), _RATIO_STYLES[direction(ratio)])


def _lines(block: list[_Section]) -> Iterator[Text]:
    """Lays out sections side by side: their headings, the column headings, and the rows."""

    def join_sections(parts: list[Text]) -> Text:
        joined = Text(" " * _GAP) + Text(" " * _SECTION_GAP).join(parts)
        joined.rstrip()
        return joined

    def join_columns(section: _Section, texts: list[Text]) -> Text:
        padded = [
            _pad(t, c.width, c.align_left) for t, c in zip(texts, section.columns, strict=True)
        ]
        return _pad(Text(" " * _GAP).join(padded), section.width, align_left=False)

    def ruled_heading(section: _Section) -> Text:
        length = section.width - cell_len(section.heading) - 1
        rule = f" {'─' * length}" if section.heading and length > 0 else ""
        title = Text.assemble(plain(section.heading, "bold cyan"), (rule, "dim"))
        return _pad(title, section.width, align_left=True)

    if any(section.heading for section in block):
        yield join_sections([ruled_heading(section) for section in block])
    if any(column.heading for section in block for column in section.columns):
        yield join_sections(
            [join_columns(s, [plain(c.heading, "dim") for c in s.columns]) for s in block]
        )
    for index in range(len(block[0].columns[0].cells)):
        yield join_sections(
            [join_columns(s, [column.cells[index] for column in s.columns]) for s in block]
        )


def _pad(text: Text, width: int, align_left: bool) -> Text:
    space = Text(" " * max(width - text.cell_len, 0))
    return Text.assemble(text, space) if align_left else Text.assemble(space, text)
