"""A schedule as the use cases read it."""

from dataclasses import dataclass
from datetime import datetime

from warpwatch.model.json_values import Json


@dataclass(frozen=True)
class ScheduleRecord:
    """A schedule with its request. The API returns a `StoredSchedule`, which hides secrets."""

    name: str
    cron: str
    timezone: str
    paused: bool
    request: Json
    """The `Submission` that it queues, without its files."""
    upload_id: int | None
    applied: bool
    """True if it came from a file of schedules."""
    changed_by: str
    next_at: datetime | None
    last_slot: datetime | None
    last_skipped_because: str | None
    last_job_id: int | None
    last_job_status: str | None
    last_job_project: str | None

    @property
    def project(self) -> str | None:
        """None until its first job, if the schedule names no project."""
        project: str | None = self.request.get("project") or self.last_job_project
        return project
