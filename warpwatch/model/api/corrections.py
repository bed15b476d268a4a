"""What excluding, including or deleting jobs, or renaming or deleting a project, does."""

from dataclasses import dataclass, field

from warpwatch.model.units import show_count

from .alert import Alert


@dataclass(frozen=True)
class JobSelection:
    """The jobs that a request names, and what they hold."""

    project: str
    jobs: list[int]
    """One job, both sides of a comparison, or all the jobs of an import. In rising order."""
    results: int
    """The number of their results, including re-runs."""
    rest_of_import: int
    """How many other jobs the same import has made."""

    @property
    def label(self) -> str:
        """Text such as `job 7`, or `30 jobs (7 to 36)`."""
        first, last = self.jobs[0], self.jobs[-1]
        if len(self.jobs) > 2:
            return f"{len(self.jobs):,} jobs ({first} to {last})"
        return f"job {first}" if first == last else f"jobs {first} and {last}"


@dataclass(frozen=True)
class Correction(JobSelection):
    """Jobs that were excluded, included or deleted."""

    alerts: list[Alert] = field(default_factory=list)
    """The alerts that this raised, withdrew, reopened, closed or moved to another job."""


@dataclass(frozen=True)
class JobDeletion(JobSelection):
    """What deleting the jobs would remove."""

    series: int
    """The number of series that have no value from any other job."""
    alerts: int
    """The number of alerts that the jobs raised, and that are not withdrawn."""

    @property
    def consequences(self) -> list[str]:
        """The sentences to show before asking whether to delete."""
        series = f", and {self.series:,} series that no other job has" if self.series else ""
        lines = [
            f'This deletes {self.label} of project "{self.project}", with '
            f"{show_count(self.results, 'result')}{series}."
        ]
        if self.alerts:
            raised = show_count(self.alerts, "alert")
            lines.append(f"{raised} will be withdrawn, unless other jobs show the same change.")
        if self.rest_of_import:
            lines.append(f"{show_count(self.rest_of_import, 'other job')} of its import will stay.")
        return [*lines, "Baselines and alerts are recomputed. A deletion cannot be undone."]


@dataclass(frozen=True)
class StoredProject:
    """A project, as the list of projects shows it."""

    name: str
    jobs: int
    latest_job_at: str | None
    open_alerts: int
    """Its alerts that are open or acknowledged, without those of ad hoc jobs."""


@dataclass(frozen=True)
class ProjectRename:
    """A project that was renamed."""

    old_name: str
    name: str
    schedules: list[str]
    """The schedules that now run under the new name."""

    @property
    def warning(self) -> str:
        return (
            f'Change "{self.old_name}" in spec files, schedule files, --project flags and '
            "notification settings. A job or an import that still names it starts a new, empty "
            "project."
        )


@dataclass(frozen=True)
class ProjectDeletion:
    """What deleting a project removes."""

    project: str
    jobs: int
    results: int
    series: int
    alerts: int
    schedules: list[str]

    @property
    def contents(self) -> str:
        return (
            f"{show_count(self.jobs, 'job')}, {show_count(self.results, 'result')}, "
            f"{self.series:,} series and {show_count(self.alerts, 'alert')}"
        )

    @property
    def consequences(self) -> list[str]:
        """The sentences to show before asking whether to delete."""
        lines = [f'This deletes project "{self.project}", with {self.contents}.']
        if self.schedules:
            lines.append(f"These schedules are deleted too: {', '.join(self.schedules)}.")
        settings = "Its thresholds and notification targets are deleted, and tokens lose it."
        return [*lines, settings, "A deletion cannot be undone."]
