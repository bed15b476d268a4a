"""Adds the machine code of kernels, and their profiles."""

import sqlalchemy as sa

from warpwatch_migrations.versions import create, texts

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    columns = {"instructions": sa.LargeBinary, "last_run_at": sa.DateTime}
    create("machine_code", texts("hash", "architecture") | columns, key=("hash",))
    create(
        "profiles",
        {"result_id": "results", "before_result_id": "results", "created_at": sa.DateTime},
        texts("counters", "problem")
        | dict.fromkeys(("before_report", "after_report"), sa.LargeBinary),
        key=("result_id",),
    )
