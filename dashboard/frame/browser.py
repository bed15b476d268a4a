"""The little that is done in the browser itself: see the two scripts beside this file."""

import time
from datetime import UTC, tzinfo
from importlib.resources import files
from typing import Any
from zoneinfo import ZoneInfo

import streamlit as st

_SCRIPTS = {
    name: files(__package__).joinpath(f"{name}.js").read_text() for name in ("links", "keeper")
}


def follow_links(query: str | None) -> None:
    """The last thing on a page. `query` is put in the address bar, unless it is None."""
    _run("links", {"query": query, "run": time.monotonic()})  # A script runs when its data change.


def kept_token(order: dict[str, str] | None) -> str | None:
    """What the browser keeps: "" for nothing, and None until it has said."""
    token = _run("keeper", order, on_token_change=lambda: None).get("token")
    return token if isinstance(token, str) else None


def zone() -> tzinfo:
    try:
        return ZoneInfo(st.context.timezone or "UTC")
    except (KeyError, ValueError, OSError):
        return UTC


def _run(name: str, data: object, **callbacks: Any) -> Any:
    with st.container(key=f"unseen-{name}"):
        script = st.components.v2.component(f"warpwatch_{name}", js=_SCRIPTS[name])
        return script(key=name, data=data, **callbacks)
