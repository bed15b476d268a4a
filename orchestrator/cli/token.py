"""`warpwatch token`: list, create and revoke API tokens."""

from typing import Annotated

from .backends import open_backend
from .command_group import command_group
from .options import AsJson, Texts, argument, option
from .output import present

app = command_group("token", "List, create and revoke API tokens.")

Name = Annotated[str, argument("NAME", "The token's name. Jobs record it as their submitter.")]
RoleName = Annotated[str, option("--role ROLE", "read, report, submit (can run code) or admin.")]
_PROJECT_HELP = "A project that the token may see. May be repeated. Default: all projects."
Projects = Annotated[Texts, option("--project NAME", _PROJECT_HELP)]


@app.callback()
@app.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """List the name, the role and the projects of each token.

    Like all `token` commands, this uses the server at WARPWATCH_URL if that is set, and otherwise
    the local database.
    """
    from warpwatch_orchestrator.render.lists import print_tokens

    with open_backend() as backend:
        tokens = backend.tokens()
    present(as_json, {"tokens": tokens}, lambda: print_tokens(tokens))


@app.command()
def create(name: Name, role: RoleName, projects: Projects = None, as_json: AsJson = False) -> None:
    """Create a token and print it. It cannot be shown again."""
    from warpwatch_orchestrator.spec.schema import validate_as
    from warpwatch_orchestrator.spec.tokens import NewToken

    new = validate_as(NewToken, {"name": name, "role": role, "projects": projects or None}, "")
    with open_backend() as backend:
        secret = backend.create_token(new.name, new.role, new.projects)
    present(as_json, {"token": secret}, secret)


@app.command()
def revoke(name: Name, as_json: AsJson = False) -> None:
    """Revoke a token. Schedules that were last changed with it are paused."""
    with open_backend() as backend:
        token = backend.revoke_token(name)
    present(as_json, token, f"Revoked {name}. Schedules that were last changed with it are paused.")
