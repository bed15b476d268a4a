"""The filters of the Series page, and the names of the series that it overlays."""

from collections.abc import Sequence

from warpwatch.axes import show
from warpwatch.labels import short_device
from warpwatch.records import Json, canonical
from warpwatch_dashboard.words import Record, cell_name

FILTERS = {"mode": "modes", "cache": "caches", "variant": "variants", "device": "devices"}
"""Each with its name among the API's facets."""


def param(axis: str, value: Json) -> str:
    return f"{axis}={canonical(value)}"


def filters_for(cell: Record) -> Record:
    """The query that finds that cell's series."""
    params = [param(axis, value) for axis, value in cell["params"].items()]
    return {"benchmark": cell["benchmark"], "param": params} | {f: cell[f] for f in FILTERS}


def has_params(series: Record, chosen: Sequence[str]) -> bool:
    """Of several values of one axis, any will do."""
    own = {param(axis, value) for axis, value in series["params"].items()}
    axes = {text.partition("=")[0] for text in chosen}
    return axes == {text.partition("=")[0] for text in own.intersection(chosen)}


def telling_apart(found: Sequence[Record]) -> list[str]:
    """A name for each, with only what the others do not all share."""
    described = [
        {"": series["benchmark"], "project": series["project"]}
        | {f"axis {axis}": f"{axis}={show(value)}" for axis, value in series["params"].items()}
        | {name: series[name] for name in ("mode", "cache", "variant", "metric")}
        | {"device": series["device"].removeprefix("NVIDIA ")}
        for series in found
    ]
    differing = {k for one in described for k in one if any(o.get(k) != one[k] for o in described)}
    names = [" ".join(v for k, v in one.items() if k in differing and v) for one in described]
    return [
        f"{name} (series {series['id']})" if names.count(name) > 1 else name or cell_name(series)
        for name, series in zip(names, found, strict=True)
    ]


def whole_name(series: Record) -> str:
    return f"{cell_name(series)} on {short_device(series['device'])}"
