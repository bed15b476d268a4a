"""The use cases of `warpwatch series join` and `unjoin`.

A transaction has only a few pairs of cells, because a join rewrites all the old cell's values.
The histories are judged together at the end, so that changes with one cause make one alert.
"""

from collections.abc import Sequence
from datetime import UTC, datetime

from sqlalchemy import Connection, Engine

from warpwatch.model.api.series_changes import MAX_LISTED, Joins
from warpwatch.model.errors import BadInput, Conflict
from warpwatch.model.labels import cell_label, short_device
from warpwatch.model.units import show_count
from warpwatch_orchestrator.notify.destinations import Destination
from warpwatch_orchestrator.spec.series_requests import JoinRequest, SeriesChoice
from warpwatch_orchestrator.store.alerts import joined_alerts
from warpwatch_orchestrator.store.corrections.exclusions import note_correction
from warpwatch_orchestrator.store.corrections.job_deletion import delete_emptied_series
from warpwatch_orchestrator.store.series import joins, series_queries
from warpwatch_orchestrator.store.service import audit_log
from warpwatch_orchestrator.store.sql.bulk import chunks
from warpwatch_orchestrator.store.sql.database import join_transaction

from .choice import chosen_series
from .join_plan import Pair, plan_join, shared_metrics
from .judge_again import judge_again
from .unjoined_alerts import revive_changes, withdraw_changes


def join(
    database: Engine, request: JoinRequest, by: str, destinations: Sequence[Destination]
) -> Joins:
    """Makes new cells continue the histories of old ones. `by` is the person's name."""
    with database.connect() as connection:
        plan = plan_join(connection, request)
        _refuse_if_running(connection, plan.project_id, plan.pairs)
        listed = [pair.as_record(connection) for pair in plan.pairs[:MAX_LISTED]]
        notes = _notes_on_methods(connection, plan.pairs)
    joined: list[int] = []
    try:
        for batch in chunks([] if request.dry_run else plan.pairs, joins.PAIRS_PER_TRANSACTION):
            with join_transaction(database) as connection:
                for pair in batch:
                    _refuse_if_changed(connection, pair)
                    joins.join(connection, pair.old.id, pair.new.id, datetime.now(UTC))
                note_correction(connection, plan.project_id)
                summary = f"joined {_named(batch, 'to')}"
                audit_log.record(connection, by, "series", summary, plan.project_id)
            joined += [pair.new.id for pair in batch]
    finally:  # Also after Ctrl-C, so that no joined history keeps its old marks.
        alerts = judge_again(database, plan.project, joined, by, destinations)
    skipped = len(plan.skipped), plan.skipped[:MAX_LISTED]
    return Joins(request.dry_run, plan.project, len(plan.pairs), listed, *skipped, notes, alerts)


def unjoin(
    database: Engine, choice: SeriesChoice, by: str, destinations: Sequence[Destination]
) -> Joins:
    """Gives joined cells their own histories again."""
    with database.connect() as connection:
        rows = chosen_series(connection, choice)
        latest = joins.latest_joins(connection, {row.cell for row in rows if not row.is_joined})
        # Where the id of an old series is given too, its join is the one that is meant.
        named = joins.read_cells(connection, {row.cell for row in rows if row.is_joined})
        meant = {cell.history_in for cell in named.values()}
        others = joins.read_cells(connection, latest).values()
        olds = [*named.values(), *(cell for cell in others if cell.history_in not in meant)]
        if not olds:
            raise BadInput(
                "none of these series was joined. A rename that a benchmark declares with "
                "`renamed_from` cannot be undone."
            )
        holders = joins.read_cells(connection, {cell.history_in or 0 for cell in olds})
        # Oldest first, because undoing a later join changes the holder of the earlier names.
        olds.sort(key=lambda cell: (cell.joined_at, cell.id))
        pairs = [Pair(cell, holders[cell.history_in or 0]) for cell in olds]
        project_id, project = rows[0].project_id, rows[0].project
        _refuse_if_running(connection, project_id, pairs)
        listed = [pair.as_record(connection) for pair in pairs[:MAX_LISTED]]
    changed, changed_alerts = set[int](), list[int]()
    try:
        for batch in chunks([] if choice.dry_run else pairs, joins.PAIRS_PER_TRANSACTION):
            with join_transaction(database) as connection:
                alert_ids = _separate(connection, batch, by)
                note_correction(connection, project_id)
                summary = f"unjoined {_named(batch, 'from')}"
                audit_log.record(connection, by, "series", summary, project_id)
            changed_alerts += alert_ids
            changed.update(cell.id for pair in batch for cell in (pair.old, pair.new))
    finally:
        alerts = judge_again(database, project, changed, by, destinations, changed_alerts)
    return Joins(choice.dry_run, project, len(pairs), listed, alerts=alerts)


def _separate(connection: Connection, pairs: Sequence[Pair], by: str) -> list[int]:
    """Undoes the joins. Returns the alerts that this withdraws or reopens."""
    recovered, spanning = set[int](), set[int]()
    for pair in pairs:
        _refuse_if_changed(connection, pair)
        assert pair.old.joined_at is not None
        recovered.update(joined_alerts.recovered_since(connection, pair.new.id, pair.old.joined_at))
        spanning.update(joins.unjoin(connection, pair.old))
    withdrawn = withdraw_changes(connection, spanning, by)
    revived = revive_changes(connection, recovered - spanning, by)
    for pair in pairs:
        delete_emptied_series(connection, pair.old.id)  # Its jobs may have been deleted since.
    return withdrawn + revived


def _refuse_if_running(connection: Connection, project_id: int, pairs: Sequence[Pair]) -> None:
    """A running job holds the ids of its series until it is judged."""
    job_of = joins.cells_being_measured(connection, project_id)
    for cell in (cell for pair in pairs for cell in (pair.old, pair.new) if cell.id in job_of):
        raise Conflict(
            f'job {job_of[cell.id]} is measuring "{cell_label(cell)}". Try again when it has ended.'
        )


def _refuse_if_changed(connection: Connection, pair: Pair) -> None:
    stored = joins.read_cells(connection, [pair.old.id, pair.new.id])
    if stored != {pair.old.id: pair.old, pair.new.id: pair.new}:
        raise Conflict(f'someone else has just changed "{cell_label(pair.old)}". Try again.')


def _notes_on_methods(connection: Connection, pairs: Sequence[Pair]) -> list[str]:
    differing = 0
    for pair in pairs:
        ids = [row.id for row in shared_metrics(connection, pair.old.id, pair.new.id)[0]]
        differing += len(set(series_queries.latest_methods(connection, ids).values()) - {None}) > 1
    if not differing:
        return []
    return [
        f"In {differing:,} of them the old and the new values are from different timers. Those are "
        "never compared, so a change at the join raises no alert."
    ]


def _named(pairs: Sequence[Pair], preposition: str) -> str:
    """Names the first pair, and counts the others."""
    old, new = pairs[0].old, pairs[0].new
    others = f", and {show_count(len(pairs) - 1, 'more pair')}" if len(pairs) > 1 else ""
    device = short_device(new.device)
    return f'"{cell_label(old)}" {preposition} "{cell_label(new)}" on {device}{others}'
