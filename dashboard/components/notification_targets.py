"""A project's notification targets: a list, and the controls that add, test and remove one."""

from functools import partial

import streamlit as st

from warpwatch.client.typed_client import TypedClient
from warpwatch.model.api.notification_target import MAX_LABEL_LENGTH, NotificationTarget
from warpwatch.model.errors import BadInput
from warpwatch.model.units import show_count
from warpwatch_dashboard.markup import Content, dotted, heading, quiet, show, tag
from warpwatch_dashboard.session import actions

from . import badges
from .admin_only import signed_in_admin

_EXAMPLES = "slack://TOKEN_A/TOKEN_B/TOKEN_C or jsons://ci.example.com/hook"


def notification_targets(project: str) -> None:
    """Shows the section, with its heading. It reads with the visitor's own token."""
    heading(f"Notification targets of {project}", "They get this project's alerts and assignments.")
    if (user := signed_in_admin("notification targets")) is None:
        return
    targets = user.client.notification_targets(project=project)
    for target in targets:
        with st.container(
            key=f"target-{target.id}", border=True, horizontal=True, vertical_alignment="center"
        ):
            with st.container():
                show(_description(target))
            # Streamlit tells buttons apart by their labels.
            actions.button(f"Test target {target.id}", "admin", partial(_test, target))
            with st.popover(f"Remove target {target.id}"):
                show("Its URL cannot be recovered, and its unsent messages are dropped.")
                actions.button(f"Remove target {target.id} now", "admin", partial(_remove, target))
    if not targets:
        show(quiet("This project has no target of its own."))
    _add_form(project)


def _description(target: NotificationTarget) -> Content:
    details = dotted(
        [f"added by {target.created_by} ", badges.ago(target.created_at)],
        ["last sent ", badges.ago(target.last_sent_at)] if target.last_sent_at else None,
        f"{show_count(target.waiting, 'message')} waiting" if target.waiting else None,
    )
    return [
        tag("div", dotted(tag("b", f"Target {target.id}"), f"{target.scheme}://", target.label)),
        tag("div.faint", details),
        tag("div.toned.worse", f"Not delivered: {target.trouble}") if target.trouble else None,
    ]


def _add_form(project: str) -> None:
    url_key, label_key = f"new target of {project}", f"label of the new target of {project}"

    def clear() -> None:
        st.session_state.update({url_key: "", label_key: ""})

    def add(client: TypedClient) -> actions.Done:
        url, label = (st.session_state.get(key, "").strip() for key in (url_key, label_key))
        if not url:
            raise BadInput(f"paste an Apprise URL first, such as {_EXAMPLES}.")
        target = client.add_notification_target(url, project=project, label=label or None)
        return actions.Done(f"Target {target.id} now gets the notifications of {project}.", clear)

    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.text_input("Apprise URL", type="password", autocomplete="off", width=420, key=url_key)
        st.text_input("Label (optional)", max_chars=MAX_LABEL_LENGTH, width=220, key=label_key)
        actions.button("Add target", "admin", add)
    show(quiet(f"For example, {_EXAMPLES}. The URL is stored encrypted, and is never shown again."))


def _test(target: NotificationTarget, client: TypedClient) -> str:
    outcome = client.test_notification_target(target.id, project=target.project)
    if not outcome.sent:
        raise BadInput(f"{outcome.name} did not get the test message: {outcome.trouble}")
    return f"A test message was sent to {outcome.name}."


def _remove(target: NotificationTarget, client: TypedClient) -> str:
    client.remove_notification_target(target.id, project=target.project)
    return f"Target {target.id} was removed."
