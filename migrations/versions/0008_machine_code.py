"""Adds the machine code of kernels."""

import sqlalchemy as sa

from warpwatch_migrations.versions import create, texts

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    columns = {"instructions": sa.LargeBinary, "last_run_at": sa.DateTime}
    create("machine_code", texts("hash", "architecture") | columns, key=("hash",))
