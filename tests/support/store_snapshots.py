"""Reads what a store has decided, without its ids, so that two stores can be compared."""

from sqlalchemy import delete, select

from warpwatch_orchestrator.app.summaries.series import list_series
from warpwatch_orchestrator.store.alerts.alert_queries import AlertFilter, list_alerts
from warpwatch_orchestrator.store.projects.cell_filter import CellFilter
from warpwatch_orchestrator.store.sql.database import write_transaction
from warpwatch_orchestrator.store.sql.pages import PageRequest
from warpwatch_orchestrator.store.sql.tables import (
    cells,
    commits,
    jobs,
    metadata,
    points,
    results,
    series,
)


def empty(database):
    with write_transaction(database) as connection:
        for table in reversed(metadata.sorted_tables):
            connection.execute(delete(table))


def marks(database):
    query = (
        select(cells.c.benchmark, series.c.metric, commits.c.sha, points.c.mark)
        .select_from(points.join(series).join(cells))
        .join(results, results.c.id == points.c.result_id)
        .join(jobs, jobs.c.id == results.c.job_id)
        .join(commits, commits.c.id == jobs.c.commit_id)
        .where(points.c.purpose == "tracked", points.c.mark.is_not(None))
    )
    with database.connect() as connection:
        return sorted(map(tuple, connection.execute(query)))


def baselines(database):
    found, _ = list_series(database, CellFilter(), None, PageRequest())
    return {
        (s.benchmark, s.metric): [x and f"{x:.9g}" for x in (s.baseline, s.noise, s.pinned)]
        for s in found
    }


def alerts(database):
    """The tracked alerts that are not withdrawn, oldest first."""
    found, _ = list_alerts(database, AlertFilter(), PageRequest())
    return [alert for alert in reversed(found) if alert.state != "withdrawn"]


def open_changes(database):
    """What is reported as worse, and has not recovered."""
    return sorted(
        (change.benchmark, change.metric or "", f"{change.after or 0:.2g}", change.confirmed)
        for alert in alerts(database)
        for change in alert.changes
        if not change.recovered and (change.change is None or change.change > 0)
    )


def decisions(database):
    return {
        "marks": marks(database),
        "baselines": baselines(database),
        "changes": open_changes(database),
    }
