"""Reads the builds of torch, and the GPU models, that jobs have used recently.

An environment includes its git commit, so new environments appear every night. To take the same
time however long the history is, only the latest jobs of each spec are searched.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Connection, Engine, func, select

from warpwatch.model.api.builds import Build, Builds, GpuModel
from warpwatch.model.api.series import Environment
from warpwatch.model.json_values import Json, canonical_json
from warpwatch_orchestrator.store.jobs.job_queries import IS_INCLUDED
from warpwatch_orchestrator.store.projects.environments import environments_by_id
from warpwatch_orchestrator.store.projects.visibility import is_visible
from warpwatch_orchestrator.store.sql.bulk import among
from warpwatch_orchestrator.store.sql.tables import cells, jobs, results

_RECENT = timedelta(days=30)
_JOBS_SEARCHED, _RESULTS_SEARCHED = 2000, 50_000


class _Use(NamedTuple):
    """An environment that a variant ran in, and the last time that it did."""

    environment: Environment
    variant: str
    at: datetime


def read_builds(database: Engine) -> Builds:
    with database.connect() as connection:
        uses = _uses(connection)
    by_build: dict[str, list[_Use]] = defaultdict(list)
    capabilities = {}
    for use in uses:
        facts = use.environment.facts
        if facts.get("torch"):
            identity = [facts.get(name) for name in ("torch", "arch_list", "gencode_flags")]
            by_build[canonical_json(identity)].append(use)
        if facts.get("gpu"):
            capabilities[facts["gpu"]] = facts.get("compute_capability")
    builds = sorted(map(_build, by_build.values()), key=lambda b: b.last_used, reverse=True)
    return Builds(builds, [GpuModel(*model) for model in sorted(capabilities.items())])


def _build(uses: Sequence[_Use]) -> Build:
    """Summarises the uses of one build, which are given oldest first."""
    latest, _, at = uses[-1]
    extensions: dict[str, Json] = {}
    for use in uses:
        extensions |= use.environment.facts.get("extensions") or {}
    return Build(
        latest.facts["torch"],
        latest.facts.get("cuda"),
        latest.facts.get("arch_list") or [],
        latest.facts.get("gencode_flags"),
        extensions,
        sorted({use.variant for use in uses}),
        latest.id,
        at.isoformat(),
    )


def _uses(connection: Connection) -> list[_Use]:
    """Oldest first. Cells of different variants can share one environment."""
    last_used = func.max(results.c.measured_at).label("last_used")
    query = (
        select(results.c.environment_id, cells.c.variant, last_used)
        .join(cells)
        .where(among(connection, results.c.job_id, list(_recent_jobs(connection))))
        .group_by(results.c.environment_id, cells.c.variant)
    )
    rows = sorted(connection.execute(query), key=lambda row: (row.last_used, row.environment_id))
    by_id = environments_by_id(connection, {row.environment_id for row in rows})
    return [_Use(by_id[environment_id], variant, at) for environment_id, variant, at in rows]


def _recent_jobs(connection: Connection) -> Iterator[int]:
    """For each spec, its latest finished job and its latest unfinished one. Newest first."""
    latest = select(jobs).where(jobs.c.cells_done > 0, is_visible(connection, jobs.c.project_id))
    latest = latest.where(IS_INCLUDED).order_by(jobs.c.id.desc())
    newest = connection.scalar(latest.with_only_columns(jobs.c.created_at).limit(1))
    if newest is None:
        return
    recent = latest.limit(_JOBS_SEARCHED).subquery()
    of_each = select(func.max(recent.c.id)).where(recent.c.created_at >= newest - _RECENT)
    of_each = of_each.group_by(recent.c.project_id, recent.c.spec, recent.c.status == "done")
    query = latest.with_only_columns(jobs.c.id, jobs.c.cells_done).where(jobs.c.id.in_(of_each))
    searched = 0
    for job_id, count in connection.execute(query).all():
        if searched < _RESULTS_SEARCHED:
            yield job_id
        searched += count
