"""On PostgreSQL, drops the foreign keys from a result's values and attachments to the result."""

from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        for table in ("points", "attachments"):
            op.drop_constraint(f"fk_{table}_result_id", table, type_="foreignkey")
