"""Lets results that were deleted be imported again, although their fingerprints are known."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from hashlib import blake2b

from sqlalchemy import Connection

from warpwatch.model.cell_key import CellIdentity
from warpwatch_orchestrator.formats.export_lines import ImportMemoryLine
from warpwatch_orchestrator.store.imports import import_memory
from warpwatch_orchestrator.store.imports.import_memory import DeletedResult
from warpwatch_orchestrator.store.projects.shared_rows import project_id
from warpwatch_orchestrator.store.sql.bulk import chunks

from .new_jobs import merge_repeats
from .spool import RunSource, SpooledRow

# An import adds microseconds to tell the files of one run apart, and may do so differently again.
_TO_MILLISECONDS = len("YYYY-MM-DD HH:MM:SS.mmm")


def remember_deletion(connection: Connection, result_ids: Sequence[int]) -> None:
    """Call this before deleting the results, in the same transaction."""
    for own_project, deleted in _as_deleted(connection, result_ids).items():
        import_memory.add_deleted(connection, own_project, deleted)


class MemoryRestorer:
    """Keeps repeated imports right while an export is restored with its own projects' names."""

    def __init__(self, connection: Connection) -> None:
        self._older = import_memory.projects_with_jobs(connection)
        """These projects keep their keys, because their own fingerprints need them."""
        self._keys: dict[str, str] = {}

    def add_line(self, connection: Connection, line: ImportMemoryLine) -> None:
        name, key = line["project"], line["key"]
        if name not in self._older and import_memory.adopt_key(connection, name, key):
            self._keys[name] = key
            if deleted := [DeletedResult(*item) for item in line["deleted"]]:
                import_memory.add_deleted(connection, project_id(connection, name), deleted)

    def before_fingerprints(self, connection: Connection) -> None:
        """A project without a line had its name as its key. A deletion here may have changed it."""
        for name in import_memory.projects_with_jobs(connection) - self._older - self._keys.keys():
            import_memory.adopt_key(connection, name, self._keys.setdefault(name, name))


def forget_deletion(connection: Connection, job_ids: Sequence[int]) -> None:
    """Call this for restored jobs, which may bring back results that were deleted."""
    for ids in chunks(import_memory.results_in_projects_with_deletions(connection, job_ids)):
        for own_project, deleted in _as_deleted(connection, ids).items():
            import_memory.remove_deleted(connection, own_project, deleted)


def _as_deleted(
    connection: Connection, result_ids: Sequence[int]
) -> dict[int, list[DeletedResult]]:
    """By project id."""
    by_project = defaultdict(list)
    for r in import_memory.read_stored_imports(connection, result_ids):
        digest = _digest(r.cell, r.commit, r.status, r.values)
        by_project[r.project_id].append(DeletedResult(digest, r.measured_at[:_TO_MILLISECONDS]))
    return by_project


def take_deleted_cells(
    connection: Connection, project: str, runs: Sequence[tuple[RunSource, list[SpooledRow]]]
) -> list[set[CellIdentity]]:
    """For each run, the cells whose result was deleted. They are not returned a second time."""
    if not (own_project := import_memory.project_with_deletions(connection, project)):
        return [set() for _ in runs]
    by_run = [_digests(*run) for run in runs]
    times = import_memory.find_deleted(connection, own_project, {d for run in by_run for d in run})
    taken, cells = [], list[set[CellIdentity]]()
    for (source, _), digests in zip(runs, by_run, strict=True):
        cells.append(set())
        is_undated = source.undated_key and not source.given_date  # Its time is that of the import.
        for digest, row in digests.items():
            own_time, stored = row.measured_at[:_TO_MILLISECONDS], times.get(digest, [])
            if at := next((at for at in stored if is_undated or at == own_time), None):
                stored.remove(at)
                taken.append(DeletedResult(digest, at))
                cells[-1].add(row.cell)
    import_memory.remove_deleted(connection, own_project, taken)
    return cells


def _digests(source: RunSource, rows: Sequence[SpooledRow]) -> dict[int, SpooledRow]:
    by_cell, commit = defaultdict(list), source.run.commit.sha if source.run.commit else None
    for row in rows:
        by_cell[row.cell].append(row)
    return {
        _digest(row.cell, commit, row.status, (value for _, _, _, value, *_ in row.values)): row
        for row in map(merge_repeats, by_cell.values())
    }


def _digest(cell: CellIdentity, commit: str | None, status: str, values: Iterable[float]) -> int:
    """Databases store this, so how it is computed must never change."""
    text = json.dumps([*cell, commit, status, sorted(value + 0.0 for value in values)])
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), signed=True)
