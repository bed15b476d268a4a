"""The part of `Backend` that corrects stored data, and its local implementation."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Protocol

from warpwatch.model.api.corrections import (
    Correction,
    JobDeletion,
    ProjectDeletion,
    ProjectRename,
    StoredProject,
)
from warpwatch_orchestrator.app.jobs.abandoned_jobs import close_abandoned_jobs
from warpwatch_orchestrator.cli.local_user import local_user_name
from warpwatch_orchestrator.notify.destinations import destinations_of

if TYPE_CHECKING:
    from collections.abc import Callable

    from sqlalchemy import Engine

    from warpwatch_orchestrator.settings import Settings


class Corrections(Protocol):
    """With `whole_import`, a method acts on all the jobs of the job's import."""

    def exclude_job(self, job_id: int, /, *, whole_import: bool) -> Correction:
        """Takes a job out of every baseline, chart and comparison."""

    def include_job(self, job_id: int, /, *, whole_import: bool) -> Correction:
        """Puts an excluded job back."""

    def preview_job_deletion(self, job_id: int, /, *, whole_import: bool) -> JobDeletion:
        """Returns what `delete_job` would remove."""

    def delete_job(self, job_id: int, /, *, whole_import: bool) -> Correction:
        """Deletes a job."""

    def projects(self) -> list[StoredProject]:
        """Returns all projects."""

    def rename_project(self, project: str, name: str, /) -> ProjectRename:
        """Gives a project a new name."""

    def preview_project_deletion(self, project: str, /) -> ProjectDeletion:
        """Returns what `delete_project` would remove."""

    def delete_project(self, project: str, /) -> ProjectDeletion:
        """Deletes a project with all its data."""


class LocalCorrections(ABC):
    """A base class of `LocalBackend`. See `Corrections` for what each method does."""

    _settings: Settings

    @property
    @abstractmethod
    def database(self) -> Engine: ...

    def exclude_job(self, job_id: int, *, whole_import: bool) -> Correction:
        from warpwatch_orchestrator.app.corrections.jobs import exclude_jobs

        return self._correct(exclude_jobs, job_id, whole_import)

    def include_job(self, job_id: int, *, whole_import: bool) -> Correction:
        from warpwatch_orchestrator.app.corrections.jobs import include_jobs

        return self._correct(include_jobs, job_id, whole_import)

    def preview_job_deletion(self, job_id: int, *, whole_import: bool) -> JobDeletion:
        from warpwatch_orchestrator.app.corrections.jobs import preview_deletion

        close_abandoned_jobs(self.database)
        return preview_deletion(self.database, job_id, whole_import=whole_import)

    def delete_job(self, job_id: int, *, whole_import: bool) -> Correction:
        from warpwatch_orchestrator.app.corrections.jobs import delete_jobs

        return self._correct(delete_jobs, job_id, whole_import)

    def projects(self) -> list[StoredProject]:
        from warpwatch_orchestrator.store.corrections.projects import list_projects

        return list_projects(self.database)

    def rename_project(self, project: str, name: str) -> ProjectRename:
        from warpwatch_orchestrator.app.corrections.projects import RenameRequest, rename_project
        from warpwatch_orchestrator.spec.schema import validate_as

        request = validate_as(RenameRequest, {"project": project, "name": name}, "")
        return rename_project(self.database, request, local_user_name())

    def preview_project_deletion(self, project: str) -> ProjectDeletion:
        from warpwatch_orchestrator.app.corrections.projects import preview_deletion

        close_abandoned_jobs(self.database)
        return preview_deletion(self.database, project)

    def delete_project(self, project: str) -> ProjectDeletion:
        from warpwatch_orchestrator.app.corrections.projects import delete_project

        close_abandoned_jobs(self.database)
        return delete_project(self.database, project, local_user_name())

    def _correct(
        self, correct: Callable[..., Correction], job_id: int, whole_import: bool
    ) -> Correction:
        close_abandoned_jobs(self.database)
        by, destinations = local_user_name(), destinations_of(self._settings)
        done = correct(self.database, job_id, by, destinations, whole_import=whole_import)
        self._deliver_notifications()
        return done

    def _deliver_notifications(self) -> None:
        from warpwatch_orchestrator.notify.outbox_sender import OutboxSender

        sender = OutboxSender(self.database, destinations_of(self._settings))
        for failure in sender.deliver(datetime.now(UTC)):
            print(f"warpwatch: {failure}", file=sys.stderr)
