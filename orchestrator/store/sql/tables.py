"""The database schema. A change here needs a migration, and a test checks that they match."""

from typing import Any

from sqlalchemy import (
    Boolean,
    Column,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
    text,
    true,
)
from sqlalchemy.schema import SchemaItem

from .columns import BigId, CompressedJson, EscapedText, JsonText, UtcDateTime
from .variant_secrets import EncryptedRequest

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    }
)


def _table(name: str, *items: SchemaItem) -> Table:
    return Table(name, metadata, *items)


def _id() -> Column[int]:
    return Column("id", BigId, primary_key=True)


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _unique(name: str) -> Column[str]:
    return Column(name, Text, nullable=False, unique=True)


def _count(name: str) -> Column[int]:
    return Column(name, Integer, nullable=False, server_default="0")


def _link(name: str, table: str, *, nullable: bool = False, key: bool = False) -> Column[int]:
    """A foreign key to the id of `table`. With `key`, it is a part of the primary key."""
    return Column(name, BigId, ForeignKey(f"{table}.id"), nullable=nullable, primary_key=key)


def _part_of_result() -> tuple[Column[int], ForeignKeyConstraint]:
    """The key `result_id`, for rows that are only ever inserted in their result's transaction.

    PostgreSQL does not enforce it, because it runs a query for each row to do so. That would be a
    fifth of its time for a result. Deletions still follow the key (`corrections/cascade.py`).
    """
    key = ForeignKeyConstraint(["result_id"], ["results.id"], info={"sqlite_only": True})
    return Column("result_id", BigId, primary_key=True, autoincrement=False), key


# `corrections` counts the times that jobs were excluded or included.
projects = _table("projects", _id(), _unique("name"), _count("corrections"))

# The highest id that a table had when rows were last deleted from it. See `new_ids.py`.
highest_ids = _table(
    "highest_ids", Column("table_name", Text, primary_key=True), _required("highest", BigId)
)

# The project of each repository or folder, for the jobs that name no project.
codebases = _table(
    "codebases", _id(), _link("project_id", "projects"), _required("identity", JsonText)
)

commits = _table(
    "commits",
    _id(),
    _link("project_id", "projects"),
    _required("sha", Text),
    _required("committed_at", UtcDateTime),  # If git does not know it, the time of its first run.
    _required("depth", Integer),  # Its number of ancestors plus one. It orders equal times.
    _required("subject", EscapedText),
    Column("ordered_at", UtcDateTime),  # The time that it sorts by. If null, `committed_at`.
    Column("ancestors", Text),  # Its nearest ancestors' hashes, separated by spaces.
    UniqueConstraint("project_id", "sha"),
)

# A git tag. Its commit need not be in `commits`.
tags = _table(
    "tags",
    _link("project_id", "projects", key=True),
    Column("name", EscapedText, primary_key=True),
    _required("sha", Text),
    _required("seen_at", UtcDateTime),  # When it was first seen on this commit.
    Index("ix_tags_commit", "project_id", "sha"),
)

# `facts` has the GPU, driver, library versions and so on. `digest`, their hash, is the API's id.
environments = _table("environments", _id(), _unique("digest"), _required("facts", JsonText))

jobs = _table(
    "jobs",
    _id(),
    _link("project_id", "projects"),
    _required("status", Text),
    Column("reason", EscapedText),
    _required("purpose", Text),  # tracked, ad hoc or bisect.
    Column("untracked_because", EscapedText),
    _link("commit_id", "commits", nullable=True),
    Column("branch", Text),
    Column("dirty", Boolean),  # Whether files were modified. Null outside git.
    _required("spec", JsonText),
    _required("benchmarks", JsonText),  # A `JobBenchmark` for each name.
    Column("owner", Text),  # The process that is dispatching it.
    _required("created_at", UtcDateTime),
    Column("finished_at", UtcDateTime),
    Column("started_at", UtcDateTime),
    Column("priority", Text, nullable=False, server_default="normal"),
    Column("submitted_by", Text),
    Column("schedule", Text),
    Column("rerun_of", BigId),
    Column("note", EscapedText),  # What the job is doing.
    # True if it failed because of a mistake in its spec or its benchmarks.
    Column("bad_input", Boolean, nullable=False, server_default=false()),
    Column("models", JsonText),  # Each device model's range of positions. Null until it is planned.
    _count("cells"),
    _count("cells_done"),
    _count("cells_failed"),
    _count("cells_ok"),
    Column("judged", Boolean, nullable=False, server_default=true()),  # Checked for alerts.
    Column("verdict", Text),
    Column("packages", JsonText),  # By variant, the `pip` list as it was resolved.
    Column("repository", JsonText),  # Where the local or uploaded files are in git.
    Column("trial", Text),  # a or b for the sides of a comparison, or bisect.
    Column("question", JsonText),  # The options of a comparison or bisection.
    Column("answer", JsonText),  # What a bisection has found.
    Column("against", BigId),  # For side B of a comparison, the job of side A.
    Column("alert_id", BigId),  # The alert that the job bisects.
    Column("imported", Text),  # For an imported job, the format of its file.
    # For an ad hoc job, the row of `commits` that is its merge base with the tracked branch.
    Column("base_commit_id", BigId),
    Column("queue_position", Integer),  # This and `waiting` are set while it needs a worker.
    Column("waiting", EscapedText),
    Column("import_id", BigId),  # For an imported job, the first job of the same import.
    Column("exclusion", Text),  # An `Exclusion`. Null for a job that counts as usual.
    Index("ix_jobs_exclusion", "exclusion", "project_id"),
    Index("ix_jobs_commit", "commit_id"),
    Index("ix_jobs_judged", "judged"),
    Index("ix_jobs_status", "status"),
    Index("ix_jobs_project", "project_id", "id"),
    Index(
        "ix_jobs_imported",
        *("project_id", "created_at"),
        sqlite_where=text("imported IS NOT NULL"),
        postgresql_where=text("imported IS NOT NULL"),
    ),
)

# One row for each cell that a project has ever had. Jobs share it.
cells = _table(
    "cells",
    _id(),
    _link("project_id", "projects"),
    _unique("digest"),  # A hash of the key's columns, which are too long to index.
    _required("benchmark", Text),
    _required("params", Text),
    Column("mode", Text),
    Column("cache", Text),
    _required("variant", Text),
    _required("device", Text),
    Column("last_card", Text),  # The id of the device that measured it last.
    Column("history_in", BigId),  # After a rename, the cell that holds its series.
    # After `series join`: the cell that it, or its history, was joined to. See `series/joins.py`.
    Column("continued_by", BigId),
    Column("joined_at", UtcDateTime),  # Only on the cell that a user joined.
    Index("ix_cells_history", "history_in"),
    Index("ix_cells_benchmark", "project_id", "benchmark"),
)

# One row for each attempt that gave a result. The fields of `Result` explain most columns.
results = _table(
    "results",
    _id(),
    _link("job_id", "jobs"),
    _link("cell_id", "cells"),
    _link("environment_id", "environments"),
    _required("attempt", Integer),
    _required("purpose", Text),  # Its job's purpose, `excluded`, or `confirmation` for a re-run.
    _required("status", Text),
    Column("reason", EscapedText),
    _required("warnings", JsonText),
    Column("timer", Text),
    _required("checked", Boolean),
    _required("disturbed", Boolean),
    _required("kernels", JsonText),  # See `store/kernels/kernel_column.py`.
    _required("triton_configs", JsonText),
    _required("measured_at", UtcDateTime),
    Column("findings", JsonText, nullable=False, server_default="{}"),  # Non-empty `Findings`.
    Column("worker", Text),
    UniqueConstraint("job_id", "cell_id", "attempt"),
    Index("ix_results_environment", "environment_id", "job_id"),
    # It covers all that a cell's history needs. The table has each result on a different page.
    Index(
        "ix_results_cell", "cell_id", "id", "status", "job_id", "purpose", "environment_id", "timer"
    ),
)

# A job's queue. `result_id` is the one attempt that was accepted for the cell.
job_cells = _table(
    "job_cells",
    _link("job_id", "jobs", key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    _link("cell_id", "cells"),
    _required("group_start", Integer),  # The first position of its group, which uses one device.
    _required("state", Text),  # waiting, claimed, done or dropped.
    _required("attempt", Integer),
    _link("result_id", "results", nullable=True),
    Column("worker", Text),  # The device that claimed it last.
    _count("strikes"),  # The crash score. It rises if a worker or dispatcher dies during the cell.
    Index("ix_job_cells_state", "job_id", "state", "position"),
    # Without an index on a foreign key, each row that is deleted from its table causes a scan.
    Index("ix_job_cells_result", "result_id"),
    Index("ix_job_cells_cell", "cell_id", "job_id"),
)

# The result of one arm for one cell, in one round of a comparison, control or bisection.
rounds = _table(
    "turns",
    _link("job_id", "jobs", key=True),
    Column("round", Integer, primary_key=True, autoincrement=False),
    Column("arm", Text, primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    _required("worker", Text),
    _required("result", CompressedJson),
)

series = _table(
    "series",
    _id(),
    _link("cell_id", "cells"),
    _required("metric", Text),
    _required("unit", Text),
    Column("better", Text),  # lower or higher, for an imported metric that is watched.
    Column("retired_at", UtcDateTime),
    Column("retired_by", EscapedText),
    UniqueConstraint("cell_id", "metric"),
    Index(
        "ix_series_retired",
        "cell_id",
        sqlite_where=text("retired_at IS NOT NULL"),
        postgresql_where=text("retired_at IS NOT NULL"),
    ),
)

# A series' values. Purpose and order are repeated from the result and its commit, so that the
# latest values of a series are one range of one index, however large the table grows.
points = _table(
    "points",
    *_part_of_result(),
    _link("series_id", "series", key=True),
    _required("value", Double),
    Column("margin", Double),  # Half the value's 95% confidence interval, as a fraction of it.
    _required("purpose", Text),
    _required("ordered_at", UtcDateTime),  # The commit's. Without a commit, the job's time.
    _required("depth", Integer),
    _required("measured_at", UtcDateTime),
    # How it was measured, such as the timer's name. Only values of one method are compared.
    Column("method", Text, nullable=False, server_default=""),
    Column("mark", Text),  # What screening decided about it: see `Mark`. `stray` is an outlier.
    Index(
        "ix_points_history",
        *("series_id", "purpose", "ordered_at", "depth", "measured_at"),
        *("method", "mark", "value", "result_id", "margin"),
    ),
)

# A hash of each imported result, so that the result is not added twice.
fingerprints = _table("fingerprints", Column("value", BigId, primary_key=True, autoincrement=False))

# The text that stands for a project's name in fingerprints, if that is not the name itself.
import_keys = _table("import_keys", Column("project", Text, primary_key=True), _unique("key"))

# The imported results that were deleted. They may be imported again, despite their fingerprints.
deleted_results = _table(
    "deleted_results",
    _link("project_id", "projects", key=True),
    Column("digest", BigId, primary_key=True, autoincrement=False),
    Column("measured_at", Text, primary_key=True),
)

# What a project's latest exclusion has overwritten. See `store/corrections/undo.py`.
undo_records = _table(
    "undo_records",
    _link("project_id", "projects", key=True),
    _required("stamp", JsonText),
    _required("overwritten", CompressedJson),
)

# Names are stored once, because a templated kernel's name is longer than the rest of its result.
kernel_names = _table("kernel_names", _id(), _unique("digest"), _required("name", EscapedText))

# Each distinct kernel's instructions, compressed with zlib. `hash` is the `code` of its `Kernel`s.
machine_code = _table(
    "machine_code",
    Column("hash", Text, primary_key=True),
    _required("architecture", Text),
    _required("instructions", LargeBinary),
    _required("last_run_at", UtcDateTime),
)

# Nsight Compute's profiles of the two sides of an alert's worst cell, or why there are none.
profiles = _table(
    "profiles",
    _link("result_id", "results", key=True),
    _link("before_result_id", "results"),
    _required("created_at", UtcDateTime),
    Column("counters", JsonText),  # For each side, by kernel name.
    Column("problem", EscapedText),
    Column("before_report", LargeBinary),  # Compressed with zlib. Pruning clears the reports.
    Column("after_report", LargeBinary),
    Index("ix_profiles_before", "before_result_id"),
)

# The large parts of a result. They are stored separately so that they can be pruned.
attachments = _table(
    "attachments",
    *_part_of_result(),
    _required("samples", CompressedJson),
    _required("log", CompressedJson),
)

# The files that came with jobs, or with schedules. The same files are stored once.
uploads = _table("uploads", _id(), _unique("digest"), _required("files", CompressedJson))

# What a server needs to run a job, and to run it again. A job of `warpwatch run` has no row.
submissions = _table(
    "submissions",
    _link("job_id", "jobs", key=True),
    _required("request", EncryptedRequest),  # The API never returns it.
    _link("upload_id", "uploads", nullable=True),
    Column("idempotency_key", Text),  # A digest of the key and its sender.
    Column("body_digest", Text),  # A hash of the request, to refuse a key that is used for another.
    _count("plannings"),  # How often planning has been started.
    Column("unserved_since", UtcDateTime),  # Since when no worker has been able to run the job.
    UniqueConstraint("idempotency_key"),
)

tokens = _table(
    "tokens",
    _id(),
    _required("name", Text),
    _required("role", Text),
    _unique("digest"),  # A hash of the secret.
    _required("created_at", UtcDateTime),
    Column("revoked_at", UtcDateTime),
    # True if it reaches only its `token_projects`. Deleting the last of those must not widen it.
    Column("limited", Boolean, nullable=False, server_default=false()),
    Index("ix_tokens_name", "name", unique=True),
)

token_projects = _table(
    "token_projects",
    _link("token_id", "tokens", key=True),
    _link("project_id", "projects", key=True),
)

# Who changed what. `project_id` is null for a change to the whole server, or to a deleted project.
audit_log = _table(
    "audit_log",
    _id(),
    _required("at", UtcDateTime),
    _required("by", EscapedText),
    _required("kind", Text),
    _required("summary", EscapedText),
    _link("project_id", "projects", nullable=True),
)

schedules = _table(
    "schedules",
    _id(),
    _unique("name"),
    _required("cron", Text),
    _required("timezone", Text),
    _required("request", EncryptedRequest),
    _link("upload_id", "uploads", nullable=True),
    _required("paused", Boolean),
    _required("applied", Boolean),  # It came from a file of schedules.
    _required("changed_by", Text),
    Column("next_at", UtcDateTime),
    Column("last_slot", UtcDateTime),  # The last time at which it was due.
    Column("last_skipped_because", EscapedText),
    _link("last_job_id", "jobs", nullable=True),
)

# Written by the dispatcher. `hold` survives a restart of the dispatcher, and users can set it too.
workers = _table(
    "workers",
    Column("id", Text, primary_key=True),
    _required("node", Text),
    Column("model", Text),  # The device model. Null until the worker has started.
    _required("gpu", Boolean),
    _required("state", Text),  # starting, failing, idle, busy, held or offline.
    Column("trouble", EscapedText),  # The worker's last error.
    Column("job_id", BigId),
    Column("doing", EscapedText),  # What it is running now, as text for users.
    Column("facts", JsonText),  # Its environment.
    Column("hold", Text),  # Why it gets no new work: drained or set_aside.
    Column("hold_reason", EscapedText),
    _required("changed_at", UtcDateTime),
)

# Which process is the dispatcher. The holder increments `beat` for as long as it is healthy.
leases = _table(
    "leases",
    Column("name", Text, primary_key=True),
    _required("service", Text),  # A random id that marks this store's Ray actors.
    Column("holder", Text),
    _required("beat", BigId),
    _required("beat_at", UtcDateTime),
)

alerts = _table(
    "alerts",
    _id(),
    _link("project_id", "projects"),
    _link("job_id", "jobs", nullable=True),
    _required("kind", Text),
    _required("state", Text),
    _required("confirmed", Boolean),
    _required("tracked", Boolean),
    Column("subject", Text),  # The worker or the schedule that it is about.
    _required("benchmarks", JsonText),
    _required("summary", EscapedText),
    Column("cause", EscapedText),
    Column("change", Double),  # The relative change of its worst series: 0.1 is +10%.
    _required("cells", Integer),  # The number of its cells.
    _required("explanation", JsonText),
    _required("created_at", UtcDateTime),
    Column("muted_until", UtcDateTime),
    # True while it waits for an automatic bisection.
    Column("bisect_due", Boolean, nullable=False, server_default=false()),
    Column("assignee", EscapedText),
    Column("before_retiring", JsonText),  # If retiring its series closed it: a `BeforeRetiring`.
    Index("ix_alerts_bisect_due", "bisect_due"),
    Index("ix_alerts_state", "state", "project_id"),
    Index("ix_alerts_job", "job_id"),
)

# The series, or cells, that an alert groups.
alert_changes = _table(
    "alert_changes",
    _id(),
    _link("alert_id", "alerts"),
    _required("rank", Integer),  # Its position in the alert. 0 is the worst change.
    _link("cell_id", "cells"),  # The cell that holds the series.
    _link("series_id", "series", nullable=True),
    _link("result_id", "results", nullable=True),
    _link("before_result_id", "results", nullable=True),
    Column("before", Double),
    Column("after", Double),
    _required("reruns", JsonText),  # The values of its re-runs.
    Column("reason", EscapedText),
    _required("confirmed", Boolean),
    _required("recovered", Boolean),
    Index("ix_alert_changes_alert", "alert_id", "rank"),
    Index("ix_alert_changes_cell", "cell_id"),
    Index("ix_alert_changes_series", "series_id"),
    Index("ix_alert_changes_result", "result_id"),
    Index("ix_alert_changes_before", "before_result_id"),
)

alert_events = _table(
    "alert_events",
    _id(),
    _link("alert_id", "alerts"),
    _required("at", UtcDateTime),
    _required("by", EscapedText),
    _required("state", Text),
    Column("note", EscapedText),
    _link("job_id", "jobs", nullable=True),  # The job that caused the event.
    Column("kind", Text, nullable=False, server_default="state"),  # state, note or assignment.
    Column("assignee", EscapedText),
    Index("ix_alert_events_alert", "alert_id"),
    Index("ix_alert_events_job", "job_id"),
)

# The level that a series' drift is measured from.
pins = _table(
    "pins",
    _link("series_id", "series", key=True),
    Column("method", Text, primary_key=True),
    _required("value", Double),
    _link("result_id", "results"),
    # True if it was computed from imported values. Importing earlier ones computes it again.
    Column("derived", Boolean, nullable=False, server_default=false()),
    Index("ix_pins_result", "result_id"),
)

# An empty benchmark or metric matches all.
thresholds = _table(
    "thresholds",
    _link("project_id", "projects", key=True),
    Column("benchmark", Text, primary_key=True),
    Column("metric", Text, primary_key=True),
    _required("percent", Double),
)

notification_targets = _table(
    "notification_targets",
    _id(),
    _link("project_id", "projects"),
    _unique("outbox_key"),  # A random text, which is the `target` of its rows in the outbox.
    _required("scheme", Text),
    _required("url", JsonText),  # Encrypted by `secret_key.py`.
    Column("label", EscapedText),
    _required("created_at", UtcDateTime),
    _required("created_by", EscapedText),
)

# One row for each digest and each of its destinations.
outbox = _table(
    "outbox",
    _id(),
    _required("target", Text),  # A `Destination.key`. The URL itself is a secret.
    _required("digest", JsonText),  # The `Message`. Unlike the other `digest` columns, not a hash.
    _required("created_at", UtcDateTime),
    _required("tries", Integer),
    Column("due_at", UtcDateTime),  # Null once it is sent, or given up.
    Column("sent_at", UtcDateTime),
    Column("trouble", EscapedText),  # Why the last attempt failed.
    Index("ix_outbox_due", "due_at"),
)
