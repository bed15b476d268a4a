"""`warpwatch notify`: set the targets of projects, test destinations, and send the outbox."""

import os
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from getpass import getpass
from typing import TYPE_CHECKING, Annotated

from typer import Exit

from warpwatch.model.api.notification_target import MAX_URL_LENGTH
from warpwatch.model.errors import BadInput
from warpwatch.model.labels import printable
from warpwatch.model.units import show_count

from . import exit_status
from .backends import open_backend, open_local
from .command_group import command_group
from .options import AsJson, Text, argument, filter_option, option
from .output import present

if TYPE_CHECKING:
    from warpwatch_orchestrator.notify.destinations import Destination

app = command_group("notify", "Set where notifications go, and list, send or test them.")

TargetProject = Annotated[str, filter_option("--project NAME", "The target's project.")]
TargetsOf = Annotated[Text, filter_option("--project NAME", "Only this project's own targets.")]
_URL_HELP = "An Apprise URL. With -, it is read from standard input, and stays out of the history."
_FINISHED_ENTRIES_SHOWN = 20
_NOWHERE_TO_SEND = (
    "WARPWATCH_NOTIFY is not set, so there is nowhere to send. "
    "Set it to Apprise URLs, such as json://localhost:8000/hook."
)


@app.callback()
@app.command("list")
def list_targets_or_outbox(project: TargetsOf = None, as_json: AsJson = False) -> None:
    """List a project's targets, or else all targets and the outbox.

    With --project, this uses the server at WARPWATCH_URL if that is set. Without it, this reads the
    database at WARPWATCH_DB, and lists the digests that wait to be sent and the latest 20 others.
    """
    from warpwatch_orchestrator.render.notifications import print_targets

    if project is None:
        _list_outbox(as_json)
        return
    with open_backend() as backend:
        targets = backend.notification_targets(project=project)
    present(as_json, {"targets": targets}, lambda: print_targets(targets))


@app.command()
def add(
    url: Annotated[str, argument("URL", _URL_HELP)],
    project: TargetProject,
    label: Annotated[Text, option("--label TEXT", "A name for the target in lists.")] = None,
    as_json: AsJson = False,
) -> None:
    """Send a project's notifications to a URL from now on.

    The URL is stored encrypted, and is never shown again. On a server, this needs the role `admin`.
    """
    if url == "-":
        url = getpass("URL: ") if sys.stdin.isatty() else sys.stdin.read(2 * MAX_URL_LENGTH)
    with open_backend() as backend:
        target = backend.add_notification_target(url, project=project, label=label)
    text = f'Target {target.id} ({target.scheme}://) now gets the notifications of "{project}".'
    if not target.project_has_jobs:
        text += " That project has no jobs yet. Name it in a spec, or with --project."
    present(as_json, {"target": target}, text)


@app.command()
def remove(
    target_id: Annotated[int, argument("ID", "The target's id.", min=1)],
    project: TargetProject,
    as_json: AsJson = False,
) -> None:
    """Remove a project's target, and drop the messages that wait for it."""
    with open_backend() as backend:
        target = backend.remove_notification_target(target_id, project=project)
    dropped = f", with {show_count(target.waiting, 'unsent message')}" if target.waiting else ""
    present(as_json, {"target": target}, f"Target {target_id} was removed{dropped}.")


@app.command("test")
def send_tests(project: TargetsOf = None, as_json: AsJson = False) -> None:
    """Send a test message to each destination in WARPWATCH_NOTIFY, or to a project's targets.

    The message does not go through the outbox. The exit status is 3 if a destination fails.
    """
    from warpwatch_orchestrator.notify.outbox_sender import send_test

    if project is None:
        outcomes = list(map(send_test, _server_wide()))
        if not outcomes:
            raise BadInput(f"{_NOWHERE_TO_SEND} To test a project's targets, add --project.")
    else:
        with open_backend() as backend:
            targets = backend.notification_targets(project=project)
            outcomes = [backend.test_notification_target(t.id, project=project) for t in targets]
        if not outcomes:
            raise BadInput(f'"{project}" has no target. Add one with `warpwatch notify add`.')
    text = "\n".join(f"{outcome.name}: {outcome.trouble or 'sent.'}" for outcome in outcomes)
    present(as_json, {"targets": outcomes}, text)
    raise Exit(exit_status.OK if all(o.sent for o in outcomes) else exit_status.NO_VERDICT)


@app.command("send")
def send_waiting(as_json: AsJson = False) -> None:
    """Send the waiting digests now, instead of at their next retry.

    The exit status is 3 if a digest cannot be sent.
    """
    from warpwatch_orchestrator.notify.outbox_sender import OutboxSender
    from warpwatch_orchestrator.store.service.outbox import count_waiting

    with open_local() as local:
        sender = OutboxSender(local.database, _server_wide())
        if not sender.destinations():
            raise BadInput(f"{_NOWHERE_TO_SEND} Or use `warpwatch notify add`.")
        errors, waiting = sender.deliver_all(datetime.now(UTC)), count_waiting(local.database)
    for error in errors:
        print(f"warpwatch: {printable(error)}", file=sys.stderr)
    text = f"{show_count(waiting, 'digest') if waiting else 'Nothing is'} left in the outbox."
    present(as_json, {"waiting": waiting, "complaints": errors}, text)
    raise Exit(exit_status.NO_VERDICT if errors else exit_status.OK)


def _list_outbox(as_json: bool) -> None:
    from warpwatch_orchestrator.notify.outbox_sender import UNKNOWN_DESTINATION, OutboxSender
    from warpwatch_orchestrator.render.lists import local_time
    from warpwatch_orchestrator.render.notifications import print_targets
    from warpwatch_orchestrator.store.service.outbox import list_entries

    if os.environ.get("WARPWATCH_URL"):
        print("This is the local store. For a server's targets, add --project.", file=sys.stderr)
    with open_local() as local:
        destinations = OutboxSender(local.database, _server_wide()).destinations()
        entries = list_entries(local.database, _FINISHED_ENTRIES_SHOWN)
        targets = local.notification_targets(project=None)
    names, lines = {key: destination.name for key, destination in destinations.items()}, []
    for entry in entries:
        name = names.get(entry.target, UNKNOWN_DESTINATION)
        lines.append(f"{local_time(entry.created_at)}  {entry.state:8}  {name}  {entry.title}")
        if entry.trouble:
            retry = f" The next try is at {local_time(entry.due_at)}." if entry.due_at else ""
            lines.append(f"    try {entry.tries}: {entry.trouble}{retry}")
    if targets and not as_json:
        print_targets(targets)
        print()
    outbox = [vars(entry) | {"name": names.get(entry.target)} for entry in entries]
    document = {"outbox": outbox, "targets": targets}
    present(as_json, document, "\n".join(lines) or "The outbox is empty.")


def _server_wide() -> Sequence["Destination"]:
    """Returns the destinations in `WARPWATCH_NOTIFY`."""
    from warpwatch_orchestrator.notify.destinations import destinations_of
    from warpwatch_orchestrator.settings import read_settings

    return destinations_of(read_settings())
