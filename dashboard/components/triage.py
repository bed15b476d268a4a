"""The controls that triage, assign and add notes to an alert, and its thread of events."""

from datetime import date, datetime, timedelta
from functools import partial

import streamlit as st

from warpwatch.client.typed_client import TypedClient
from warpwatch.model.api.alert import END_OF_DAY, MAX_ASSIGNEE_LENGTH, MAX_NOTE_LENGTH, Alert
from warpwatch.model.errors import BadInput
from warpwatch_dashboard.markup import dotted, quiet, show, tag
from warpwatch_dashboard.session import actions, browser

from . import badges

_BUTTONS = {
    "acknowledged": ("Acknowledge", "Someone is working on it. It closes if the cells recover."),
    "expected": ("Expected", "Accept the new values as the baseline."),
    "fixed": ("Fixed", "The problem is gone. Close the alert."),
    "open": ("Reopen", "The alert needs attention again. This also undoes Expected."),
}
"""For each state, the label and the tooltip of the button that sets it."""


def triage_controls(alert: Alert) -> None:
    """Shows the note box and the buttons. An unsent note survives a visit to another page."""
    until_key, clear_note = f"mute of {alert.id}", partial(_clear, _note_key(alert))

    def add_note(client: TypedClient) -> actions.Done:
        if not (note := _typed(_note_key(alert))):
            raise BadInput("write a note first.")
        client.add_note(alert.id, note)
        return actions.Done(f"The note was added to alert {alert.id}.", clear_note)

    def set_state(state: str, client: TypedClient) -> actions.Done:
        note = _typed(_note_key(alert))
        until = _end_of_day(st.session_state.get(until_key)) if state == "muted" else None
        client.triage(alert.id, state, note=note, until=until)
        return actions.Done(f"Alert {alert.id} is now {state}.", clear_note)

    st.text_area(
        "Note",
        max_chars=MAX_NOTE_LENGTH,
        height=68,
        placeholder="A note. Any button below records it.",
        label_visibility="collapsed",
        key=_note_key(alert),
        persist_state="session",
    )
    with st.container(horizontal=True, gap="xsmall"):
        actions.button("Add note", "report", add_note, "Record the note, and change nothing else.")
        for state, (label, meaning) in _BUTTONS.items():
            if state != alert.state:
                actions.button(label, "report", partial(set_state, state), meaning)
    with st.container(horizontal=True, gap="xsmall"):
        meaning = "No notifications until the end of that day, in your time zone."
        actions.button("Mute until", "report", partial(set_state, "muted"), meaning)
        # There is no minimum date: Streamlit would silently keep its old value for an earlier day.
        st.date_input(
            "Last day of the mute",
            datetime.now(browser.time_zone()).date() + timedelta(days=7),
            format="YYYY-MM-DD",
            label_visibility="collapsed",
            width=130,
            key=until_key,
        )


def assignment_controls(alert: Alert) -> None:
    """Shows the box and the buttons that assign the alert. They record a typed note too."""
    name_key = f"assignee of {alert.id}"

    def assign(name: str | None, note: str | None, client: TypedClient) -> actions.Done:
        client.assign(alert.id, name, note=note)
        outcome = f"assigned to {name}" if name else "unassigned"
        clear = partial(_clear, name_key, _note_key(alert))
        return actions.Done(f"Alert {alert.id} is now {outcome}.", clear)

    def to_typed_name(client: TypedClient) -> actions.Done:
        if not (name := _typed(name_key)):
            raise BadInput("type the name of the person first.")
        return assign(name, _typed(_note_key(alert)), client)

    def to_me(client: TypedClient) -> actions.Done:
        note = _typed(_note_key(alert))
        return assign(client.whoami().name, note, client)

    def to_nobody(client: TypedClient) -> actions.Done:
        return assign(None, _typed(_note_key(alert)), client)

    with st.container(horizontal=True, gap="xsmall"):
        actions.button("Assign to", "report", to_typed_name, "This sends a notification.")
        st.text_input(
            "Assignee",
            max_chars=MAX_ASSIGNEE_LENGTH,
            placeholder="Name",
            label_visibility="collapsed",
            width=160,
            key=name_key,
            persist_state="session",
        )
    with st.container(horizontal=True, gap="xsmall"):
        actions.button("Assign to me", "report", to_me)
        if alert.assignee:
            actions.button("Unassign", "report", to_nobody)


def _note_key(alert: Alert) -> str:
    return f"note on {alert.id}"


def _typed(key: str) -> str | None:
    """Returns the text in a box, or None if it is blank."""
    text: str = st.session_state.get(key, "")
    return text.strip() or None


def _clear(*keys: str) -> None:
    st.session_state.update(dict.fromkeys(keys, ""))


def _end_of_day(day: date | None) -> datetime:
    """Returns the last second of `day` in the browser's time zone, unless that has passed."""
    zone = browser.time_zone()
    if day is None:
        raise BadInput("choose the last day of the mute.")
    if day < datetime.now(zone).date():
        raise BadInput(f"{day} has passed. Mute the alert until today or a later day.")
    return datetime.combine(day, END_OF_DAY, zone)


def event_log(alert: Alert) -> None:
    """Shows the alert's notes, assignments and changes of state, newest first."""
    lines = []
    for event in reversed(alert.events):
        header = dotted(tag("b", event.label), quiet(event.by), quiet(badges.when(event.at)))
        lines.append(tag("div.event", header, event.note and tag("div.lines", event.note)))
    show(tag("div.events", lines))
