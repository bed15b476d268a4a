"""The destinations of notifications: those in WARPWATCH_NOTIFY, and the targets of projects.

The URLs are secrets, so no message quotes one. A destination is named by a number and its scheme.
"""

import hashlib
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import unquote

from sqlalchemy import Connection

from warpwatch.model.errors import BadInput
from warpwatch.model.unicode import to_bytes
from warpwatch_orchestrator.settings import Settings
from warpwatch_orchestrator.store.service.notification_targets import read_with_urls

from .delivery_errors import APPRISE_DOCS

_ENTRY = re.compile(r"((?P<project>((?!://).)+)=)?(?P<url>(?P<scheme>[A-Za-z0-9]{1,32})://.*)")
_SECOND_URL = re.compile(r"[,;]([^&?]+=)?[A-Za-z0-9]+://")
_HASH_ROUNDS = 50_000


@dataclass(frozen=True)
class Destination:
    """One Apprise URL, and the project whose messages it receives."""

    number: int
    """Its position in WARPWATCH_NOTIFY, counted from 1. For a project's target, its id."""
    scheme: str
    project: str | None
    """None for all projects."""
    url: str | None = field(repr=False)
    """None for a project's target whose URL this machine cannot decrypt."""
    stored_key: str | None = None
    """The `key` of a project's target. None for a destination in WARPWATCH_NOTIFY."""

    @property
    def name(self) -> str:
        return f"{'target' if self.stored_key else 'destination'} {self.number} ({self.scheme}://)"

    @cached_property
    def key(self) -> str:
        """Its id in the outbox. The hash of a URL is slow, as a password may be weak."""
        if self.stored_key:
            return self.stored_key
        secret = to_bytes(self.url or "")
        return hashlib.pbkdf2_hmac("sha256", secret, b"warpwatch outbox", _HASH_ROUNDS, 16).hex()

    def wants(self, project: str) -> bool:
        return self.project in (None, project)


def parse_destinations(text: str) -> list[Destination]:
    return [_parse(position, entry) for position, entry in enumerate(text.split(), start=1)]


def destinations_of(settings: Settings) -> list[Destination]:
    return parse_destinations(settings.notify)


def stored_destinations(
    connection: Connection, project: str | None = None, keys: Collection[str] | None = None
) -> list[Destination]:
    """Returns the targets of one project or of all. With `keys`, only those with such a key."""
    targets = read_with_urls(connection, project, keys)
    return [Destination(t.id, t.scheme, t.project, t.url, t.outbox_key) for t in targets]


def destinations_for(
    connection: Connection, server_wide: Sequence[Destination], project: str
) -> list[Destination]:
    """Returns all that get the project's messages. A URL that is set twice is returned once."""
    wanting = [destination for destination in server_wide if destination.wants(project)]
    by_url: dict[str, Destination] = {}
    for destination in (*wanting, *stored_destinations(connection, project)):
        by_url.setdefault(destination.url or destination.key, destination)
    return list(by_url.values())


def check_url(url: str, name: str) -> None:
    """Raises `BadInput` unless Apprise can send to the URL. The message calls the URL `name`."""
    from .delivery import can_send_to  # Apprise is slow to import.

    if _SECOND_URL.search(url):  # Its secret would be sent to the first URL's host.
        raise BadInput(f"{name} contains two URLs. Give each as a destination of its own.")
    if not can_send_to(url):
        raise BadInput(
            f"{name} is not a URL that Apprise can use. Each service's form is at {APPRISE_DOCS}"
        )


def _parse(position: int, entry: str) -> Destination:
    if not (parts := _ENTRY.fullmatch(entry)):
        raise BadInput(
            f"WARPWATCH_NOTIFY: destination {position} is not a URL. "
            "Write URL or PROJECT=URL, with white space only between destinations."
        )
    project = parts["project"] and unquote(parts["project"])
    destination = Destination(position, parts["scheme"].lower(), project, parts["url"])
    check_url(parts["url"], f"WARPWATCH_NOTIFY: {destination.name}")
    return destination
