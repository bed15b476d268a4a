"""A project's notification targets, as the API returns them. No record has a target's URL."""

from dataclasses import dataclass

MAX_URL_LENGTH, MAX_LABEL_LENGTH = 2000, 100


@dataclass(frozen=True)
class NotificationTarget:
    """A place, such as a Slack channel, that gets one project's notifications."""

    id: int
    project: str
    scheme: str
    """The kind of service, as the scheme of its Apprise URL: `slack`, `mailtos`, `jsons`."""
    label: str | None
    created_at: str
    created_by: str
    waiting: int
    """The number of its messages that have not been delivered yet."""
    last_sent_at: str | None
    trouble: str | None
    """Why it cannot be used, or why its latest delivery failed."""
    project_has_jobs: bool
    """False may mean that the project's name was misspelt."""


@dataclass(frozen=True)
class NotificationTargets:
    targets: list[NotificationTarget]


@dataclass(frozen=True)
class DeliveryTest:
    """The outcome of sending a test message."""

    name: str
    """The destination, such as `target 3 (slack://)`."""
    project: str | None
    sent: bool
    trouble: str | None
