"""Says in one line what a job is doing, or what it waits for."""

from warpwatch.model.api.job import StoredJob


def activity_of(job: StoredJob) -> str | None:
    """The job's place in the queue and what it waits for, or else its note."""
    if job.queue_position:
        return f"number {job.queue_position:,} in the queue. {job.waiting}"
    return job.note or job.waiting  # If no worker can run the job, its note has the cause too.
