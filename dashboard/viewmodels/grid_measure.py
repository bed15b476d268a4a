"""What the Matrix page shows for each cell, and the same as the rows of a download."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from warpwatch.model.api.job_values import BenchmarkValues
from warpwatch.model.cell import MODE_WITHOUT_GRAPHS, PROVIDER
from warpwatch.model.labels import cell_label

from . import grid
from .grid import GridEntry
from .labels import metric_name

Kind = Literal["value", "change", "graphs", "provider"]


@dataclass(frozen=True)
class Measure:
    """A metric's value, its change from the baseline, or a speed-up."""

    values: BenchmarkValues
    kind: Kind
    metric: str
    """Empty if no cell has any value."""
    over: str = ""
    """For the kind `provider`, the provider that the others are compared with."""

    @property
    def unit(self) -> str:
        return self.values.units.get(self.metric, "")

    @property
    def is_rate(self) -> bool:
        return self.values.compared.get(self.metric) == "higher"

    @property
    def caption(self) -> str:
        name = metric_name(self.metric)
        return {
            "value": name or "Statuses",
            "change": f"{name}: change from the baseline",
            "graphs": f"{name}: speed-up from CUDA graphs",
            "provider": f"{name}: speed-up over {self.over}",
        }[self.kind]

    def entries(self) -> list[GridEntry]:
        """Returns an entry for each cell, except for the references of a speed-up."""
        entries = grid.entries(self.values.cells, self.metric, changes=self.kind == "change")
        if self.kind == "graphs":
            return grid.graph_speed_ups(entries, is_rate=self.is_rate)
        if self.kind == "provider":
            others = {entry.position[PROVIDER] for entry in entries} - {self.over}
            references = dict.fromkeys(others, self.over)
            return grid.speed_ups(entries, PROVIDER, references, is_rate=self.is_rate)
        return entries

    def csv_rows(self, job_id: int, entries: Iterable[GridEntry]) -> Iterator[dict[str, object]]:
        """Yields a row for each entry: the cell, its value and unit, and what the page shows."""
        params = list(dict.fromkeys(name for cell in self.values.cells for name in cell.params))
        for entry in entries:
            cell, reference = entry.cell, entry.reference
            row = {"job": job_id, **cell.key_fields(), "status": cell.status}
            row["params"] = dict.fromkeys(params) | cell.params
            row |= {"metric": self.metric, "value": cell.values.get(self.metric), "unit": self.unit}
            if self.kind == "change":
                row["change"] = entry.value
            elif self.kind != "value":
                row["speed_up"] = entry.value
                row["reference"] = reference and cell_label(reference)
                row["reference_value"] = reference and reference.values[self.metric]
            yield row | {"note": entry.why_missing, "result": cell.result}


def providers_of(values: BenchmarkValues) -> list[str]:
    found = grid.dimensions(grid.entries(values.cells, "")).get(PROVIDER, [])
    return [name for name in found if name != grid.ABSENT]


def kinds_of(values: BenchmarkValues) -> dict[str, str]:
    """Returns the label of each kind of measure that the benchmark's cells allow."""
    kinds = {"value": "Value"}
    if values.compared:
        kinds["change"] = "Change from the baseline"
        if any(cell.mode in MODE_WITHOUT_GRAPHS for cell in values.cells):
            kinds["graphs"] = "Speed-up of graphs"
        if len(providers_of(values)) > 1:
            kinds["provider"] = "Speed-up over a provider"
    return kinds
