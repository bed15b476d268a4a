"""Who is signed in, and which token each request carries.

Pages read with the dashboard's own read-only token, if it has one and the visitor may use it.
Otherwise they read with the visitor's token. Changes always use the visitor's token: see `actions`.
The browser stores that token between visits: see token_storage.js.
"""

import os
import secrets
from dataclasses import dataclass, field
from functools import cache

import streamlit as st

from warpwatch.client.api import Client
from warpwatch.client.transport import ClientError
from warpwatch.client.typed_client import TypedClient
from warpwatch.model.api.token import Caller
from warpwatch.model.errors import BadInput
from warpwatch_dashboard.local_users import NEEDS_LOGIN_HEADER

from . import browser
from .server_paths import hiding_paths

# Keys of `st.session_state`.
_VISITOR, _COMMAND, _REFUSED = "visitor", "command for the browser", "dashboard token is refused"
_LAST_REPLY, _SESSION_ID = "last reply from the browser", "session id"
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Visitor(Caller):
    """The owner of a valid token, with a client that sends that token."""

    client: TypedClient
    token: str = field(repr=False)


def api() -> TypedClient:
    """Returns the client that pages read with."""
    if client := _dashboard_client():
        return client
    if visitor := signed_in():
        return visitor.client
    raise ClientError("sign in first.", 401)


def may_browse() -> bool:
    return bool(_dashboard_client() or signed_in())


def signed_in() -> Visitor | None:
    visitor: Visitor | None = st.session_state.get(_VISITOR)
    return visitor


def still_signed_in() -> Visitor | None:
    """Like `signed_in`, but asks the server, and signs out if the token has been revoked."""
    if visitor := signed_in():
        try:
            visitor.client.whoami()
        except ClientError as error:
            if error.status != 401:
                raise
            sign_out()
    return signed_in()


def identify(token: str) -> Visitor:
    """Asks the server who owns `token`. This does not sign anyone in."""
    client = _new_client(token)
    caller = client.whoami()
    return Visitor(caller.name, caller.role, caller.projects, client, token.strip())


def sign_in(visitor: Visitor | None) -> None:
    """Sets the visitor, and tells the browser to store their token. None signs out."""
    st.session_state[_VISITOR] = visitor
    token = visitor.token if visitor else ""
    st.session_state[_COMMAND] = {"id": secrets.token_hex(8), "store": token}


def sign_out() -> None:
    sign_in(None)


def sync_with_browser() -> bool:
    """Signs in or out to match the browser's stored token.

    Returns False while the page must wait for the browser's first reply.
    """
    state = st.session_state
    first_command = {"reply": "if stored" if _dashboard_client() else "always"}
    session = state.setdefault(_SESSION_ID, secrets.token_hex(8))
    command = state.get(_COMMAND, {}) if _VISITOR in state else first_command
    reply = browser.stored_token(command | {"session": session})
    # A tab that reconnects repeats its reply to an earlier session, which may be out of date.
    if reply and reply.get("session") == session and reply != state.get(_LAST_REPLY):
        state[_VISITOR] = None
        try:
            state[_VISITOR] = identify(reply["token"]) if reply["token"] else None
        except (BadInput, ClientError) as error:
            if isinstance(error, ClientError) and error.status != 401:
                raise
            sign_out()
            state[_LAST_REPLY] = reply
            st.rerun()
        state[_LAST_REPLY] = reply
    return _VISITOR in state or _dashboard_client() is not None


def drop_refused_token() -> None:
    """Stops using the token that `api` used, because the server refused it.

    If that was the dashboard's token, `api` uses the visitor's from now on.
    """
    if _dashboard_client():
        st.session_state[_REFUSED] = True
    else:
        sign_out()


def _new_client(token: str) -> TypedClient:
    # Without a token, `Client` would look for one in the environment and in the state folder.
    if not token.strip():
        raise BadInput("paste a token first.")
    url = os.environ["WARPWATCH_URL"]
    return TypedClient(hiding_paths(Client(url, token, timeout=_TIMEOUT_SECONDS, patience=0)))


_shared_client = cache(_new_client)


def _dashboard_client() -> TypedClient | None:
    """Returns the client that has the dashboard's own token, if this visitor may use it."""
    if NEEDS_LOGIN_HEADER in st.context.headers or st.session_state.get(_REFUSED):
        return None
    if (visitor := signed_in()) and visitor.projects is not None:
        return None  # The pages show only that visitor's projects.
    token = os.environ.get("WARPWATCH_TOKEN", "").strip()
    return _shared_client(token) if token else None
