"""Rows on their way in, kept in a temporary file.

So every file is read to its end before the store is touched, and runs come out in the order of
time, in flat memory.
"""

import json
import marshal
import sqlite3
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import lru_cache
from hashlib import blake2b
from itertools import groupby, islice
from operator import itemgetter
from typing import NamedTuple

from warpwatch.git import Commit
from warpwatch.records import Json, Metric, canonical
from warpwatch_orchestrator.exchange.rows import Row, Run
from warpwatch_orchestrator.store.interning import Identity
from warpwatch_orchestrator.store.raw import as_moment

MOST_IN_A_JOB = 20_000
"""A larger run becomes several jobs."""

_SEPARATOR = "\x1f"  # No name holds it: they are printable.
_IN_ORDER = "SELECT run, 0, cell, at, print, rest FROM rows ORDER BY run, rowid"
# A cell that was measured twice in a run, at two times, goes into two jobs.
_IN_LAYERS = """
SELECT run, dense_rank() OVER (PARTITION BY run, cell ORDER BY at) AS layer, cell, at, print, rest
FROM rows ORDER BY run, layer, rowid
"""


class Origin(NamedTuple):
    """Of a run."""

    run: Run
    format: str
    file: str


class Spooled(NamedTuple):
    cell: str
    at: str
    print: int
    """The same whenever the same result is imported."""
    rest: bytes

    @property
    def identity(self) -> Identity:
        return _identity(self.cell)

    def parts(self) -> tuple[Json, ...]:
        """Its status, reason, timer, environment as JSON, values, samples, warnings and axes."""
        found: tuple[Json, ...] = marshal.loads(self.rest)
        return found

    def as_row(self) -> Row:
        """Less its identity."""
        status, reason, timer, _, values, samples, warnings, _ = self.parts()
        metrics = {name: Metric(value, unit, None, way) for name, unit, way, value in values}
        return Row(
            "", {}, metrics, Run(), status, reason, timer=timer, samples=samples, warnings=warnings
        )


class Spool:
    def __init__(self, project: str) -> None:
        self._project, self._has_layers, self.count = project, False, 0
        self._file = sqlite3.connect("")  # SQLite's own temporary file, which it removes.
        self._file.execute("PRAGMA journal_mode=OFF")
        self._file.execute("CREATE TABLE rows (run, cell, at, print, rest)")

    def close(self) -> None:
        self._file.close()

    def add(self, rows: Iterable[tuple[Row, Origin, str | None]]) -> None:
        """Each with what stands in for its time in its fingerprint, if the file gave it none."""
        self._file.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?)", self._packed(rows))

    def jobs(self) -> Iterator[tuple[Origin, list[Spooled]]]:
        """Oldest first."""
        found = self._file.execute(_IN_LAYERS if self._has_layers else _IN_ORDER)
        for (run, _), rows in groupby(found, itemgetter(0, 1)):
            while some := [Spooled(*row[2:]) for row in islice(rows, MOST_IN_A_JOB)]:
                yield _origin(run), some

    def _packed(self, rows: Iterable[tuple[Row, Origin, str | None]]) -> Iterator[tuple[Json, ...]]:
        last_origin, last_facts, run, began, source, facts = None, None, "", "", "", ""
        for row, origin, undated in rows:
            if origin is not last_origin:
                last_origin, (run, began, source) = origin, _keys(origin)
            if row.environment != last_facts:
                last_facts, facts = row.environment, canonical(row.environment)
            at = began if row.at is None or row.at == origin.run.at else as_moment(row.at)
            self._has_layers |= at != began
            params = canonical(row.params) if row.params else "{}"
            names = (
                row.benchmark,
                params,
                row.mode or "",
                row.cache or "",
                row.variant,
                row.device or "",
            )
            cell = _SEPARATOR.join(names)
            values = [(name, m.unit, m.better, float(m.value)) for name, m in row.metrics.items()]
            outcome = f"{row.status}{[value[::3] for value in values]}"
            told = f"{self._project}{source}{cell}{undated or at}{outcome}"
            digest = blake2b(told.encode(errors="backslashreplace"), digest_size=8).digest()
            details = (row.samples, row.warnings, tuple(row.params))
            rest: Json = (row.status, row.reason, row.timer, facts, values, *details)
            self.count += 1
            yield run, cell, at, int.from_bytes(digest, signed=True), marshal.dumps(rest)


@lru_cache(maxsize=4096)
def _keys(origin: Origin) -> tuple[str, str, str]:
    """What sorts and names its run; its time; and its commit."""
    run, commit = origin.run, origin.run.commit
    assert run.at is not None
    whole = commit and [
        commit.sha,
        commit.committed_at and commit.committed_at.isoformat(),
        commit.depth,
        commit.subject,
    ]
    written = json.dumps([run.at.isoformat(), whole, *run[2:], *origin[1:]])
    return as_moment(run.at) + written, as_moment(run.at), commit.sha if commit else ""


def _origin(key: str) -> Origin:
    at, whole, branch, dirty, label, form, file = json.loads(key[key.index("[") :])
    commit = whole and Commit(whole[0], whole[1] and datetime.fromisoformat(whole[1]), *whole[2:])
    return Origin(Run(datetime.fromisoformat(at), commit, branch, dirty, label), form, file)


@lru_cache(maxsize=2**16)
def _identity(cell: str) -> Identity:
    benchmark, params, mode, cache, variant, device = cell.split(_SEPARATOR)
    return Identity(benchmark, params, mode or None, cache or None, variant, device)
