"""The controls that change an alert's state, and the log of those changes."""

from datetime import date, datetime, timedelta
from functools import partial

import streamlit as st

from warpwatch.client.typed_client import TypedClient
from warpwatch.model.api.alert import END_OF_DAY, Alert
from warpwatch.model.errors import BadInput
from warpwatch_dashboard.markup import dotted, quiet, show, tag
from warpwatch_dashboard.session import actions, browser

from . import badges

_MAX_NOTE_LENGTH = 2000
_BUTTONS = {
    "acknowledged": ("Acknowledge", "Someone is working on it. It closes if the cells recover."),
    "expected": ("Expected", "Accept the new values as the baseline."),
    "fixed": ("Fixed", "The problem is gone. Close the alert."),
    "open": ("Reopen", "The alert needs attention again. This also undoes Expected."),
}
"""For each state, the label and the tooltip of the button that sets it."""


def triage_controls(alert: Alert) -> None:
    """Shows the note box and the buttons. An unsent note survives a visit to another page."""
    note_key, until_key = f"note on {alert.id}", f"mute of {alert.id}"

    def clear_note() -> None:
        st.session_state[note_key] = ""

    def set_state(state: str, client: TypedClient) -> actions.Done:
        note = st.session_state.get(note_key, "").strip() or None
        until = _end_of_day(st.session_state.get(until_key)) if state == "muted" else None
        client.triage(alert.id, state, note=note, until=until)
        return actions.Done(f"Alert {alert.id} is now {state}.", clear_note)

    st.text_area(
        "Note",
        max_chars=_MAX_NOTE_LENGTH,
        height=68,
        placeholder="Note (optional)",
        label_visibility="collapsed",
        key=note_key,
        persist_state="session",
    )
    with st.container(horizontal=True, gap="xsmall"):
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


def _end_of_day(day: date | None) -> datetime:
    """Returns the last second of `day` in the browser's time zone, unless that has passed."""
    zone = browser.time_zone()
    if day is None:
        raise BadInput("choose the last day of the mute.")
    if day < datetime.now(zone).date():
        raise BadInput(f"{day} has passed. Mute the alert until today or a later day.")
    return datetime.combine(day, END_OF_DAY, zone)


def event_log(alert: Alert) -> None:
    """Shows who changed the alert's state and when, newest first."""
    lines = []
    for event in reversed(alert.events):
        header = dotted(tag("b", event.state), quiet(event.by), quiet(badges.when(event.at)))
        lines.append(tag("div.event", header, event.note and tag("div.lines", event.note)))
    show(tag("div.events", lines))
