"""Changes, made with the visitor's own token. If there is none yet, the change waits for it."""

from collections.abc import Callable
from dataclasses import dataclass

import streamlit as st

from warpwatch.client.api import Client
from warpwatch.client.transport import ClientError
from warpwatch.errors import BadInput
from warpwatch_dashboard.frame import visitor
from warpwatch_dashboard.frame.signing_in import ask_for_token
from warpwatch_dashboard.frame.troubles import is_outage, sentence
from warpwatch_dashboard.markup import notice, show

_WAITING = "waiting change"


@dataclass(frozen=True)
class Change:
    role: str
    make: Callable[[Client], str]
    """Gives a sentence that says what was done."""


def request(role: str, make: Callable[[Client], str]) -> None:
    """For a callback."""
    st.session_state[_WAITING] = Change(role, make)


def button(label: str, role: str, make: Callable[[Client], str], key: str | None = None) -> None:
    st.button(label, key=key, on_click=request, args=(role, make))


def settle() -> str | None:
    """Makes the change that waits, before the page reads anything. Gives a notice of its end."""
    waiting: Change | None = st.session_state.pop(_WAITING, None)
    if waiting is None:
        return None
    refusal = None
    if who := visitor.signed_in():
        try:
            return notice("better", "✓ ", waiting.make(who.client))
        except (BadInput, ClientError) as error:
            refusal = sentence(error)
            status = error.status if isinstance(error, ClientError) else None
            if is_outage(error):
                return notice("worse", "✕ The server did not confirm that change.")
            if status not in (401, 403):
                return notice("worse", "✕ ", refusal)
            if status == 401:
                visitor.sign_out()
    _ask(waiting, refusal)
    return None


@st.dialog("This needs your own token")
def _ask(waiting: Change, refusal: str | None) -> None:
    show(notice("doubt", refusal) if refusal else "Changes are recorded under its name.")
    ask_for_token(waiting.role, lambda: request(waiting.role, waiting.make))
