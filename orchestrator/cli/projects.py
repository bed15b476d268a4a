"""`warpwatch projects`: list, rename and delete projects."""

from typing import Annotated

from warpwatch.model.errors import BadInput

from .backends import open_backend
from .command_group import command_group
from .confirmation import Yes, confirm_deletion
from .options import AsJson, argument
from .output import present

app = command_group("projects", "List, rename or delete projects.")


def _check_name(name: str) -> str:
    if not (name and name.isprintable()):
        raise BadInput("a project's name is one line of printable text.")
    return name


@app.callback()
@app.command("list")
def list_projects(as_json: AsJson = False) -> None:
    """List the projects.

    Like all `projects` commands, this uses the server at WARPWATCH_URL if that is set, and
    otherwise the local database.
    """
    from warpwatch_orchestrator.render.corrections import print_projects

    with open_backend() as backend:
        projects = backend.projects()
    present(as_json, {"projects": projects}, lambda: print_projects(projects))


@app.command()
def rename(
    old: Annotated[str, argument("OLD", "The project's name.", callback=_check_name)],
    new: Annotated[str, argument("NEW", "A name that no project has.", callback=_check_name)],
    as_json: AsJson = False,
) -> None:
    """Rename a project. Its history, schedules, queued jobs and repositories follow it.

    A spec file or a --project flag that still has the old name starts a new, empty project.
    """
    with open_backend() as backend:
        done = backend.rename_project(old, new)
    moved = f" These schedules follow it: {', '.join(done.schedules)}." if done.schedules else ""
    present(as_json, done, f'Renamed "{old}" to "{new}".{moved}\n{done.warning}')


@app.command()
def delete(
    name: Annotated[str, argument("NAME", "The project's name.", callback=_check_name)],
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Delete a project and all its data for good. It says what will go, and asks first.

    If it is interrupted, run it again.
    """
    with open_backend() as backend:
        if not yes:
            confirm_deletion(backend.preview_project_deletion(name).consequences)
        done = backend.delete_project(name)
    present(as_json, done, f'Deleted project "{name}", with {done.contents}.')
