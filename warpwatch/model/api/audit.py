"""The audit log, which records who changed what."""

from dataclasses import dataclass
from typing import Literal

AuditKind = Literal[
    "alert",
    "threshold",
    "job",
    "series",
    "project",
    "notification",
    "schedule",
    "worker",
    "token",
    "database",
]
"""The kind of thing that was changed."""


@dataclass(frozen=True)
class AuditEntry:
    """One change that a user made."""

    id: int
    at: str
    by: str
    """The name of a token, or of the local user."""
    kind: AuditKind
    summary: str
    """What was done, such as `deleted job 12, with 340 results`."""
    project: str | None
    """Null for a change to the whole server, and if the project has been deleted."""
