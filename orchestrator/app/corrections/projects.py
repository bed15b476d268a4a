"""The use cases of `projects rename` and `projects delete`."""

from sqlalchemy import Connection, Engine

from warpwatch.model.api.corrections import ProjectDeletion, ProjectRename
from warpwatch.model.errors import Conflict
from warpwatch.model.units import show_count
from warpwatch_orchestrator.model.project import DEFAULT_PROJECT
from warpwatch_orchestrator.spec.fields import Name, Strict
from warpwatch_orchestrator.store.corrections import projects
from warpwatch_orchestrator.store.imports.import_memory import move_import_key
from warpwatch_orchestrator.store.projects.shared_rows import project_names
from warpwatch_orchestrator.store.service import audit_log
from warpwatch_orchestrator.store.sql.database import submit_transaction


class RenameRequest(Strict):
    project: Name
    """The project's present name."""
    name: Name
    """Its new name, which no project may have."""


def rename_project(database: Engine, request: RenameRequest, by: str) -> ProjectRename:
    """Renames a project. Its history, schedules, queued jobs and codebases follow it."""
    old, new = request.project, request.name
    with submit_transaction(database) as connection:
        project_id = projects.require_project(connection, old)
        if new == DEFAULT_PROJECT != old:
            projects.delete_unused_default(connection)
        if new in project_names(connection):
            raise Conflict(f'the name "{new}" is taken. Choose another: projects cannot be merged.')
        schedules = projects.rename(connection, project_id, old, new)
        move_import_key(connection, old, new)
        audit_log.record(connection, by, "project", f'renamed "{old}" to "{new}"', project_id)
    return ProjectRename(old, new, schedules)


def preview_deletion(database: Engine, name: str) -> ProjectDeletion:
    """Returns what `delete_project` would remove, or raises the error that it would raise."""
    with database.connect() as connection:
        _require_idle(connection, name)
        return projects.count_contents(connection, name)


def delete_project(database: Engine, name: str, by: str) -> ProjectDeletion:
    """Deletes a project and all its data. After an interruption, the same call deletes the rest."""
    contents = preview_deletion(database, name)
    with submit_transaction(database) as connection:
        project_id = _require_idle(connection, name)
        projects.delete_schedules(connection, name)
        move_import_key(connection, name, None)
        summary = f'deleted project "{name}", with {contents.contents}'
        audit_log.record(connection, by, "project", summary, project_id)
    projects.delete_history(database, project_id)
    with submit_transaction(database) as connection:
        projects.delete_schedules(connection, name)
        move_import_key(connection, name, None)  # An import may have added fingerprints meanwhile.
        projects.delete_rest(connection, _require_idle(connection, name))
    return contents


def _require_idle(connection: Connection, name: str) -> int:
    """Returns the project's id, unless it has a queued or running job."""
    project_id = projects.require_project(connection, name)
    if active := projects.active_jobs(connection, project_id):
        raise Conflict(
            f'project "{name}" has {show_count(len(active), "queued or running job")}, such as job '
            f"{active[0]}. Wait for its jobs, or cancel them, and then delete it."
        )
    return project_id
