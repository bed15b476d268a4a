"""`warpwatch alerts`: list, show and triage alerts."""

from contextlib import suppress
from typing import Annotated

from warpwatch.model.api.alert import KINDS, Triage

from .backends import open_backend
from .command_group import command_group
from .options import AsJson, OnlyProject, Text, argument, one_of, option
from .output import present

app = command_group("alerts", "List, show and triage alerts.")

AlertId = Annotated[int, argument("ID", "The alert's id.", min=1)]
Note = Annotated[Text, option("--note -m TEXT", "A note to record with the change of state.")]
_KIND = option("--kind KIND", f"Only one of: {', '.join(KINDS)}.", callback=one_of("kind", KINDS))


@app.callback()
@app.command("list")
def list_alerts(
    list_all: Annotated[bool, option("--all", "Also list the alerts that are not open.")] = False,
    project: OnlyProject = None,
    kind: Annotated[Text, _KIND] = None,
    job: Annotated[int | None, option("--job ID", "Only the alerts of this job.", min=1)] = None,
    limit: Annotated[int, option("--limit N", "List at most N.", min=1, max=100_000)] = 1000,
    as_json: AsJson = False,
) -> None:
    """List the open alerts, newest first.

    The alerts of an ad hoc job are listed only if --job names that job. Like all `alerts` commands,
    this uses the server at WARPWATCH_URL if that is set, and otherwise the local database.
    """
    from warpwatch_orchestrator.render.alerts import print_alerts

    state = None if list_all else "open"
    with open_backend() as backend:
        alerts = backend.list_alerts(limit, project=project, state=state, kind=kind, job=job)
    present(as_json, {"alerts": alerts}, lambda: print_alerts(alerts, include_closed=list_all))


@app.command()
def show(alert_id: AlertId, as_json: AsJson = False) -> None:
    """Show an alert, with the evidence for its cause."""
    from warpwatch_orchestrator.render.alerts import print_alert
    from warpwatch_orchestrator.settings import read_settings

    with open_backend() as backend:
        alert = backend.alert(alert_id)
    present(as_json, {"alert": alert}, lambda: print_alert(alert, read_settings().dashboard_url))


@app.command()
def acknowledge(alert_id: AlertId, note: Note = None, as_json: AsJson = False) -> None:
    """Record that someone is working on an alert.

    The alert is still closed automatically when its series recover.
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
