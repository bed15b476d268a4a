"""Adds what teams need to share a server and to correct their data."""

import sqlalchemy as sa
from alembic import op

from warpwatch_migrations.versions import ID, create, texts

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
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
    create(
        "tags",
        {"project_id": "projects", **texts("name", "sha"), "seen_at": sa.DateTime},
        key=("project_id", "name"),
    )
    op.create_index("ix_tags_commit", "tags", ["project_id", "sha"])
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
    op.add_column("cells", sa.Column("continued_by", ID))
    op.add_column("cells", sa.Column("joined_at", sa.DateTime))
    op.add_column("series", sa.Column("retired_at", sa.DateTime))
    op.add_column("series", sa.Column("retired_by", sa.Text))
    retired = sa.text("retired_at IS NOT NULL")
    op.create_index(
        "ix_series_retired", "series", ["cell_id"], sqlite_where=retired, postgresql_where=retired
    )
    op.add_column("alerts", sa.Column("before_retiring", sa.Text))
