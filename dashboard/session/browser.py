"""Gives the browser its styles and the scripts beside this file, and reads its time zone."""

import time
from datetime import timedelta, timezone, tzinfo
from importlib.resources import files
from typing import Any
from zoneinfo import ZoneInfo

import streamlit as st

from warpwatch_dashboard import theme

_SCRIPTS = {
    name: files(__package__).joinpath(f"{name}.js").read_text()
    for name in ("links", "live", "token_storage")
}
_STYLE = theme.VARIABLES + "".join(
    files("warpwatch_dashboard").joinpath(name).read_text()
    for name in ("style.css", "session/errors.css")
)


def add_style() -> None:
    st.html(f"<style>{_STYLE}</style>")


def finish_page(query: str | None, *, has_notice: bool) -> None:
    """Runs live.js and links.js, which writes `query` to the address bar unless it is None."""
    _run("live", None)
    # Streamlit runs a script only when its data change, so `run` differs every time.
    _run("links", {"query": query, "hasNotice": has_notice, "run": time.monotonic()})


def stored_token(command: dict[str, str]) -> dict[str, Any] | None:
    """Sends `command` to token_storage.js, and returns the script's latest reply, if any.

    The script replies again whenever another tab changes the stored token.
    """
    reply = _run("token_storage", command, on_reply_change=lambda: None).get("reply")
    return reply if isinstance(reply, dict) and isinstance(reply.get("token"), str) else None


def time_zone() -> tzinfo:
    """Returns the browser's time zone, or its current offset if its name is not known here."""
    try:
        return ZoneInfo(st.context.timezone or "")
    except (KeyError, ValueError, OSError):
        return timezone(timedelta(minutes=-(st.context.timezone_offset or 0)))


def _run(name: str, data: object, **callbacks: Any) -> Any:
    with st.container(key=f"hidden-{name}"):
        script = st.components.v2.component(f"warpwatch_{name}", js=_SCRIPTS[name])
        return script(key=name, data=data, **callbacks)
