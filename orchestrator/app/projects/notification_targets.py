"""Adds, lists, tests and removes the notification targets of a project."""

from sqlalchemy import Connection, Engine

from warpwatch.model.api.notification_target import DeliveryTest, NotificationTarget
from warpwatch.model.errors import BadInput, Conflict, NotFound
from warpwatch_orchestrator.notify.destinations import Destination, check_url, stored_destinations
from warpwatch_orchestrator.notify.outbox_sender import send_test
from warpwatch_orchestrator.spec.notification_requests import NewNotificationTarget
from warpwatch_orchestrator.store.projects import shared_rows
from warpwatch_orchestrator.store.service import audit_log
from warpwatch_orchestrator.store.service import notification_targets as stored
from warpwatch_orchestrator.store.sql.database import judge_transaction

MAX_TARGETS = 20
"""For each project."""


def list_targets(database: Engine, project: str | None) -> list[NotificationTarget]:
    with database.connect() as connection:
        return stored.list_targets(connection, project)


def add_target(database: Engine, request: NewNotificationTarget, by: str) -> NotificationTarget:
    """Stores a target, and creates its project if that is missing. Sends nothing."""
    from warpwatch_orchestrator.notify.delivery import scheme_of_target  # It imports Apprise.

    project, url = request.project, request.url
    if not url.isprintable() or " " in url:
        raise BadInput("url: give one URL on one line. Write a space in it as %20.")
    scheme = scheme_of_target(url)
    check_url(url, "url")
    with judge_transaction(database) as connection:
        others = stored_destinations(connection, project)
        if same := next((other for other in others if other.url == url), None):
            raise Conflict(f"the project already has this URL, as {same.name}.")
        if len(others) >= MAX_TARGETS:
            raise Conflict(f"a project may have {MAX_TARGETS} targets. Remove one first.")
        project_id = shared_rows.project_id(connection, project)
        target_id = stored.add_target(
            connection, project_id, scheme, url, request.label or None, by
        )
        summary = f"added notification {_destination(connection, project, target_id).name}"
        audit_log.record(connection, by, "notification", summary, project_id)
        return _record(connection, project, target_id)


def remove_target(database: Engine, project: str, target_id: int, by: str) -> NotificationTarget:
    """Removes a target and drops the messages that wait for it. Returns the target as it was."""
    # Messages are queued in this kind of transaction too, so none is queued after the removal.
    with judge_transaction(database) as connection:
        summary = f"removed notification {_destination(connection, project, target_id).name}"
        target = _record(connection, project, target_id)
        project_id = shared_rows.project_id(connection, project)
        stored.delete_targets(connection, project_id, target_id)
        audit_log.record(connection, by, "notification", summary, project_id)
        return target


def send_test_message(database: Engine, project: str, target_id: int) -> DeliveryTest:
    with database.connect() as connection:
        destination = _destination(connection, project, target_id)
    return send_test(destination)


def _destination(connection: Connection, project: str, target_id: int) -> Destination:
    for destination in stored_destinations(connection, project):
        if destination.number == target_id:
            return destination
    raise NotFound(f'the project "{project}" has no notification target {target_id}.')


def _record(connection: Connection, project: str, target_id: int) -> NotificationTarget:
    return next(t for t in stored.list_targets(connection, project) if t.id == target_id)
