"""What only some results have: a declared failure, convolutions, compile reasons and the like."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("results", sa.Column("findings", sa.Text, nullable=False, server_default="{}"))
