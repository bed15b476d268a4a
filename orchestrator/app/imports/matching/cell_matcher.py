"""`CellMatcher`, which rewrites a row's device and params to those of the series it continues."""

import marshal
import shlex
from collections.abc import Hashable
from functools import cache, cached_property

from warpwatch.model.axis_values import show_params
from warpwatch.model.json_values import Json
from warpwatch_orchestrator.formats.rows import ImportedRow, Run, main_value
from warpwatch_orchestrator.store.imports.known_cells import KnownCells

from .benchmark_history import BenchmarkHistory, DeviceCells, HistoryCell, are_identical, without
from .device_matcher import DeviceMatcher
from .header_case import HeaderCase
from .history_breaks import notes_on_breaks
from .name_clashes import choose_cell
from .param_keys import fold_name, meaning_key

_MAX_NOTES = 20
# To bound memory, the cache of matches is emptied at this size, and further new cells are not kept.
_MAX_MATCHES, _MAX_NEW_CELLS = 50_000, 100_000
# An outcome is a value that a file lists among the settings but that the run produced, such as the
# number of tokens generated. Readers leave outcomes out of `params`, but a stored series may have
# one. If that series has this many results, the outcome is constant, and the series is continued.
_MIN_RESULTS_OF_CONSTANT_OUTCOME = 3


class CellMatcher:
    """Matches the rows of one import, or of one run of a command, and collects notes about them."""

    def __init__(self, known_cells: KnownCells) -> None:
        self._known_cells, self._new_cells = known_cells, 0
        self._histories: dict[str, BenchmarkHistory] = {}
        self._matches: dict[Hashable, tuple[HistoryCell, bool]] = {}
        """Each matched cell, and whether its params differ from the row's."""
        self._matches_without_outcomes: dict[Hashable, HistoryCell | None] = {}
        self._notes: dict[str, None] = {}
        self.header_case = cache(lambda benchmark: HeaderCase(self._history(benchmark).stored))
        """Returns the benchmark's `HeaderCase`."""
        self.device_matcher = cache(
            lambda benchmark: DeviceMatcher(
                self._history(benchmark).stored, known_cells, self._note
            )
        )
        """Returns the benchmark's `DeviceMatcher`."""

    def match_params(self, row: ImportedRow, device: str, run: Run) -> None:
        """Sets the row's params to those of its cell on that device."""
        if row.disambiguator:
            cells = self._history(row.benchmark).devices[device]
            cell = choose_cell(row, row.disambiguator, cells, self._known_cells, self._note)
            differs = True
        else:
            key = (row.benchmark, device, marshal.dumps(row.written_params or row.params, 2))
            cell, differs = self._matches.get(key) or self._match_and_cache(key, row, device, run)
        cell.latest_value = main_value(row)
        if cell.latest_run is not run:
            cell.first_run, cell.latest_run = cell.first_run or run, run
        if differs:
            if row.written_params is None:
                row.written_params = row.params
            in_file_order = {name: cell.params[name] for name in row.params if name in cell.params}
            row.params = in_file_order | cell.params

    def notes(self) -> list[str]:
        """The notes for the user. Call this after the last row."""
        for benchmark, history in self._histories.items():
            for cells in history.devices.values():
                for text in notes_on_breaks(benchmark, cells.cells):
                    self._note(text)
        return list(self._notes)

    def _match_and_cache(
        self, key: Hashable, row: ImportedRow, device: str, run: Run
    ) -> tuple[HistoryCell, bool]:
        cells = self._history(row.benchmark).devices[device]
        if not (cell := self._find_cell(row, cells, run)):
            self._new_cells += 1
            is_kept = self._new_cells <= _MAX_NEW_CELLS
            cell = cells.add(row.params) if is_kept else HistoryCell(row.params)
        if len(self._matches) > _MAX_MATCHES:
            self._matches.clear()
        differs = cell.params is not row.params and not are_identical(cell.params, row.params)
        self._matches[key] = cell, differs
        return cell, differs

    def _find_cell(self, row: ImportedRow, cells: DeviceCells, run: Run) -> HistoryCell | None:
        """Looks for the params as written, then as parsed, then for any with the same meaning."""
        written = row.written_params or row.params
        if outcomes := frozenset(written.keys() - row.params.keys()):
            names = ", ".join(sorted(outcomes))
            self._note(f"these are outcomes of a run, and do not start new series: {names}.")
        if written is row.params and not cells.find_similar(written):
            return None
        exact = cells.find_exact(written)
        if not outcomes:
            exact = exact or cells.find_exact(row.params)
            return exact or self._find_same_meaning(row, cells, outcomes, run)
        if exact and self._result_count(exact) >= _MIN_RESULTS_OF_CONSTANT_OUTCOME:
            return exact
        # Outcomes differ in every run, so this search is cached under a key that leaves them out.
        key, matches = (cells, repr(row.params), outcomes), self._matches_without_outcomes
        matches[key] = matches.get(key) or self._find_same_meaning(row, cells, outcomes, run)
        return matches[key]

    def _find_same_meaning(
        self, row: ImportedRow, cells: DeviceCells, outcomes: frozenset[str], run: Run
    ) -> HistoryCell | None:
        """The cell whose params mean the same. Of several, the one with the most results."""
        similar, wanted = cells.find_similar(row.params, outcomes), meaning_key(row.params)
        # Two spellings in one run, such as 1 and 1.0 in JSON, are two cells.
        of_other_runs = [cell for cell in similar if cell.latest_run is not run]
        candidates = similar if outcomes else of_other_runs
        same = [c for c in candidates if meaning_key(without(c.params, outcomes)) == wanted]
        if not same:
            if of_other_runs:
                self._note(
                    f'"{_label(row, row.params)}" starts a new series. If it is '
                    f'"{_label(row, of_other_runs[0].params)}", write it that way, or see '
                    "`warpwatch series join`."
                )
            return None
        cell = same[0] if len(same) == 1 else max(reversed(same), key=self._result_count)
        if cell.params != row.params:
            self._note(f'"{_label(row, row.params)}" continues "{_label(row, cell.params)}".')
        return cell

    def _result_count(self, cell: HistoryCell) -> int:
        return self._known_cells.result_count(cell.stored) if cell.stored else 0

    def _history(self, benchmark: str) -> BenchmarkHistory:
        if benchmark not in self._histories:
            self._histories[benchmark] = BenchmarkHistory(self._known_cells.of_benchmark(benchmark))
            if benchmark not in self._known_cells.benchmarks:
                similar = self._by_folded_name.setdefault(fold_name(benchmark), benchmark)
                if similar != benchmark:
                    flags = shlex.join(["--benchmark", benchmark, "--renamed-from", similar])
                    self._note(
                        f'"{benchmark}" starts new series. If it is "{similar}", write it that '
                        f"way, or join them: warpwatch series join {flags}"
                    )
        return self._histories[benchmark]

    @cached_property
    def _by_folded_name(self) -> dict[str, str]:
        return {fold_name(name): name for name in self._known_cells.benchmarks}

    def _note(self, text: str) -> None:
        if len(self._notes) < _MAX_NOTES:
            self._notes[text] = None


def _label(row: ImportedRow, params: dict[str, Json]) -> str:
    return f"{row.benchmark} {show_params(params)}".strip()
