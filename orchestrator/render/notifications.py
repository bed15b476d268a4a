"""Prints the notification targets of projects."""

from collections.abc import Sequence

from warpwatch.model.api.notification_target import NotificationTarget

from .lists import local_time, print_table

_NO_TARGET = "No target. To add one: warpwatch notify add URL --project NAME"


def print_targets(targets: Sequence[NotificationTarget]) -> None:
    rows = (
        [
            target.id,
            target.project,
            f"{target.scheme}://",
            target.label,
            target.created_by,
            local_time(target.last_sent_at) if target.last_sent_at else None,
            target.waiting,
            target.trouble or (None if target.project_has_jobs else "the project has no jobs yet"),
        ]
        for target in targets
    )
    header = ["target", "project", "service", "label", "added by", "last sent", "waiting", "note"]
    print_table(header, rows, _NO_TARGET)
