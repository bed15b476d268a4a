"""Adds a waiting job's place in the queue."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("queue_position", sa.Integer))
    op.add_column("jobs", sa.Column("waiting", sa.Text))
