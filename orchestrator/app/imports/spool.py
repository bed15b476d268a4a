"""The spool: a temporary file that holds an import's rows until they are stored.

It lets an import read every file to its end before it changes the store, and sort the runs by
time, in constant memory.
"""

import marshal
import pickle
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import lru_cache, partial
from itertools import chain, islice
from typing import NamedTuple

from warpwatch.model.cell_key import CellIdentity
from warpwatch.model.json_values import Json, canonical_json
from warpwatch.model.result import Status
from warpwatch_orchestrator.formats.rows import ImportedRow, Run
from warpwatch_orchestrator.garbage_collection import collect_between_batches
from warpwatch_orchestrator.store.imports.bulk_loader import NewValue
from warpwatch_orchestrator.store.sql.raw_inserts import time_as_text

from .fingerprints import cell_text, fingerprint

MAX_JOB_SIZE = 20_000
"""The maximum number of results in one job. A larger run becomes several jobs."""


class RunSource(NamedTuple):
    """A run, and the file that it came from."""

    run: Run
    format: str
    file: str
    undated_key: str | None
    """If the file gives the run no date: the text that replaces the time in its fingerprints."""
    given_date: str = ""
    """If the file gives the run no date: the text of `--date`."""


class SpooledRow(NamedTuple):
    """A row in the form that is stored. It holds only built-in types, as `marshal` requires."""

    cell: CellIdentity
    """A plain tuple with those fields."""
    measured_at: str
    fingerprints: tuple[int, ...]
    """A row has two if its file spells its cell differently. Either one identifies the row."""
    status: Status
    reason: str | None
    timer: str | None
    environment: str
    values: Sequence[NewValue]
    samples: Mapping[str, Sequence[float]]
    warnings: Sequence[str]
    axes: tuple[str, ...]
    """The names of the params, in the file's order."""


# The same as `SpooledRow._make`, but several times faster.
_as_spooled_row = partial(tuple.__new__, SpooledRow)


class Spool:
    """Call `add` for each file, then read `jobs`, then `close`."""

    def __init__(self, import_key: str) -> None:
        self._import_key, self.row_count = import_key, 0
        # `marshal` makes its key from a row's params, which is much faster than canonical JSON.
        self._cell = lru_cache(2 * MAX_JOB_SIZE)(self._describe_cell)
        self._database = sqlite3.connect("")  # A temporary file, which SQLite removes by itself.
        self._database.execute("PRAGMA journal_mode=OFF")
        self._database.execute("CREATE TABLE blocks (at, run, source, rows)")
        self._database.execute("CREATE INDEX in_order ON blocks (at, run)")
        self._undated_keys: dict[str, str] = {}
        self.shared_undated_benchmark: str | None = None
        """A benchmark that is in two files without dates, if there is one."""

    def close(self) -> None:
        self._database.close()
        self._cell.cache_clear()

    def add(self, rows: Iterable[tuple[ImportedRow, RunSource]]) -> None:
        """Writes the rows in blocks. Each block has rows of one run."""
        remaining = iter(rows)
        with collect_between_batches() as collect:
            while blocks := self._pack(islice(remaining, MAX_JOB_SIZE)):
                for source, packed in blocks.items():
                    self.row_count += len(packed)
                    block = (*_sort_key(source), pickle.dumps(source), marshal.dumps(packed))
                    self._database.execute("INSERT INTO blocks VALUES (?, ?, ?, ?)", block)
                del blocks, packed
                collect()

    def jobs(self) -> Iterator[tuple[RunSource, list[SpooledRow]]]:
        """Yields the rows of each job, oldest first.

        Runs that have the same time are put a microsecond apart, in the order of the files.
        """
        previous, ties = None, 0
        runs = "SELECT at, run FROM blocks GROUP BY at, run ORDER BY at, min(rowid)"
        of_run = "FROM blocks WHERE at = ? AND run = ? ORDER BY rowid"
        for at, run in self._database.execute(runs):
            ties = ties + 1 if at == previous else 0
            previous = at
            (pickled,) = self._database.execute(f"SELECT source {of_run}", (at, run)).fetchone()
            source = pickle.loads(pickled)
            rows = self._read(f"SELECT rows {of_run}", at, run)
            while job_rows := list(islice(rows, MAX_JOB_SIZE)):
                if ties:
                    job_rows = _delayed(job_rows, at, timedelta(microseconds=ties))
                yield from ((source, job) for job in _split_by_time(job_rows))

    def first_rows(self, count: int) -> list[SpooledRow]:
        return list(islice(self._read("SELECT rows FROM blocks"), count))

    def _read(self, query: str, *values: str) -> Iterator[SpooledRow]:
        blocks = (marshal.loads(block) for (block,) in self._database.execute(query, values))
        return map(_as_spooled_row, chain.from_iterable(blocks))

    def _pack(self, rows: Iterable[tuple[ImportedRow, RunSource]]) -> dict[RunSource, list[Json]]:
        """Converts each row to a plain tuple with the fields of `SpooledRow`, grouped by run."""
        blocks: dict[RunSource, list[Json]] = defaultdict(list)
        last_source, last_facts, environment = None, None, ""
        for row, source in rows:
            if source is not last_source:
                last_source, block = source, blocks[source]
                run, undated = source.run, source.undated_key
                run_start, _ = _sort_key(source)
                commit = run.commit.sha if run.commit else ""
            if row.environment != last_facts:
                last_facts, environment = row.environment, canonical_json(row.environment)
            if undated and self._undated_keys.setdefault(row.benchmark, undated) != undated:
                self.shared_undated_benchmark = row.benchmark
            at = run_start
            if row.measured_at is not None and row.measured_at != run.at:
                at = time_as_text(row.measured_at)
            settings = row.mode, row.cache, row.variant
            cell, axes, text = self._cell(
                row.benchmark, marshal.dumps(row.params, 2), settings, row.device
            )
            when = row.measurement_key + source.given_date if row.measurement_key else undated or at
            fingerprints: tuple[int, ...] = (fingerprint(text, commit, when, row),)
            if row.written_params is not None or row.written_device:
                params = row.params if row.written_params is None else row.written_params
                device = row.written_device or row.device
                params_key = marshal.dumps(params, 2)
                _, _, written = self._cell(row.benchmark, params_key, settings, device)
                if written != text or row.merged_row:
                    written_row = row.merged_row or row
                    fingerprints += (fingerprint(written, commit, when, written_row),)
            values = []
            for name, m in row.metrics.items():
                method = (row.timer or "") if name == "gpu_time" else ""
                values.append((name, m.unit, m.better, float(m.value), None, method, None, None))
            outcome = row.status, row.reason, row.timer, environment, values, row.samples
            block.append((cell, at, fingerprints, *outcome, row.warnings, axes))
        return blocks

    def _describe_cell(
        self,
        benchmark: str,
        marshaled_params: bytes,
        settings: tuple[Json, Json, str],
        device: Json,
    ) -> tuple[Json, tuple[str, ...], str]:
        """Returns the cell's identity as a plain tuple, its axes, and its `cell_text`."""
        params = marshal.loads(marshaled_params)
        cell = CellIdentity(benchmark, canonical_json(params), *settings, device)
        return tuple(cell), tuple(params), cell_text(self._import_key, cell)


@lru_cache(maxsize=4096)
def _sort_key(source: RunSource) -> tuple[str, str]:
    """The run's time, and text that identifies the run. Files of one name can share a run."""
    assert source.run.at is not None
    run_without_time = source.run[1:]
    return time_as_text(source.run.at), ascii((run_without_time, source.format, source.file))


def _delayed(rows: list[SpooledRow], at: str, delay: timedelta) -> list[SpooledRow]:
    """Adds `delay` to the time of the rows that were measured at `at`."""
    later = time_as_text(datetime.fromisoformat(f"{at}Z") + delay)
    return [row._replace(measured_at=later) if row.measured_at == at else row for row in rows]


def _split_by_time(rows: list[SpooledRow]) -> Iterable[list[SpooledRow]]:
    """Splits a run so that a cell that was measured at two different times goes into two jobs."""
    if len({row.measured_at for row in rows}) == 1:
        return [rows]
    job_numbers: dict[CellIdentity, dict[str, int]] = defaultdict(dict)
    jobs = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.measured_at):
        by_time = job_numbers[row.cell]
        jobs[by_time.setdefault(row.measured_at, len(by_time))].append(row)
    return jobs.values()
