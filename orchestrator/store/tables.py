"""The schema. A change here needs a migration; a test holds the two equal."""

from typing import Any

from sqlalchemy import (
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

from warpwatch_orchestrator.store.columns import BigId, Document, Moment, Packed, Prose

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    }
)


def _id() -> Column[int]:
    return Column("id", BigId, primary_key=True)


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _link(name: str, table: str, *, nullable: bool = False, key: bool = False) -> Column[int]:
    return Column(name, BigId, ForeignKey(f"{table}.id"), nullable=nullable, primary_key=key)


projects = Table("projects", metadata, _id(), _required("name", Text), UniqueConstraint("name"))

commits = Table(
    "commits",
    metadata,
    _id(),
    _link("project_id", "projects"),
    _required("sha", Text),
    _required("committed_at", Moment),  # When it was first measured, if git did not know it.
    _required("depth", Integer),
    _required("subject", Prose),
    UniqueConstraint("project_id", "sha"),
)

environments = Table(
    "environments",
    metadata,
    _id(),
    _required("digest", Text),
    _required("facts", Document),
    UniqueConstraint("digest"),
)

jobs = Table(
    "jobs",
    metadata,
    _id(),
    _link("project_id", "projects"),
    _required("status", Text),
    Column("reason", Prose),
    _required("purpose", Text),
    Column("untracked_because", Prose),
    _link("commit_id", "commits", nullable=True),
    Column("branch", Text),
    Column("dirty", Boolean),
    _required("spec", Document),
    _required("benchmarks", Document),
    Column("owner", Text),  # The process that is dispatching it.
    _required("created_at", Moment),
    Column("finished_at", Moment),
    Index("ix_jobs_status", "status"),
    Index("ix_jobs_project", "project_id", "id"),
)

# One row for each cell that a project has ever had. Jobs share it.
cells = Table(
    "cells",
    metadata,
    _id(),
    _link("project_id", "projects"),
    _required("digest", Text),  # Of the columns that identify it, which are too long to index.
    _required("benchmark", Text),
    _required("params", Text),
    Column("mode", Text),
    Column("cache", Text),
    _required("variant", Text),
    _required("device", Text),
    Column("last_card", Text),
    UniqueConstraint("digest"),
    Index("ix_cells_benchmark", "project_id", "benchmark"),
)

# One row for each attempt that gave a result.
results = Table(
    "results",
    metadata,
    _id(),
    _link("job_id", "jobs"),
    _link("cell_id", "cells"),
    _link("environment_id", "environments"),
    _required("attempt", Integer),
    _required("purpose", Text),
    _required("status", Text),
    Column("reason", Prose),
    _required("warnings", Document),
    Column("timer", Text),
    _required("checked", Boolean),
    _required("disturbed", Boolean),
    _required("kernels", Document),  # Each as [id in kernel_names, count, seconds].
    _required("triton_configs", Document),
    _required("measured_at", Moment),
    Column("findings", Document, nullable=False, server_default="{}"),  # The non-empty ones.
    UniqueConstraint("job_id", "cell_id", "attempt"),
    Index("ix_results_cell", "cell_id", "id"),
)

# A job's queue. `result_id` is the one attempt that was accepted for the cell.
job_cells = Table(
    "job_cells",
    metadata,
    _link("job_id", "jobs", key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    _link("cell_id", "cells"),
    _required("group_start", Integer),  # The first position of the cells that stay on one card.
    _required("state", Text),  # waiting, claimed, done or dropped.
    _required("attempt", Integer),
    _link("result_id", "results", nullable=True),
    Index("ix_job_cells_state", "job_id", "state", "position"),
)

series = Table(
    "series",
    metadata,
    _id(),
    _link("cell_id", "cells"),
    _required("metric", Text),
    _required("unit", Text),
    UniqueConstraint("cell_id", "metric"),
)

# A series' values. Purpose and order are repeated from the result and its commit, so that the
# latest values of a series are one range of one index, however large the table grows.
points = Table(
    "points",
    metadata,
    _link("result_id", "results", key=True),
    _link("series_id", "series", key=True),
    _required("value", Double),
    Column("margin", Double),
    _required("purpose", Text),
    _required("ordered_at", Moment),  # The commit's time; without one, the job's.
    _required("depth", Integer),
    _required("measured_at", Moment),
    Index("ix_points_history", "series_id", "purpose", "ordered_at", "depth", "measured_at"),
)

# A templated kernel's name is longer than all the rest of its result.
kernel_names = Table(
    "kernel_names",
    metadata,
    _id(),
    _required("digest", Text),
    _required("name", Prose),
    UniqueConstraint("digest"),
)

# The bulk of a result, kept apart so that it can be pruned without touching any series.
attachments = Table(
    "attachments",
    metadata,
    _link("result_id", "results", key=True),
    _required("samples", Packed),
    _required("log", Packed),
)
