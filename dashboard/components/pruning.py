"""The controls that prune the database. They count first, and delete after a second press."""

from functools import partial

import streamlit as st

from warpwatch.client.typed_client import TypedClient
from warpwatch_dashboard.markup import heading, notice, quiet, show, tag
from warpwatch_dashboard.session import actions

from . import pickers

# Keys of `st.session_state`.
_AGE, _COUNTED = "age to prune", "age and outcome of the dry run"


def pruning() -> None:
    heading("Prune old data", "Samples, logs, uploaded files and machine code. Values are kept.")
    with pickers.controls():
        age = st.text_input("Older than", "90d", max_chars=20, key=_AGE, width=120)
        actions.button("Count", "admin", _count)
    counted_age, counted = st.session_state.get(_COUNTED, (None, None))
    if counted_age == age:
        show(notice("doubt", f"This deletes {counted}, in all projects. It cannot be undone."))
        actions.button("Prune", "admin", partial(_prune, age))
    backup, restore = tag("code", "warpwatch db backup"), tag("code", "warpwatch db restore")
    show(quiet("To make or restore a backup, run ", backup, " or ", restore, " on the server."))


def _count(client: TypedClient) -> actions.Done:
    age = st.session_state[_AGE]
    counted = (age, client.prune(age, dry_run=True).describe())
    remember = partial(st.session_state.update, {_COUNTED: counted})
    return actions.Done("Counted. Nothing has been deleted yet.", remember)


def _prune(age: str, client: TypedClient) -> actions.Done:
    message = f"Deleted {client.prune(age).describe()}."
    return actions.Done(message, partial(st.session_state.update, {_COUNTED: (None, None)}))
