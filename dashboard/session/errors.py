"""Shows any error as a notice on the page: a bad link, a refusal, an outage or a bug.

The text of an unexpected exception may hold a path or a secret, so it goes only to the log.
"""

import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from warpwatch.client.transport import ClientError
from warpwatch.model.errors import BadInput
from warpwatch_dashboard.markup import link, notice, quiet, show, tag

from . import browser, visitor

_LOG = logging.getLogger(__name__)
_BUG = "The dashboard could not do that, because of a bug in warpwatch."


def as_sentence(error: Exception) -> str:
    """Returns an error's message, capitalised unless it starts with a name such as `bench.py`.

    An unexpected error is logged, and the sentence says how to find it in the log.
    """
    if not isinstance(error, BadInput | ClientError):
        reference = secrets.token_hex(4)
        _LOG.error("error %s", reference, exc_info=error)
        return f'{_BUG} The server\'s log has the cause, under "error {reference}".'
    text = str(error)
    return text[:1].upper() + text[1:] if text.partition(" ")[0].isalpha() else text


def is_outage(error: Exception) -> bool:
    return isinstance(error, ClientError) and (error.status is None or error.status >= 500)


@contextmanager
def shown_as_notices(*, with_retry_button: bool = True) -> Iterator[None]:
    """Catches every exception in the block, and shows it on the page."""
    try:
        yield
    except Exception as error:
        if isinstance(error, ClientError) and error.status == 401:
            visitor.drop_refused_token()
            st.rerun()
        _show(error, with_retry_button)


def show_uncaught(error: Exception) -> bool:
    """Shows an exception from outside `shown_as_notices`, such as one from a control's callback.

    Streamlit calls this. The result tells it not to show its own error screen.
    """
    browser.add_style()  # After an error in a callback, the page does not run at all.
    _show(error, with_retry_button=True)
    return True


def _show(error: Exception, with_retry_button: bool) -> None:
    way_out = link("Go to the overview.", "")
    if is_outage(error):
        assert isinstance(error, ClientError)
        state = "could not answer" if error.status == 500 else "is not answering"
        opening = tag("b", f"The warpwatch server {state}.")
        show(notice("worse", opening, tag("br"), quiet(as_sentence(error))))
    elif isinstance(error, BadInput | ClientError):
        show(notice("doubt", as_sentence(error), " ", way_out))
        return
    else:
        show(notice("worse", as_sentence(error), " ", way_out))
    if with_retry_button:
        st.button("Try again")
