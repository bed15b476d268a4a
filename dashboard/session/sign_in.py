"""The sign-in form, and the footer that shows who is signed in."""

from collections.abc import Callable

import streamlit as st

from warpwatch.client.transport import ClientError
from warpwatch.model.errors import BadInput
from warpwatch_dashboard.markup import notice, quiet, show, tag, title

from . import visitor
from .errors import as_sentence


def ask_for_token(role: str, on_valid: Callable[[visitor.Visitor], None]) -> None:
    """Shows a token form. Calls `on_valid` with a valid token's owner, and reruns the page."""
    with st.form("token", border=False):
        token = st.text_input("Token", type="password", max_chars=500, autocomplete="off")
        is_sent = st.form_submit_button("Sign in", type="primary")
    if is_sent:
        try:
            owner = visitor.identify(token)
        except (BadInput, ClientError) as error:
            show(notice("worse", as_sentence(error)))
        else:
            on_valid(owner)
            st.rerun()
    show(
        quiet(
            "This browser keeps the token until you sign out. To create a token, run ",
            tag("code", f"warpwatch token create NAME --role {role}"),
            " on the server's machine. Or use the file ",
            tag("code", "token"),
            " in the server's state folder. The demo prints that folder's path.",
        )
    )


def sign_in_page() -> None:
    with st.container(horizontal_alignment="center"), st.container(width=460):
        title("Sign in", "This dashboard shows results only to those who have a token.")
        ask_for_token("read", visitor.sign_in)


def footer() -> None:
    if user := visitor.signed_in():
        with st.container(horizontal=True, vertical_alignment="center", key="footer"):
            role = f", with the role {user.role}"
            projects = f" in {', '.join(user.projects)}" if user.projects else None
            show(quiet("Signed in as ", tag("b", user.name), role, projects))
            show(tag("button.sign-out", "Sign out", type="button"))  # See token_storage.js.
