"""Routes that list, add, test and remove the notification targets of projects."""

from typing import Annotated

from fastapi import APIRouter, Path, Query

from warpwatch.model.api.notification_target import (
    DeliveryTest,
    NotificationTarget,
    NotificationTargets,
)
from warpwatch_orchestrator.api.access import Admin, Database
from warpwatch_orchestrator.api.bodies import body
from warpwatch_orchestrator.api.parameters import Id, Project, Text
from warpwatch_orchestrator.api.routing import RecordRoute
from warpwatch_orchestrator.app.projects import notification_targets as targets
from warpwatch_orchestrator.spec.notification_requests import NewNotificationTarget

router = APIRouter(tags=["notifications"], route_class=RecordRoute)

TargetId = Annotated[Id, Path(description="The target's id.")]
TargetProject = Annotated[Text, Query(description="The target's project.")]


@router.get("/notification-targets")
def list_notification_targets(
    _: Admin, database: Database, project: Project = None
) -> NotificationTargets:
    """List the notification targets of projects, without their URLs. Needs the role `admin`."""
    return NotificationTargets(targets.list_targets(database, project))


@router.post("/notification-targets", status_code=201)
def add_notification_target(
    token: Admin,
    request: Annotated[NewNotificationTarget, body(NewNotificationTarget)],
    database: Database,
) -> NotificationTarget:
    """Send a project's notifications to a URL from now on. Needs the role `admin`."""
    return targets.add_target(database, request, token.name)


@router.post("/notification-targets/{id}/test")
def send_test_notification(
    _: Admin, id: TargetId, project: TargetProject, database: Database
) -> DeliveryTest:
    """Send a test message to a target, and return the outcome. Needs the role `admin`."""
    return targets.send_test_message(database, project, id)


@router.delete("/notification-targets/{id}")
def remove_notification_target(
    token: Admin, id: TargetId, project: TargetProject, database: Database
) -> NotificationTarget:
    """Remove a target, and drop the messages that wait for it. Needs the role `admin`."""
    return targets.remove_target(database, project, id, token.name)
