"""Whose token a request carries: the dashboard's own reads, and only a visitor's changes."""

import os
import secrets
from dataclasses import dataclass
from functools import cache

import streamlit as st

from warpwatch.client.api import Client
from warpwatch.client.transport import ClientError
from warpwatch.errors import BadInput
from warpwatch_dashboard.frame import browser

_VISITOR, _ORDER, _REFUSED = "visitor", "order for the browser", "own token is refused"
_SECONDS = 30


@dataclass(frozen=True)
class Visitor:
    name: str
    role: str
    client: Client


def _client(token: str) -> Client:
    # Given none, a client would look for a token in its environment and in the state folder.
    if not token.strip():
        raise BadInput("paste a token first.")
    return Client(os.environ["WARPWATCH_URL"], token, timeout=_SECONDS, patience=0)


@cache
def _dashboards_client() -> Client | None:
    token = os.environ.get("WARPWATCH_TOKEN", "").strip()
    return _client(token) if token else None


def _own() -> Client | None:
    return None if st.session_state.get(_REFUSED) else _dashboards_client()


def may_browse() -> bool:
    return bool(_own() or signed_in())


def reader() -> Client:
    found = _own() or (visitor.client if (visitor := signed_in()) else None)
    if found is None:
        raise ClientError("sign in first.", 401)
    return found


def signed_in() -> Visitor | None:
    visitor: Visitor | None = st.session_state.get(_VISITOR)
    return visitor


def sign_in(token: str) -> None:
    client = _client(token)
    found = client.whoami()
    _remember(Visitor(found["name"], found["role"], client), token.strip())


def sign_out() -> None:
    _remember(None, "")


def _remember(visitor: Visitor | None, token: str) -> None:
    st.session_state[_VISITOR] = visitor
    st.session_state[_ORDER] = {"order": secrets.token_hex(8), "keep": token}


def recognise() -> bool:
    """Signs in with the token that the browser keeps. False while its answer is awaited."""
    if _VISITOR in st.session_state:
        browser.kept_token(st.session_state.get(_ORDER))
        return True
    token = browser.kept_token({"tell": "if any" if _own() else "always"})
    if token:
        try:
            sign_in(token)
        except (BadInput, ClientError) as error:
            if isinstance(error, ClientError) and error.status != 401:
                raise
            sign_out()
            st.rerun()
    elif token == "":
        st.session_state[_VISITOR] = None
    return token is not None or _own() is not None


def give_up_the_reading_token() -> None:
    """After it was refused. If it was the dashboard's own, the visitor's is used from now on."""
    if _own():
        st.session_state[_REFUSED] = True
    else:
        sign_out()
