"""`warpwatch alerts`: list, show, reproduce, assign and triage alerts."""

import os
import sys
from contextlib import suppress
from typing import Annotated, get_args

from warpwatch.model.api.alert import KINDS, NEEDS_ATTENTION, AlertState, Triage
from warpwatch.model.errors import BadInput
from warpwatch.model.labels import printable

from .backends import open_backend
from .command_group import command_group
from .options import AsJson, OnlyProject, Text, argument, filter_option, one_of, option
from .output import present

app = command_group("alerts", "List, show, assign and triage alerts.")

AlertId = Annotated[int, argument("ID", "The alert's id.", min=1)]
Note = Annotated[Text, option("--note -m TEXT", "A note to record with the change.")]
_KIND = option("--kind KIND", f"Only one of: {', '.join(KINDS)}.", callback=one_of("kind", KINDS))
_STATES = get_args(AlertState)
_STATE = option(
    "--state STATE", f"Only one of: {', '.join(_STATES)}.", callback=one_of("state", _STATES)
)
_ASSIGNEE = filter_option("--assignee NAME", "Only the alerts that are assigned to this name.")
_MINE = option("--mine", "Only your alerts: by your token's name on a server, or else your login.")


@app.callback()
@app.command("list")
def list_alerts(
    list_all: Annotated[bool, option("--all", "List the alerts of every state.")] = False,
    state: Annotated[Text, _STATE] = None,
    mine: Annotated[bool, _MINE] = False,
    assignee: Annotated[Text, _ASSIGNEE] = None,
    project: OnlyProject = None,
    kind: Annotated[Text, _KIND] = None,
    job: Annotated[int | None, option("--job ID", "Only the alerts of this job.", min=1)] = None,
    limit: Annotated[int, option("--limit N", "List at most N.", min=1, max=100_000)] = 1000,
    as_json: AsJson = False,
) -> None:
    """List the open and the acknowledged alerts, newest first.

    The alerts of an ad hoc job are listed only with --job, --mine or --assignee. Like all `alerts`
    commands, this uses the server at WARPWATCH_URL if that is set, or else the local database.
    """
    from warpwatch_orchestrator.render.alerts import print_alerts

    if mine and assignee is not None:
        raise BadInput("give --mine or --assignee, not both.")
    if list_all and state:
        raise BadInput("give --all or --state, not both.")
    states = None if list_all else [state] if state else list(NEEDS_ATTENTION)
    with open_backend() as backend:
        name = backend.user_name() if mine else assignee
        filters = {"project": project, "kind": kind, "job": job, "assignee": name}
        alerts = backend.list_alerts(limit, state=states, **filters)
    present(as_json, {"alerts": alerts}, lambda: print_alerts(alerts, states, name))


@app.command()
def show(alert_id: AlertId, as_json: AsJson = False) -> None:
    """Show an alert, with the evidence for its cause and its notes."""
    from warpwatch_orchestrator.render.alerts import print_alert
    from warpwatch_orchestrator.settings import read_settings

    with open_backend() as backend:
        alert = backend.alert(alert_id)
    present(as_json, {"alert": alert}, lambda: print_alert(alert, read_settings().dashboard_url))


@app.command()
def reproduce(alert_id: AlertId) -> None:
    """Run the command that measures an alert's worst cell again.

    This runs the job's code on this machine. `alerts show` prints the command without running it.
    The exit status is that of the command.
    """
    with open_backend() as backend:
        explanation = backend.alert(alert_id).explanation
    command, hint = explanation.reproduce, explanation.reproduce_hint or ""
    if not command:
        raise BadInput(f"alert {alert_id} has no command that reproduces it. {hint}".strip())
    print(printable(f"{hint}\n$ {command}".lstrip()), file=sys.stderr, flush=True)
    # The command must find this warpwatch, even if its virtual environment is not active.
    path = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    os.execve("/bin/sh", ["sh", "-c", command], os.environ | {"PATH": path})


@app.command()
def assign(
    alert_id: AlertId,
    name: Annotated[str, argument("NAME", "The person: their token's name, or else their login.")],
    note: Note = None,
    as_json: AsJson = False,
) -> None:
    """Make someone responsible for an alert, and send a notification."""
    with open_backend() as backend:
        alert = backend.assign(alert_id, name, note=note)
    present(as_json, {"alert": alert}, f"Alert {alert_id} is assigned to {alert.assignee}.")


@app.command()
def unassign(alert_id: AlertId, note: Note = None, as_json: AsJson = False) -> None:
    """Remove an alert's assignee."""
    with open_backend() as backend:
        alert = backend.assign(alert_id, None, note=note)
    present(as_json, {"alert": alert}, f"Alert {alert_id} is not assigned.")


@app.command("note")
def add_note(
    alert_id: AlertId, text: Annotated[str, argument("TEXT", "The note.")], as_json: AsJson = False
) -> None:
    """Add a note to an alert, without changing its state."""
    with open_backend() as backend:
        alert = backend.add_note(alert_id, text)
    present(as_json, {"alert": alert}, f"The note was added to alert {alert_id}.")


@app.command()
def acknowledge(alert_id: AlertId, note: Note = None, as_json: AsJson = False) -> None:
    """Record that someone is working on an alert.

    The alert stays in the list, and is still closed automatically when its series recover.
    """
    _triage(alert_id, "acknowledged", note, as_json)


@app.command()
def expect(alert_id: AlertId, note: Note = None, as_json: AsJson = False) -> None:
    """Accept an alert's change as the new baseline."""
    _triage(alert_id, "expected", note, as_json)


@app.command()
def mute(
    alert_id: AlertId,
    until: Annotated[str, option("--until DATE", "The last day of the mute: 2027-01-31.")],
    note: Note = None,
    as_json: AsJson = False,
) -> None:
    """Stop an alert's notifications until the end of a day, in your time zone."""
    from warpwatch_orchestrator.spec.alert_requests import end_of_day

    with suppress(OverflowError, ValueError):  # `_triage` reports a date that is out of range.
        if moment := end_of_day(until):
            until = moment.astimezone().isoformat()
    _triage(alert_id, "muted", note, as_json, until)


@app.command()
def fix(alert_id: AlertId, note: Note = None, as_json: AsJson = False) -> None:
    """Close an alert without waiting for recovery."""
    _triage(alert_id, "fixed", note, as_json)


@app.command()
def reopen(alert_id: AlertId, note: Note = None, as_json: AsJson = False) -> None:
    """Open an alert again."""
    _triage(alert_id, "open", note, as_json)


def _triage(alert_id: int, state: Triage, note: Text, as_json: bool, until: Text = None) -> None:
    from warpwatch_orchestrator.render.alerts import muted_until
    from warpwatch_orchestrator.spec.alert_requests import TriageRequest
    from warpwatch_orchestrator.spec.schema import validate_as

    request = validate_as(TriageRequest, {"state": state, "note": note, "until": until}, "--")
    with open_backend() as backend:
        alert = backend.change_state(alert_id, request)
    shown = muted_until(alert.muted_until) if alert.muted_until else state
    present(as_json, {"alert": alert}, f"Alert {alert_id} is {shown}.")
