"""Jobs, their cells and results, and the series that results add to."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _create(
    table: str,
    required: dict[str, Any],
    optional: dict[str, Any] | None = None,
    *,
    key: tuple[str, ...] = ("id",),
    unique: tuple[str, ...] = (),
) -> None:
    """A column's kind is its type, or the name of the table that it refers to."""
    columns = ({"id": _ID} if key == ("id",) else {}) | required | (optional or {})
    links = {name: kind for name, kind in columns.items() if isinstance(kind, str)}
    op.create_table(
        table,
        *(
            sa.Column(name, _ID if name in links else kind, nullable=name in (optional or {}))
            for name, kind in columns.items()
        ),
        sa.PrimaryKeyConstraint(*key, name=f"pk_{table}"),
        *(
            sa.ForeignKeyConstraint([name], [f"{other}.id"], name=f"fk_{table}_{name}")
            for name, other in links.items()
        ),
        *([sa.UniqueConstraint(*unique, name=f"uq_{table}_{'_'.join(unique)}")] if unique else []),
    )


def _texts(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, sa.Text)


def upgrade() -> None:
    _create("projects", _texts("name"), unique=("name",))
    _create(
        "commits",
        {"project_id": "projects", "committed_at": sa.DateTime, "depth": sa.Integer}
        | _texts("sha", "subject"),
        unique=("project_id", "sha"),
    )
    _create("environments", _texts("digest", "facts"), unique=("digest",))
    _create("kernel_names", _texts("digest", "name"), unique=("digest",))
    _create(
        "jobs",
        {"project_id": "projects", "created_at": sa.DateTime}
        | _texts("status", "purpose", "spec", "benchmarks"),
        {"commit_id": "commits", "dirty": sa.Boolean, "finished_at": sa.DateTime}
        | _texts("reason", "untracked_because", "branch", "owner"),
    )
    _create(
        "cells",
        {"project_id": "projects"} | _texts("digest", "benchmark", "params", "variant", "device"),
        _texts("mode", "cache", "last_card"),
        unique=("digest",),
    )
    _create(
        "results",
        {"job_id": "jobs", "cell_id": "cells", "environment_id": "environments"}
        | _texts("purpose", "status", "warnings", "kernels", "triton_configs")
        | {
            "attempt": sa.Integer,
            "checked": sa.Boolean,
            "disturbed": sa.Boolean,
            "measured_at": sa.DateTime,
        },
        _texts("reason", "timer"),
        unique=("job_id", "cell_id", "attempt"),
    )
    _create(
        "job_cells",
        {"job_id": "jobs", "position": sa.Integer, "cell_id": "cells", "group_start": sa.Integer}
        | {"state": sa.Text, "attempt": sa.Integer},
        {"result_id": "results"},
        key=("job_id", "position"),
    )
    _create("series", {"cell_id": "cells"} | _texts("metric", "unit"), unique=("cell_id", "metric"))
    _create(
        "points",
        {"result_id": "results", "series_id": "series", "value": sa.Double, "purpose": sa.Text}
        | {"ordered_at": sa.DateTime, "depth": sa.Integer, "measured_at": sa.DateTime},
        {"margin": sa.Double},
        key=("result_id", "series_id"),
    )
    _create(
        "attachments",
        {"result_id": "results", "samples": sa.LargeBinary, "log": sa.LargeBinary},
        key=("result_id",),
    )
    op.create_index("ix_jobs_status", "jobs", ["status"])
    op.create_index("ix_jobs_project", "jobs", ["project_id", "id"])
    op.create_index("ix_cells_benchmark", "cells", ["project_id", "benchmark"])
    op.create_index("ix_results_cell", "results", ["cell_id", "id"])
    op.create_index("ix_job_cells_state", "job_cells", ["job_id", "state", "position"])
    op.create_index(
        "ix_points_history",
        "points",
        ["series_id", "purpose", "ordered_at", "depth", "measured_at"],
    )
