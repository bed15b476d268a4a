"""Actions that change something on the server, such as cancelling a job.

A button's callback calls `request`. At the start of the next run of the page, `run_pending`
performs the action with the visitor's own token. If the visitor has no token with the needed role,
a dialog asks for one.

A second press stops the run that the first press started, perhaps while the server is answering.
So an action remembers its outcome, and the next run shows that outcome instead of repeating it.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass

import streamlit as st

from warpwatch.client.transport import ClientError
from warpwatch.client.typed_client import TypedClient
from warpwatch.model.api.token import Role
from warpwatch_dashboard.markup import notice, show

from . import visitor
from .errors import as_sentence, is_outage, shown_as_notices
from .sign_in import ask_for_token

# Keys of `st.session_state`.
_PENDING, _OUTCOME = "pending action", "outcome of the last action"
_IS_ASKING = "the token dialog is open"


@dataclass(frozen=True)
class Done:
    """A sentence that says what was done, and a function that changes the URL or a control."""

    message: str
    then: Callable[[], None] = lambda: None


Perform = Callable[[TypedClient], str | Done]
"""Calls the server, and says what was done. After that call, only `Done.then` may use `st`."""


class _Action:
    def __init__(self, role: Role, perform: Perform) -> None:
        self.role, self._perform = role, perform
        self._lock = threading.Lock()
        self._outcome: Done | Exception | None = None

    def perform_once(self, client: TypedClient) -> Done | Exception:
        """Returns the outcome of the first attempt whose token was not refused."""
        with self._lock:
            if self._outcome is None or _is_refusal(self._outcome):
                try:
                    done = self._perform(client)
                    self._outcome = done if isinstance(done, Done) else Done(done)
                except Exception as error:
                    self._outcome = error
            return self._outcome


def request(role: Role, perform: Perform) -> None:
    """Schedules an action that needs `role`. Call this from a widget's callback."""
    _schedule(_Action(role, perform))


def button(label: str, role: Role, perform: Perform, tooltip: str | None = None) -> None:
    """Shows a button. Until it is shown again, all presses of it perform the action once."""
    st.button(label, help=tooltip, on_click=_schedule, args=(_Action(role, perform),))


def is_asking_for_token() -> bool:
    return bool(st.session_state.get(_IS_ASKING))


def run_pending() -> str | None:
    """Performs the pending action, if any, and returns an HTML notice of its outcome.

    Call this before the page reads any data, so that the page shows the action's effect.
    """
    state = st.session_state
    state[_IS_ASKING] = False
    if _PENDING in state:
        _run(*state[_PENDING])
    outcome: str | None = state.pop(_OUTCOME, None)
    return outcome


def _schedule(action: _Action, candidate: visitor.Visitor | None = None) -> None:
    """`candidate` owns the token that was typed in the dialog."""
    st.session_state[_PENDING] = (action, candidate)


def _run(action: _Action, candidate: visitor.Visitor | None) -> None:
    state, user = st.session_state, candidate or visitor.signed_in()
    outcome = action.perform_once(user.client) if user else None
    if outcome is None or _is_refusal(outcome):
        if isinstance(outcome, ClientError) and outcome.status == 401 and not candidate:
            visitor.sign_out()
        del state[_PENDING]
        state[_IS_ASKING] = True
        _token_dialog(action, as_sentence(outcome) if isinstance(outcome, Exception) else None)
        return
    if isinstance(outcome, Done):
        outcome.then()
        state[_OUTCOME] = notice("better", "✓ ", outcome.message)
    else:
        opening = "The server did not confirm that change. " if is_outage(outcome) else ""
        state[_OUTCOME] = notice("worse", "✕ ", opening, as_sentence(outcome))
    signs_in = candidate and (isinstance(outcome, Done) or not visitor.signed_in())
    if signs_in:
        visitor.sign_in(candidate)
    del state[_PENDING]
    if signs_in:
        st.rerun()  # The token is sent to the browser at the start of a run.


def _is_refusal(outcome: Done | Exception) -> bool:
    return isinstance(outcome, ClientError) and outcome.status in (401, 403)


@st.dialog("This needs your own token", on_dismiss="rerun")
def _token_dialog(action: _Action, refusal: str | None) -> None:
    show(notice("doubt", refusal) if refusal else "Changes are recorded under the token's name.")
    with shown_as_notices(with_retry_button=False):
        ask_for_token(action.role, lambda candidate: _schedule(action, candidate))
