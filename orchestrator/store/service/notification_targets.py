"""Stores the notification targets of projects. Their URLs are secrets, and are encrypted."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime

from sqlalchemy import Connection, delete, exists, func, insert, select

from warpwatch.model.api.notification_target import NotificationTarget
from warpwatch_orchestrator.store.projects.visibility import is_visible
from warpwatch_orchestrator.store.sql import secret_key
from warpwatch_orchestrator.store.sql.pages import equal_where_given
from warpwatch_orchestrator.store.sql.row_mapping import from_row
from warpwatch_orchestrator.store.sql.tables import jobs, notification_targets, outbox, projects

CANNOT_DECRYPT = (
    f"this machine cannot decrypt its URL. Copy the file {secret_key.KEY_FILE} from the state "
    "folder of the server that stored it, or remove the target and add it again."
)
_TARGET = notification_targets.c
_TARGETS = (
    select(notification_targets, projects.c.name.label("project"))
    .join_from(notification_targets, projects)
    .order_by(_TARGET.id)
)


@dataclass(frozen=True)
class StoredTarget:
    """A target with its URL, for sending. It must never be shown."""

    id: int
    project: str
    outbox_key: str
    scheme: str
    url: str | None = field(repr=False)
    """None if this machine cannot decrypt it."""


def add_target(
    connection: Connection, project_id: int, scheme: str, url: str, label: str | None, by: str
) -> int:
    """Returns the new target's id."""
    # Encrypted here and not by the column's type: SQLAlchemy's errors quote the given values.
    statement = insert(notification_targets).values(
        project_id=project_id,
        outbox_key=secrets.token_hex(16),
        scheme=scheme,
        url=secret_key.encrypt(url),
        label=label,
        created_at=datetime.now(UTC),
        created_by=by,
    )
    return int(connection.execute(statement.returning(_TARGET.id)).scalar_one())


def delete_targets(connection: Connection, project_id: int, target_id: int | None = None) -> None:
    """Deletes one of a project's targets, or all of them, with their messages in the outbox."""
    which = equal_where_given((_TARGET.project_id, project_id), (_TARGET.id, target_id))
    keys = select(_TARGET.outbox_key).where(*which)
    connection.execute(delete(outbox).where(outbox.c.target.in_(keys)))
    connection.execute(delete(notification_targets).where(*which))


def read_with_urls(
    connection: Connection, project: str | None = None, keys: Collection[str] | None = None
) -> list[StoredTarget]:
    """Returns the targets of one project or of all. With `keys`, only those with such a key."""
    query = _TARGETS.where(*equal_where_given((projects.c.name, project)))
    rows = connection.execute(query if keys is None else query.where(_TARGET.outbox_key.in_(keys)))
    return [from_row(StoredTarget, row, url=secret_key.decrypt(row.url)) for row in rows]


def list_targets(connection: Connection, project: str | None) -> list[NotificationTarget]:
    """Returns the targets of one project or of all, with the state of their deliveries."""
    is_own = outbox.c.target == _TARGET.outbox_key
    latest_attempt = select(outbox.c.trouble).where(is_own, outbox.c.tries > 0)
    query = _TARGETS.where(is_visible(connection, _TARGET.project_id))
    query = query.where(*equal_where_given((projects.c.name, project))).add_columns(
        select(func.count(outbox.c.due_at)).where(is_own).label("waiting"),
        select(func.max(outbox.c.sent_at)).where(is_own).label("last_sent_at"),
        latest_attempt.order_by(outbox.c.id.desc()).limit(1).label("trouble"),
        exists().where(jobs.c.project_id == _TARGET.project_id).label("project_has_jobs"),
    )
    return [
        from_row(
            NotificationTarget,
            row,
            trouble=row.trouble if secret_key.decrypt(row.url) else CANNOT_DECRYPT,
        )
        for row in connection.execute(query)
    ]
