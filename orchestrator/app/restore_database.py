"""Restores a backup, for `warpwatch db restore`, and finds out what its user must know."""

from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Engine

from warpwatch.model.api.job import ACTIVE
from warpwatch.model.units import show_count
from warpwatch_orchestrator.model.progress import Progress
from warpwatch_orchestrator.store.jobs import endings
from warpwatch_orchestrator.store.jobs.job_queries import count_jobs
from warpwatch_orchestrator.store.maintenance.old_secrets import read_unreadable_variables
from warpwatch_orchestrator.store.maintenance.restore import restore
from warpwatch_orchestrator.store.service import audit_log
from warpwatch_orchestrator.store.sql.database import write_transaction
from warpwatch_orchestrator.store.sql.secret_key import KEY_FILE


@dataclass(frozen=True)
class Restored:
    schema: str
    """The backup's schema. The database has the latest one."""
    jobs: int
    previous: str | None
    """The file that has the data which was replaced, if there was any."""
    warnings: list[str]


def restore_database(
    database: Engine, file: Path, progress: Progress, by: str, *, overwrite: bool
) -> Restored:
    done = restore(database, file, progress.say, overwrite=overwrite)
    with write_transaction(database) as connection:
        audit_log.record(connection, by, "database", f"restored the backup {file.name}")
    for job_id in endings.read_local_owners(database):
        endings.finish(database, job_id, "failed", "it was running when the backup was made")
    counts, warnings = count_jobs(database), []
    if active := sum(count.jobs for count in counts if count.status in ACTIVE):
        warnings.append(f"a server will continue {show_count(active, 'unfinished job')}.")
    if done.revived_tokens:
        warnings.append(
            "these tokens were revoked after the backup was made, and are valid again: "
            f"{', '.join(done.revived_tokens)}. Revoke them with `warpwatch token revoke`."
        )
    if names := read_unreadable_variables(database):
        warnings.append(
            f"this machine cannot decrypt {', '.join(names)} in the variants' env, so those "
            f"schedules and re-runs will fail. Before you start the server, copy the file "
            f"{KEY_FILE} from the state folder of the server that was backed up."
        )
    jobs = sum(count.jobs for count in counts)
    return Restored(done.schema, jobs, str(done.kept) if done.kept else None, warnings)
