"""A notification in plain text, as it is stored in the outbox."""

from dataclasses import dataclass, field
from typing import Literal

Tone = Literal["failure", "warning", "success", "info"]


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    tone: Tone
    """Apprise's type of notification, which most services show as a colour."""
    links: dict[str, str] = field(default_factory=dict)
    """The lines of the body that are links to other sites than the dashboard, with their labels."""


TEST_MESSAGE = Message("warpwatch: a test", "Digests of alerts will arrive here.", "info")
