"""Notes for results that start new series although their benchmark has a history."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime

from warpwatch.model.cell import PROVIDER
from warpwatch.model.json_values import canonical_json
from warpwatch_orchestrator.formats.rows import OCCURRENCE, TEST, Run

from .benchmark_history import HistoryCell

_STORED = datetime.min.replace(tzinfo=UTC)
"""Stands for the time of every result that is already stored."""
# These params have their own notes.
_DISAMBIGUATING_PARAMS = frozenset((TEST, OCCURRENCE))


def notes_on_breaks(benchmark: str, cells: list[HistoryCell]) -> Iterator[str]:
    """Yields a note if the params' names have changed, or a param has a new value in every run."""
    groups: dict[frozenset[str], list[HistoryCell]] = defaultdict(list)
    for cell in cells:
        groups[frozenset(cell.params)].append(cell)
    ends = {names: max(_time(c.latest_run) for c in group) for names, group in groups.items()}
    in_order = sorted(groups, key=lambda names: (ends[names], _latest_result(groups[names])))
    for names, group in groups.items():
        if ends[names] == _STORED:
            continue
        start = min(_STORED if cell.stored else _time(cell.first_run) for cell in group)
        earlier = [old for old in in_order if ends[old] < start]
        changed_names = earlier[-1] ^ names if earlier else frozenset()
        if changed_names - _DISAMBIGUATING_PARAMS:
            yield (
                f'"{benchmark}" has changed its params from {_show_names(earlier[-1])} to '
                f"{_show_names(names)}, so it starts new series. To continue the old ones: "
                + _join_command(benchmark, groups[earlier[-1]], group)
            )
        if varying := _params_that_never_repeat(group):
            flags = " ".join(f"--ignore {name}" for name in varying)
            yield (
                f'"{benchmark}" has a different {" and ".join(varying)} in every run, so no series '
                f"has a second value. To leave out what is not a setting, give {flags}."
            )


def _join_command(benchmark: str, old: list[HistoryCell], new: list[HistoryCell]) -> str:
    """The command that joins the cells. It has VALUE where only the user can know the value."""
    removed, added = _values_of_own_params(old, new), _values_of_own_params(new, old)
    words = ["warpwatch", "series", "join", "--benchmark", benchmark]
    if len(removed) == len(added) == 1 and set.intersection(*removed.values(), *added.values()):
        return shlex.join([*words, "--renamed-param", "=".join([*removed, *added])])
    for flag, params in (("--old-param", removed), ("--new-param", added)):
        for name, values in params.items():
            words += [flag, f"{name}={min(values) if len(values) == 1 else 'VALUE'}"]
    return shlex.join(words)


def _values_of_own_params(own: list[HistoryCell], other: list[HistoryCell]) -> dict[str, set[str]]:
    """The params that the `other` cells lack, each with its values as a user would write them."""
    values = {
        name: [cell.params[name] for cell in own]
        for name in sorted(own[0].params.keys() - other[0].params.keys())
    }
    return {
        name: {value if isinstance(value, str) else canonical_json(value) for value in seen}
        for name, seen in values.items()
    }


def _params_that_never_repeat(cells: list[HistoryCell]) -> list[str]:
    """The params that keep these cells from ever being measured twice."""
    has_repeats = any(c.latest_run and (c.stored or c.first_run != c.latest_run) for c in cells)
    if has_repeats or len({cell.latest_run for cell in cells}) < 2:
        return []
    names = []
    for name in sorted(cells[0].params.keys() - _DISAMBIGUATING_PARAMS - {PROVIDER}):
        uses = {(canonical_json(cell.params[name]), cell.latest_run) for cell in cells}
        if max(Counter(value for value, _ in uses).values()) == 1:
            names.append(name)
    return names


def _time(run: Run | None) -> datetime:
    return run.at if run and run.at else _STORED


def _latest_result(cells: list[HistoryCell]) -> int:
    return max(cell.stored.latest_result if cell.stored else 0 for cell in cells)


def _show_names(names: frozenset[str]) -> str:
    return f"({', '.join(sorted(names))})" if names else "none"
