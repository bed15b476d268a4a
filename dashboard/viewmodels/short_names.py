"""Short names for series or cells that are shown together."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from warpwatch.model.axis_values import show_value
from warpwatch.model.cell_key import CellKey
from warpwatch.model.labels import cell_label


def short_names(cells: Sequence[CellKey]) -> list[str]:
    """Returns a unique name for each cell, made of the parts that the cells do not all share."""
    all_parts = [_parts(cell) for cell in cells]
    counts = Counter(pair for parts in all_parts for pair in parts.items())
    shared = {key for (key, _), count in counts.items() if count == len(cells)}
    names, last = [], _axes_that_follow_the_benchmark(all_parts)
    for cell, parts in zip(cells, all_parts, strict=True):
        keys = sorted((key for key in parts if key not in shared), key=last.__contains__)
        words = filter(None, map(parts.get, keys))
        names.append(" ".join(words) or cell_label(cell))
    return [f"{name} ({i})" if names.count(name) > 1 else name for i, name in enumerate(names, 1)]


def benchmark_in_a_menu(name: str) -> str:
    """Puts the file last, because a menu cuts off long names, and many start with the same file."""
    file, separator, rest = name.partition("::")
    return f"{rest} · {file}" if separator else name


def _axes_that_follow_the_benchmark(all_parts: Sequence[dict[str, str | None]]) -> set[str]:
    """Returns the axes with one value in each benchmark. They go last, where a name may be cut."""
    values = defaultdict(set)
    for parts in all_parts:
        for key, text in parts.items():
            values[parts["file"], parts["benchmark"], key].add(text)
    varying = {key for (_, _, key), texts in values.items() if len(texts) > 1}
    return {key for _, _, key in values if key.startswith("axis ")} - varying if varying else set()


def _parts(cell: CellKey) -> dict[str, str | None]:
    """Returns the words of a full name. Only some records have a project and a metric."""
    *file, benchmark = cell.benchmark.split("::", 1)
    return (
        {name: getattr(cell, name, None) for name in ("project", "metric")}
        | {"file": "".join(file), "benchmark": benchmark}
        | {f"axis {axis}": f"{axis}={show_value(value)}" for axis, value in cell.params.items()}
        | {"mode": cell.mode, "cache": cell.cache, "variant": cell.variant}
        | {"device": cell.device.removeprefix("NVIDIA ")}
    )
