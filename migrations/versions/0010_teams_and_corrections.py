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
    op.add_column("cells", sa.Column("continued_by", ID))
    op.add_column("cells", sa.Column("joined_at", sa.DateTime))
    op.add_column("series", sa.Column("retired_at", sa.DateTime))
    op.add_column("series", sa.Column("retired_by", sa.Text))
    retired = sa.text("retired_at IS NOT NULL")
    op.create_index(
        "ix_series_retired", "series", ["cell_id"], sqlite_where=retired, postgresql_where=retired
    )
    op.add_column("alerts", sa.Column("before_retiring", sa.Text))
