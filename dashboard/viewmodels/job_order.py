"""The order of the jobs in a menu. A page starts with the first ones."""

from collections.abc import Iterable

from warpwatch.model.api.job import BACKFILL_TRIALS, StoredJob


def newest_code_first(jobs: Iterable[StoredJob]) -> list[StoredJob]:
    """The latest job comes first. The jobs of backfills come last, in the order that they ran.

    A backfill starts with its newest commit, and ends with jobs that have only a few cells.
    """

    def place(job: StoredJob) -> tuple[bool, int]:
        job_id = job.id or 0
        return (True, job_id) if job.trial in BACKFILL_TRIALS else (False, -job_id)

    return sorted(jobs, key=place)
