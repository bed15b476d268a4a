"""Changing an alert's state, and who has done so."""

from datetime import UTC, datetime, timedelta

import streamlit as st

from warpwatch.client.api import Client
from warpwatch_dashboard.frame import changes
from warpwatch_dashboard.markup import dotted, quiet, show, tag
from warpwatch_dashboard.parts import badges
from warpwatch_dashboard.words import Record

_LONGEST_NOTE = 2000
_ACTIONS = {
    "acknowledged": ("Acknowledge", "Someone is on it. It is still fixed by itself."),
    "expected": ("Expected", "Accept its level as the new baseline."),
    "fixed": ("Fixed", "It is over."),
    "open": ("Reopen", "It wants attention again."),
}


def triage(alert: Record) -> None:
    key = (
        f"{alert['id']} after {len(alert['events'])} events"  # So a note stays until it is stored.
    )

    def ask_for(state: str) -> None:
        note = st.session_state[f"note {key}"].strip() or None
        until = st.session_state[f"until {key}"] if state == "muted" else None

        def make(client: Client) -> str:
            client.triage(alert["id"], state, note=note, until=until)
            return f"Alert {alert['id']} is now {state}."

        changes.request("report", make)

    with st.form("triage", border=False, enter_to_submit=False):
        st.text_area(
            "Note",
            max_chars=_LONGEST_NOTE,
            height=68,
            placeholder="A note, if you like",
            label_visibility="collapsed",
            key=f"note {key}",
        )
        with st.container(horizontal=True, gap="xsmall"):
            for state, (label, meaning) in _ACTIONS.items():
                if state != alert["state"]:
                    st.form_submit_button(label, help=meaning, on_click=ask_for, args=(state,))
        with st.container(horizontal=True, gap="xsmall"):
            st.form_submit_button("Mute until", on_click=ask_for, args=("muted",))
            today = datetime.now(UTC).date()
            st.date_input(
                "The end of a mute",
                today + timedelta(days=7),
                min_value=today + timedelta(days=1),
                format="YYYY-MM-DD",
                label_visibility="collapsed",
                width=130,
                key=f"until {key}",
            )


def events(alert: Record) -> None:
    lines = (
        tag(
            "div.event",
            dotted(tag("b", event["state"]), quiet(event["by"]), quiet(badges.when(event["at"]))),
            tag("div.lines", event["note"]) if event["note"] else None,
        )
        for event in reversed(alert["events"])
    )
    show(tag("div.events", lines))
