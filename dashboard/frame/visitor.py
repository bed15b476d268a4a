"""Whose token a request carries: the dashboard's own reads, and only a visitor's changes."""

import os
from dataclasses import dataclass
from functools import cache

import streamlit as st

from warpwatch.client.api import Client
from warpwatch.client.transport import ClientError
from warpwatch.errors import BadInput
from warpwatch_dashboard.frame import browser

_VISITOR, _ORDER = "visitor", "order for the browser"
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
def _own() -> Client | None:
    token = os.environ.get("WARPWATCH_TOKEN", "").strip()
    return _client(token) if token else None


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
    st.session_state[_VISITOR] = Visitor(found["name"], found["role"], client)
    st.session_state[_ORDER] = {"keep": token.strip()}


def sign_out() -> None:
    st.session_state[_VISITOR], st.session_state[_ORDER] = None, {"keep": ""}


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


def forget_if_reading() -> bool:
    """After a refused read: whether the token was the visitor's, who is then signed out."""
    if is_theirs := _own() is None and signed_in() is not None:
        sign_out()
    return is_theirs
