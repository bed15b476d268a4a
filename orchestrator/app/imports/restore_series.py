"""Applies the joins and retirements of an export, after its jobs are stored."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection, Engine

from warpwatch.model.api.alert import ITSELF
from warpwatch_orchestrator.app.alerts.retirement import restore_returned, retire_series
from warpwatch_orchestrator.app.series.join_plan import Pair, why_not_joinable
from warpwatch_orchestrator.app.series.judge_again import judge_again
from warpwatch_orchestrator.formats.export_lines import ExportedCell, JoinLine, RetiredLine
from warpwatch_orchestrator.formats.export_reader import cell_identity
from warpwatch_orchestrator.store.projects import shared_rows
from warpwatch_orchestrator.store.projects.renames import read_holders
from warpwatch_orchestrator.store.series import joins, retirements, series_queries
from warpwatch_orchestrator.store.sql import tables
from warpwatch_orchestrator.store.sql.bulk import chunks
from warpwatch_orchestrator.store.sql.database import join_transaction, judge_transaction


class ExportedSeries:
    """Collects an export's lines about series, and the jobs that it adds.

    Only projects that gain a job are changed. So repeating an import does not undo what a user has
    restored or unjoined since.
    """

    def __init__(self, project: str | None) -> None:
        self._project = project
        self._joins: dict[str, list[JoinLine]] = defaultdict(list)
        self._retired: dict[str, list[RetiredLine]] = defaultdict(list)
        self._jobs: dict[str, set[int]] = defaultdict(set)

    def add_join(self, line: JoinLine) -> None:
        self._joins[self._project or line["project"]].append(line)

    def add_retired(self, line: RetiredLine) -> None:
        self._retired[self._project or line["project"]].append(line)

    def add_job(self, project: str, job_id: int | None) -> None:
        """`job_id` is None for a job that the store already had."""
        if job_id:
            self._jobs[self._project or project].add(job_id)

    def apply(self, database: Engine) -> None:
        for project, job_ids in self._jobs.items():
            changed: set[int] = set()
            for lines in chunks(self._joins[project], joins.PAIRS_PER_TRANSACTION):
                with join_transaction(database) as connection:
                    project_id = shared_rows.project_id(connection, project)
                    changed.update(*(_join(connection, project_id, line) for line in lines))
            judge_again(database, project, changed, ITSELF, ())
            restore_returned(database, job_ids)
            if self._retired[project]:
                with judge_transaction(database) as connection:
                    project_id = shared_rows.project_id(connection, project)
                    _retire(connection, project_id, self._retired[project], job_ids)


def _join(connection: Connection, project_id: int, line: JoinLine) -> list[int]:
    """Returns the cell that holds the history, if that gained values which were stored before."""
    rows = [shared_rows.cell_row(project_id, cell_identity(line[side])) for side in ("old", "new")]
    old_id, new_id = shared_rows.find_or_insert(connection, tables.cells, ["digest"], rows)
    holder = read_holders(connection, [new_id]).get(new_id, new_id)
    cells = joins.read_cells(connection, [old_id, holder])
    old = cells[old_id]
    # The results of the export have usually linked the cells already.
    if old.continued_by or old_id == holder or old.history_in not in (None, holder):
        return []
    has_values = joins.has_values(connection, old_id)
    if has_values and not old.history_in and why_not_joinable(connection, Pair(old, cells[holder])):
        return []
    if line["at"]:
        joins.join(connection, old_id, holder, line["at"])
        joins.keep_ids(connection, old_id)
    elif not old.history_in:
        return []
    joins.record_step(connection, old_id, new_id, line["at"])
    return [holder] if has_values and line["at"] else []


def _retire(
    connection: Connection, project_id: int, lines: Sequence[RetiredLine], job_ids: set[int]
) -> None:
    """Retires the series whose latest values came with the export. Later ones show that it runs."""
    cell_ids = _stored_cells(connection, project_id, [line["cell"] for line in lines])
    line_of = {(cell, line["metric"]): line for cell, line in zip(cell_ids, lines, strict=True)}
    of_cells = series_queries.rows_of_cells(connection, set(filter(None, cell_ids)))
    rows = [row for row in of_cells if (row.cell, row.metric) in line_of and not row.is_retired]
    latest = retirements.latest_values(connection, [row.id for row in rows])
    if not (rows := [row for row in rows if row.id not in latest or latest[row.id].job in job_ids]):
        return
    retire_series(connection, rows, ITSELF)
    by_author: dict[tuple[str, datetime], list[int]] = defaultdict(list)
    for row in rows:
        line = line_of[row.cell, row.metric]
        by_author[line["by"], line["at"]].append(row.id)
    for (by, at), series_ids in by_author.items():
        retirements.set_retired(connection, series_ids, by, at)


def _stored_cells(
    connection: Connection, project_id: int, cells: Sequence[ExportedCell]
) -> list[int | None]:
    digests = [shared_rows.cell_row(project_id, cell_identity(cell))["digest"] for cell in cells]
    return list(map(joins.cells_by_digest(connection, digests).get, digests))
