"""The table of a job's values, with their changes from the baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from warpwatch.client.typed_client import TypedClient
from warpwatch.model.api.job import StoredJob
from warpwatch.model.api.job_values import BenchmarkValues, CellValues
from warpwatch.model.labels import short_device
from warpwatch.model.result import BUS_BANDWIDTH, RATES
from warpwatch.model.units import show_change, show_count
from warpwatch_dashboard.markup import Content, heading, quiet, show
from warpwatch_dashboard.session.visitor import api
from warpwatch_dashboard.viewmodels.labels import metric_name, metric_options, quantity

from . import badges, pickers
from .tables import MAX_ROWS, Column, table

_MAX_BENCHMARKS = 20
"""How many benchmarks the table reads when none is selected. Each takes one request."""
_MAX_OTHER_METRICS = 4


@dataclass(frozen=True)
class _Row:
    cell: CellValues
    units: dict[str, str]


def job_values(job: StoredJob) -> None:
    """Shows a benchmark menu, and the values of the selected benchmark or of all of them."""
    assert job.id is not None
    client = api()
    first = client.values(job.id, limit=MAX_ROWS)
    heading("Values", "A change is relative to the baseline. Click a cell for all its metrics.")
    has_choice = len(first.benchmarks) > 1
    chosen = pickers.select_benchmark(first.benchmarks, with_all=True) if has_choice else None
    names = [chosen] if chosen else first.benchmarks
    read: list[BenchmarkValues] = []
    for name in names[:_MAX_BENCHMARKS]:
        if sum(len(values.cells) for values in read) < MAX_ROWS:
            is_first = name == first.benchmark
            read.append(first if is_first else client.values(job.id, name, limit=MAX_ROWS))
    rows = [_Row(cell, values.units) for values in read for cell in values.cells]
    rows.sort(key=lambda row: not row.cell.values)
    is_whole = len(read) == len(names) and not any(values.more for values in read)
    table(
        "values",
        _columns(read),
        rows,
        total=None if is_whole or chosen else job.cells_done,
        has_more=bool(chosen) and not is_whole,
        csv_rows=partial(_csv_rows, client, job.id, names),
    )
    if not rows:
        show(quiet(f"There are no results in {show_count(len(read), 'benchmark')}."))


def _columns(read: Sequence[BenchmarkValues]) -> list[Column[_Row]]:
    has_many_devices = len({cell.device for values in read for cell in values.cells}) > 1
    metrics = metric_options(name for values in read for name in _main_metrics(values))
    return [
        Column("Cell", lambda row: badges.cell_link(row.cell, row.cell.result), "long"),
        Column("Device", lambda row: short_device(row.cell.device) if has_many_devices else None),
        Column("Status", lambda row: _status(row.cell)),
        *(column for name in metrics for column in _metric_columns(name)),
    ]


def _main_metrics(values: BenchmarkValues) -> list[str]:
    """Returns the metrics that can raise alerts, and the rates. Without any, the first few."""
    main = [name for name in values.units if name in (*values.compared, *RATES, BUS_BANDWIDTH)]
    return main or list(values.units)[:_MAX_OTHER_METRICS]


def _status(cell: CellValues) -> Content:
    return None if cell.status == "ok" else badges.result_status(cell.status, cell.xfail)


def _metric_columns(metric: str) -> list[Column[_Row]]:
    """A change has no colour, because it may be noise. The job's alerts have the real ones."""

    def value(row: _Row) -> str:
        return quantity(row.cell.values.get(metric), row.units.get(metric))

    def change(row: _Row) -> Content:
        return quiet(show_change(row.cell.changes[metric])) if metric in row.cell.changes else None

    return [Column(metric_name(metric), value, "number"), Column("Change", change, "number")]


def _csv_rows(client: TypedClient, job_id: int, names: Sequence[str]) -> Iterator[object]:
    """Yields a row for each metric of each cell, and one for a cell that has no value."""
    for name in names:
        values = client.values(job_id, name)
        for cell in values.cells:
            start = cell.key_fields() | {"result": cell.result, "status": cell.status}
            if not cell.values:
                yield start
            for metric, value in cell.values.items():
                measured = {"metric": metric, "value": value, "unit": values.units[metric]}
                yield start | measured | {"change": cell.changes.get(metric)}
