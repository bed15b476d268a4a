"""Deletes old samples, logs, uploads, machine code and profile reports. Values are kept."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Engine, Select, delete, func, select, update

from warpwatch.model.api.pruning import Pruned
from warpwatch_orchestrator.store.corrections.job_deletion import delete_unused_uploads
from warpwatch_orchestrator.store.sql.database import submit_transaction, write_transaction
from warpwatch_orchestrator.store.sql.tables import (
    attachments,
    jobs,
    machine_code,
    profiles,
    results,
    submissions,
)

_BATCH_SIZE = 2000


def prune(
    database: Engine,
    before: datetime,
    *,
    dry_run: bool,
    should_stop: Callable[[], bool] = lambda: False,
) -> Pruned:
    """Deletes what is older than `before`, until `should_stop`. A dry run only counts."""
    old_results = select(attachments.c.result_id).join(results)
    old_results = old_results.where(results.c.measured_at < before)
    old_jobs = select(submissions.c.job_id).join(jobs).where(jobs.c.finished_at < before)
    old_jobs = old_jobs.where(submissions.c.upload_id.is_not(None))
    is_old_code = machine_code.c.last_run_at < before
    if dry_run:
        with database.connect() as connection:
            queries = (old_results, old_jobs, select(machine_code.c.hash).where(is_old_code))
            return Pruned(*(_count(connection, query) for query in queries))
    result_count = last_id = 0
    while True:  # In short transactions, since a server may be writing too.
        if should_stop():
            return Pruned(result_count, 0, 0)
        with database.connect() as connection:  # The search may be long, so it takes no lock.
            batch = old_results.where(attachments.c.result_id > last_id)
            batch = batch.order_by(attachments.c.result_id).limit(_BATCH_SIZE)
            if not (ids := list(connection.scalars(batch))):
                break
        with write_transaction(database) as connection:
            deletion = delete(attachments).where(attachments.c.result_id.in_(ids))
            result_count, last_id = result_count + connection.execute(deletion).rowcount, ids[-1]
    with submit_transaction(database) as connection:
        dropped = connection.execute(delete(submissions).where(submissions.c.job_id.in_(old_jobs)))
        delete_unused_uploads(connection)
    with write_transaction(database) as connection:
        kernel_count = connection.execute(delete(machine_code).where(is_old_code)).rowcount
        cleared = update(profiles).values(before_report=None, after_report=None)
        connection.execute(cleared.where(profiles.c.created_at < before))
    return Pruned(result_count, dropped.rowcount, kernel_count)


def _count(connection: Connection, query: Select[Any]) -> int:
    return connection.execute(select(func.count()).select_from(query.subquery())).scalar_one()
