"""The note for a run that has a cell under two names which a user has joined."""

from collections.abc import Collection

from sqlalchemy import Engine

from warpwatch.model.labels import cell_label
from warpwatch_orchestrator.store.series.joins import joined_cells_run_twice


def notes_on_joined_names(database: Engine, job_ids: Collection[int]) -> list[str]:
    with database.connect() as connection:
        cells = joined_cells_run_twice(connection, job_ids)
    if not cells:
        return []
    others = f" (and {len(cells) - 1:,} more)" if len(cells) > 1 else ""
    return [
        f'a run has both "{cell_label(cells[0])}"{others} and the cell that it was joined to, so '
        "one series has both values. If they differ, separate them with `warpwatch series unjoin`."
    ]
