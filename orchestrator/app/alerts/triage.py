"""Triage: a person changes an alert's state. The CLI and the API both call `triage`.

Marking an alert `expected` accepts its new level as the baseline and the pin of each of its series.
Reopening the alert restores the baselines and pins that were replaced.
"""

from datetime import UTC, datetime
from itertools import takewhile

from sqlalchemy import Connection, Engine

from warpwatch.model.api.alert import ENDED, LIVE, Alert
from warpwatch.model.api.series import Mark
from warpwatch.model.errors import BadInput, Conflict
from warpwatch_orchestrator.model.alerts import AlertHeader, ReportedChange
from warpwatch_orchestrator.model.history import MarkedValue, Pin, as_new_level
from warpwatch_orchestrator.spec.alert_requests import TriageRequest
from warpwatch_orchestrator.store.alerts import alert_writer
from warpwatch_orchestrator.store.alerts.alert_queries import project_id_of, read_alert, read_header
from warpwatch_orchestrator.store.alerts.reported_changes import (
    changes_of_alert,
    past_states,
    rests_on_a_removed_job,
)
from warpwatch_orchestrator.store.series import marks
from warpwatch_orchestrator.store.service import audit_log
from warpwatch_orchestrator.store.sql.database import judge_transaction

# The marks that keep a value out of the baseline until a person accepts it.
_HELD_BACK: tuple[Mark, ...] = ("pending", "machine")


def triage(database: Engine, alert_id: int, request: TriageRequest, by: str) -> Alert:
    """Gives an alert the requested state, and returns the alert. `by` is the person's name."""
    state, until = request.state, request.until
    if (state == "muted") != (until is not None):
        raise BadInput("until: a mute needs a date to end on, and no other state takes one.")
    if until and until <= datetime.now(UTC):
        raise BadInput(f"until: {until:%Y-%m-%d %H:%M %Z} has passed. Give a later date.")
    with judge_transaction(database) as connection:
        alert = read_header(connection, alert_id)
        if alert.state == "withdrawn" and rests_on_a_removed_job(connection, alert_id):
            raise Conflict(f"alert {alert_id} rests on a job that is excluded or deleted.")
        if state == "expected" and alert.state != state:
            if not alert.is_live:
                raise Conflict(f"alert {alert_id} is {alert.state}, so it has no level to accept.")
            if alert.tracked:
                _accept_levels(connection, alert_id)
        if state in LIVE and alert.state in ENDED:
            # Recovered changes are not watched, so no later job could end the reopened alert.
            changes = changes_of_alert(connection, alert_id)
            alert_writer.update_changes(connection, changes, recovered=False)
        if state in LIVE and alert.tracked and _was_expected(connection, alert_id):
            _restore_levels(connection, alert)
        alert_writer.set_state(connection, alert_id, state, request.note, by=by, until=until)
        summary = f"changed alert {alert_id} from {alert.state} to {state}"
        summary += f" until {until:%Y-%m-%d %H:%M %Z}" if until else ""
        summary += ", with a note" if request.note else ""
        audit_log.record(connection, by, "alert", summary, project_id_of(connection, alert_id))
    return read_alert(database, alert_id)


def _was_expected(connection: Connection, alert_id: int) -> bool:
    """True if the alert has been marked `expected` since it was last live."""
    states = past_states(connection, alert_id)
    return "expected" in takewhile(lambda state: state not in LIVE, states)


def _accept_levels(connection: Connection, alert_id: int) -> None:
    """Pins each series at its new level, and adds its held-back values to the baseline."""
    changed = _changed_values(connection, alert_id)
    # A cell's other metrics may have been held back too, with changes too small to be reported.
    held_results = {value.result for value in changed if value.mark in _HELD_BACK}
    held = marks.values_of_results(connection, held_results, *_HELD_BACK)
    levels = {value.series: (value, value.value) for value in held}
    levels |= {value.series: (value, change.levels[1]) for value, change in changed.items()}
    pins = []
    for value, level in levels.values():
        if step := _later_step(connection, value):  # The later level stays the baseline.
            pins.append(Pin(value.series, value.method, step.value, step.result))
            continue
        if value.mark in _HELD_BACK:
            accepted = marks.values_from(connection, value, *_HELD_BACK)
            marks.set_marks(
                connection, as_new_level([accepted_value.key for accepted_value in accepted])
            )
        pins.append(Pin(value.series, value.method, level, value.result))
    marks.replace_pins(connection, pins)


def _restore_levels(connection: Connection, alert: AlertHeader) -> None:
    """Undoes `_accept_levels`.

    A confirmed step was the baseline before it was accepted, so its series is left alone. So is a
    series that has stepped again since.
    """
    restored = {
        value: change
        for value, change in _changed_values(connection, alert.id).items()
        if (alert.kind in ("machine", "drift") or not change.confirmed)
        and not _later_step(connection, value)
    }
    if alert.kind != "drift":
        mark: Mark = "machine" if alert.kind == "machine" else "pending"
        for start in marks.unconfirmed_starts(connection, {value.result for value in restored}):
            if not _later_step(connection, start):
                since = marks.values_from(connection, start)
                marks.set_marks(
                    connection, {v.key: mark for v in since if v.mark in (None, "start")}
                )
                marks.remove_pins(connection, [(start.series, start.method)])
    pins = [Pin(v.series, v.method, c.levels[0], c.before_result) for v, c in restored.items()]
    marks.replace_pins(connection, pins)


def _changed_values(connection: Connection, alert_id: int) -> dict[MarkedValue, ReportedChange]:
    """Returns the alert's unrecovered changes of series, by the value that showed each."""
    changes = {
        (change.result, change.series): change
        for change in changes_of_alert(connection, alert_id)
        if change.result and change.series and not change.recovered
    }
    values = marks.values_of_results(connection, {result for result, _ in changes})
    return {value: changes[value.key] for value in values if value.key in changes}


def _later_step(connection: Connection, value: MarkedValue) -> MarkedValue | None:
    """Returns the start of the series' latest level, if that level began after `value`."""
    starts = reversed(marks.values_from(connection, value, "start"))
    return next((start for start in starts if start.result != value.result), None)
