"""The flags of a local command that are not part of a spec."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RunOptions:
    gpus: str | None = None
    commit: str | None = None
    branch: str | None = None
    store: bool = True
    with_attachments: bool = False
