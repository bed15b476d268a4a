"""The Settings page: what can be set for a project, and the server's tokens and audit log."""

from collections.abc import Callable

from warpwatch_dashboard.components import pickers
from warpwatch_dashboard.components.audit_log import audit_log
from warpwatch_dashboard.components.notification_targets import notification_targets
from warpwatch_dashboard.components.project_actions import project_actions
from warpwatch_dashboard.components.pruning import pruning
from warpwatch_dashboard.components.thresholds import thresholds
from warpwatch_dashboard.components.tokens import tokens
from warpwatch_dashboard.markup import show, title
from warpwatch_dashboard.session import url

_OF_A_PROJECT: dict[str, Callable[[str], None]] = {
    "thresholds": thresholds,
    "notifications": notification_targets,
    "project": project_actions,
}
_OF_THE_SERVER: dict[str, Callable[[], None]] = {
    "tokens": tokens,
    "pruning": pruning,
    "audit": audit_log,
}
_LABELS = {"audit": "Audit log"}


def page() -> None:
    title("Settings")
    sections = [*_OF_A_PROJECT, *_OF_THE_SERVER]
    section = url.switch("Section", "section", {s: _LABELS.get(s, s.title()) for s in sections})
    if section in _OF_THE_SERVER:
        _OF_THE_SERVER[section]()
        return
    with pickers.controls():
        project = pickers.select_project(None)
    if project:
        _OF_A_PROJECT[section](project)
    else:
        show("There is no project yet. The first job, import or limited token creates one.")
