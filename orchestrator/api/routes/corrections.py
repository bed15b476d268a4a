"""Routes that exclude, include and delete jobs, and that list, rename and delete projects."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Request

from warpwatch.model.api.corrections import (
    Correction,
    JobDeletion,
    ProjectDeletion,
    ProjectRename,
    StoredProject,
)
from warpwatch_orchestrator.api.access import Admin, Database, Reporter, ServerAdmin
from warpwatch_orchestrator.api.bodies import body
from warpwatch_orchestrator.api.parameters import JobId, Text
from warpwatch_orchestrator.api.routing import RecordRoute
from warpwatch_orchestrator.app.corrections import jobs, projects
from warpwatch_orchestrator.app.corrections.projects import RenameRequest
from warpwatch_orchestrator.store.corrections import projects as stored_projects

router = APIRouter(tags=["corrections"], route_class=RecordRoute)

WholeImport = Annotated[bool, Query(description="Act on all the jobs of this job's import.")]
ProjectName = Annotated[Text, Query(description="The project's name.")]


@dataclass(frozen=True)
class Projects:
    projects: list[StoredProject]


@router.post("/jobs/{id}/exclude")
def exclude_job(
    token: Reporter,
    id: JobId,
    request: Request,
    database: Database,
    whole_import: WholeImport = False,
) -> Correction:
    """Take a job out of every baseline, chart and comparison. Needs the role `report`."""
    destinations = request.app.state.destinations
    return jobs.exclude_jobs(database, id, token.name, destinations, whole_import=whole_import)


@router.post("/jobs/{id}/include")
def include_job(
    token: Reporter,
    id: JobId,
    request: Request,
    database: Database,
    whole_import: WholeImport = False,
) -> Correction:
    """Put an excluded job back, with its alerts. Needs the role `report`."""
    destinations = request.app.state.destinations
    return jobs.include_jobs(database, id, token.name, destinations, whole_import=whole_import)


@router.get("/jobs/{id}/deletion")
def preview_job_deletion(
    id: JobId, database: Database, whole_import: WholeImport = False
) -> JobDeletion:
    """Get what deleting a job would remove."""
    return jobs.preview_deletion(database, id, whole_import=whole_import)


@router.delete("/jobs/{id}")
def delete_job(
    token: Admin, id: JobId, request: Request, database: Database, whole_import: WholeImport = False
) -> Correction:
    """Delete a job and its results, and recompute the alerts. Needs the role `admin`."""
    destinations = request.app.state.destinations
    return jobs.delete_jobs(database, id, token.name, destinations, whole_import=whole_import)


@router.get("/projects")
def list_projects(database: Database) -> Projects:
    """List the projects, by name."""
    return Projects(stored_projects.list_projects(database))


@router.post("/projects/rename")
def rename_project(
    token: ServerAdmin, rename: Annotated[RenameRequest, body(RenameRequest)], database: Database
) -> ProjectRename:
    """Rename a project. Its history, schedules and queued jobs follow.

    Needs the role `admin`, for all projects.
    """
    return projects.rename_project(database, rename, token.name)


@router.get("/projects/deletion")
def preview_project_deletion(project: ProjectName, database: Database) -> ProjectDeletion:
    """Get what deleting a project would remove."""
    return projects.preview_deletion(database, project)


@router.delete("/projects")
def delete_project(token: ServerAdmin, project: ProjectName, database: Database) -> ProjectDeletion:
    """Delete a project with all its jobs, alerts and schedules.

    Needs the role `admin`, for all projects.
    """
    return projects.delete_project(database, project, token.name)
