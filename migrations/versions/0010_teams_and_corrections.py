"""Adds what teams need to share a server and to correct their data."""

import sqlalchemy as sa
from alembic import op

from warpwatch_migrations.versions import ID, create, texts

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    _add_teams()
    _add_tags()
    _add_assignments_and_targets()
    _add_joins_and_retirements()
    _add_corrections()


def _add_teams() -> None:
    op.add_column(
        "tokens", sa.Column("limited", sa.Boolean, nullable=False, server_default=sa.false())
    )
    links = {"token_id": "tokens", "project_id": "projects"}
    create("token_projects", links, key=tuple(links))
    create(
        "audit_log",
        {"at": sa.DateTime, **texts("by", "kind", "summary")},
        {"project_id": "projects"},
    )
    op.create_index("ix_results_environment", "results", ["environment_id", "job_id"])


def _add_tags() -> None:
    create(
        "tags",
        {"project_id": "projects", **texts("name", "sha"), "seen_at": sa.DateTime},
        key=("project_id", "name"),
    )
    op.create_index("ix_tags_commit", "tags", ["project_id", "sha"])


def _add_assignments_and_targets() -> None:
    op.add_column("alerts", sa.Column("assignee", sa.Text))
    op.add_column(
        "alert_events", sa.Column("kind", sa.Text, nullable=False, server_default="state")
    )
    op.add_column("alert_events", sa.Column("assignee", sa.Text))
    create(
        "notification_targets",
        {
            "project_id": "projects",
            "created_at": sa.DateTime,
            **texts("outbox_key", "scheme", "url", "created_by"),
        },
        texts("label"),
        unique=("outbox_key",),
    )


def _add_joins_and_retirements() -> None:
    op.add_column("cells", sa.Column("continued_by", ID))
    op.add_column("cells", sa.Column("joined_at", sa.DateTime))
    op.add_column("series", sa.Column("retired_at", sa.DateTime))
    op.add_column("series", sa.Column("retired_by", sa.Text))
    retired = sa.text("retired_at IS NOT NULL")
    op.create_index(
        "ix_series_retired", "series", ["cell_id"], sqlite_where=retired, postgresql_where=retired
    )
    op.add_column("alerts", sa.Column("before_retiring", sa.Text))


def _add_corrections() -> None:
    op.add_column(
        "projects", sa.Column("corrections", sa.Integer, nullable=False, server_default="0")
    )
    op.add_column("jobs", sa.Column("import_id", ID))
    op.add_column("jobs", sa.Column("exclusion", sa.Text))
    create("highest_ids", {"table_name": sa.Text, "highest": ID}, key=("table_name",))
    create("import_keys", texts("project", "key"), key=("project",), unique=("key",))
    deleted = {"project_id": "projects", "digest": ID, "measured_at": sa.Text}
    create("deleted_results", deleted, key=tuple(deleted))
    undo = {"project_id": "projects", "stamp": sa.Text, "overwritten": sa.LargeBinary}
    create("undo_records", undo, key=("project_id",))
    for table, name, *columns in (
        ("jobs", "exclusion", "exclusion", "project_id"),
        ("jobs", "commit", "commit_id"),
        ("job_cells", "result", "result_id"),
        ("job_cells", "cell", "cell_id", "job_id"),
        ("profiles", "before", "before_result_id"),
        ("alert_changes", "series", "series_id"),
        ("alert_changes", "result", "result_id"),
        ("alert_changes", "before", "before_result_id"),
        ("pins", "result", "result_id"),
    ):
        op.create_index(f"ix_{table}_{name}", table, columns)
