"""The list of tokens, and the controls that create and revoke them."""

from functools import partial

import streamlit as st

from warpwatch.client.typed_client import TypedClient
from warpwatch.model.api.token import ROLES, Token
from warpwatch_dashboard.markup import copyable, heading, notice, show
from warpwatch_dashboard.session import actions

from . import badges, pickers
from .admin_only import signed_in_admin
from .tables import Column, table

_COLUMNS: list[Column[Token]] = [
    Column("Token", lambda token: token.name),
    Column("Role", lambda token: token.role),
    Column("Projects", Token.describe_projects, "long"),
    Column("Created", lambda token: badges.when(token.created_at)),
    Column("Revoked", lambda token: badges.when(token.revoked_at)),
]
# Keys of `st.session_state`.
_NAME, _ROLE, _PROJECTS, _SECRET = "token name", "token role", "token projects", "new secret"


def tokens() -> None:
    if (user := signed_in_admin("tokens")) is None:
        return
    stored = user.client.tokens()
    heading("Create a token")
    if secret := st.session_state.pop(_SECRET, None):
        show(notice("doubt", "Copy the token now. It cannot be shown again."), copyable(secret))
    with pickers.controls():
        st.text_input("Name", max_chars=100, key=_NAME, width=200)
        st.selectbox("Role", ROLES, key=_ROLE, width=130)
        st.multiselect(
            "Projects",
            pickers.all_projects(),
            placeholder="All projects" if user.projects is None else "All of yours",
            accept_new_options=user.projects is None,
            key=_PROJECTS,
            width=320,
        )
        actions.button("Create", "admin", _create)
    table("tokens", _COLUMNS, stored[::-1], "Tokens")
    with pickers.controls():
        live = [token.name for token in stored if not token.revoked_at]
        if name := st.selectbox("Token to revoke", live, index=None, width=260):
            tooltip = "This cannot be undone. Schedules that it last changed are paused."
            actions.button("Revoke", "admin", partial(_revoke, name), tooltip)


def _create(client: TypedClient) -> actions.Done:
    state = st.session_state
    name = state[_NAME].strip()
    secret = client.raw.create_token(name, state[_ROLE], state[_PROJECTS] or None)
    show_secret = partial(state.update, {_SECRET: secret, _NAME: ""})
    return actions.Done(f"Created the token {name}.", show_secret)


def _revoke(name: str, client: TypedClient) -> str:
    client.revoke_token(name)
    return f"Revoked {name}. Schedules that were last changed with it are paused."
