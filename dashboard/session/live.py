"""Parts of a page that refresh themselves. live.js keeps the reader's place in them."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

import streamlit as st

from . import actions
from .errors import shown_as_notices

T = TypeVar("T")


def live(show: Callable[[], None], seconds: float) -> None:
    """Calls `show` now, and again every `seconds`. In an outage it shows a notice and retries."""

    @st.fragment(run_every=seconds, key=show.__name__)
    def refresh() -> None:
        with st.container(key=f"live-{show.__name__}"), shown_as_notices(with_retry_button=False):
            show()

    refresh()


def live_records(
    records: T,
    fetch: Callable[[], T],
    show: Callable[[T], None],
    seconds: float,
    *,
    page_depends_on: Callable[[T], object],
) -> None:
    """Shows `records` now, and what `fetch` returns every `seconds`.

    The rest of the page, such as its buttons, was drawn from `records`. So the whole page runs
    again when the value of `page_depends_on` changes.
    """
    unshown = [records]

    @wraps(show)
    def show_current() -> None:
        current = unshown.pop() if unshown else fetch()
        # A run of the page would close the dialog, with the token that is being typed in it.
        is_stale = page_depends_on(current) != page_depends_on(records)
        if is_stale and not actions.is_asking_for_token():
            st.rerun()
        show(current)

    live(show_current, seconds)
