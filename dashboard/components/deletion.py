"""A button that deletes something, after showing what will go and asking again."""

from collections.abc import Callable, Sequence

import streamlit as st

from warpwatch.client.transport import ClientError
from warpwatch.client.typed_client import TypedClient
from warpwatch_dashboard.markup import notice, show, tag
from warpwatch_dashboard.session import actions
from warpwatch_dashboard.session.errors import as_sentence

# The key in `st.session_state` of the deletion that the visitor is being asked about.
_ASKED = "deletion to confirm"


def ask_button(label: str, subject: object) -> None:
    """Shows the button that opens the `confirmation` with the same `subject`."""
    st.button(label, on_click=st.session_state.__setitem__, args=(_ASKED, subject))


def confirmation(
    subject: object,
    consequences: Callable[[], Sequence[str]],
    delete: Callable[[TypedClient], actions.Done],
) -> None:
    """If the visitor has asked to delete `subject`, shows what will go and the final button."""
    if st.session_state.get(_ASKED) != subject:
        return
    try:
        sentences = consequences()
    except ClientError as error:
        if error.status != 409:
            raise
        _close()
        show(notice("doubt", as_sentence(error)))
        return

    def delete_and_close(client: TypedClient) -> actions.Done:
        done = delete(client)

        def then() -> None:
            _close()
            done.then()

        return actions.Done(done.message, then)

    show(notice("worse", [tag("div", sentence) for sentence in sentences]))
    with st.container(horizontal=True):
        actions.button("Delete for good", "admin", delete_and_close)
        st.button("Keep it", on_click=_close)


def _close() -> None:
    st.session_state.pop(_ASKED, None)
