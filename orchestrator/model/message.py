"""A notification, as it is stored in the outbox."""

from dataclasses import dataclass, field
from typing import Literal

from warpwatch.model.json_values import Json

Tone = Literal["failure", "warning", "success", "info"]


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    """Plain text."""
    tone: Tone
    """Apprise's type of notification, which most services show as a colour."""
    links: dict[str, str] = field(default_factory=dict)
    """The lines of the body that are links to other sites than the dashboard, with their labels."""
    commands: dict[str, str] = field(default_factory=dict)
    """The lines of the body that reproduce an alert, each with a short line that does the same."""
    data: dict[str, Json] = field(default_factory=dict)
    """The fields that a JSON webhook gets besides the text."""
