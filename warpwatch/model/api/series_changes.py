"""What retiring, restoring, joining and unjoining series has changed."""

import shlex
from dataclasses import dataclass, field

from warpwatch.model.cell_key import CellKey

from .alert import LIVE, Alert
from .series import Series

MAX_LISTED = 200
"""A list in these records has at most this many items. The counts are complete."""


@dataclass(frozen=True)
class Retirement:
    """The series that were retired or restored, and the alerts that this changed."""

    dry_run: bool
    project: str
    count: int
    series: list[Series]
    """The first 200, without their baselines."""
    unchanged: int
    """How many of the chosen series were already retired, or were not retired."""
    other_metrics: int
    """How many other series of the same cells are still listed, or are still retired."""
    alerts: list[int]
    """The alerts that were closed, or reopened."""
    shared_alerts: list[int]
    """The alerts that lost or regained some series, and are open because of their others."""


@dataclass(frozen=True)
class CellJoin:
    """Two cells that share, or shared, one history. The ids are the series of the same metric."""

    old: CellKey
    new: CellKey
    old_series: int | None
    new_series: int | None


@dataclass(frozen=True)
class SkippedCell(CellKey):
    """A cell of the old name that was not joined."""

    reason: str


@dataclass(frozen=True)
class Joins:
    """The cells that were joined or unjoined, and the alerts that this changed."""

    dry_run: bool
    project: str
    count: int
    joins: list[CellJoin]
    """The first 200."""
    skipped_count: int = 0
    skipped: list[SkippedCell] = field(default_factory=list)
    """The first 200."""
    notes: list[str] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    """The alerts that were raised, confirmed or ended. A dry run has none."""


def retire_command(alert: Alert) -> str | None:
    """For a live silence alert about cells or imports: the command that retires what stopped."""
    if alert.kind != "silence" or alert.state not in LIVE:
        return None
    if alert.cells:
        return f"warpwatch series retire --alert {alert.id}"
    if alert.summary.startswith("imports "):
        return f"warpwatch series retire --project {shlex.quote(alert.project)}"
    return None
