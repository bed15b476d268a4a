"""Compares the changes that a history shows before and after a correction.

Stored alerts also rest on evidence that cannot be used again, such as controls and the thresholds
of their time. So a history is judged twice, and only the differences are applied to the alerts.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from warpwatch.model.api.alert import AlertKind
from warpwatch_orchestrator.model.alerts import Finding, ReportedChange

# Two steps are the same one if their sizes differ by less than this share of the larger.
_SAME_SIZE = 0.25


@dataclass(frozen=True)
class Episode:
    """A change in a series or a cell, from its start to its end."""

    finding: Finding
    span: range
    """The positions at which an alert may have reported it. Every run has one, excluded or not."""
    ended_by: int | None = None
    """The result that showed it to be over."""
    is_news: bool = True
    """False if it should get no new alert, such as an improvement of long ago."""

    @property
    def kind(self) -> AlertKind:
        return self.finding.kind


@dataclass(frozen=True)
class Edit:
    """What must happen to one change of an alert. Without `stored`, it is a new change."""

    stored: ReportedChange | None
    finding: Finding | None
    """None if the history no longer shows the change."""
    recovered: bool = False
    ended_by: int | None = None
    """The result that showed the recovery, if that is a different one now."""
    job: int | None = None
    """The job that it belongs to. By default, the job of the finding's result."""


def edits_between(
    old: Sequence[Episode],
    new: Sequence[Episode],
    reported: Sequence[ReportedChange],
    positions: Mapping[int, int],
) -> Iterator[Edit]:
    """Yields the edits that make `reported` follow the history. `positions` are by result."""
    unused = sorted(reported, key=lambda c: (c.alert.state == "withdrawn", -c.alert.id))

    def take(episode: Episode, *, with_withdrawn: bool) -> ReportedChange | None:
        for change in unused:
            is_there = positions.get(change.result or 0, -1) in episode.span
            is_usable = with_withdrawn or change.alert.state != "withdrawn"
            if is_there and is_usable and change.kind == episode.kind:
                unused.remove(change)
                return change
        return None

    for before, after in _pairs(old, new):
        stored = take(before, with_withdrawn=False) if before else None
        if before and stored:
            if after is None:
                yield Edit(stored, None)
            elif (before.finding, before.ended_by) != (after.finding, after.ended_by):
                yield _update(stored, before, after)
        elif after and (before is None or (before.ended_by and not after.ended_by)):
            stored, is_over = take(after, with_withdrawn=True), after.ended_by is not None
            if stored or (after.is_news and not is_over):
                yield Edit(stored, after.finding, is_over, after.ended_by)


def _pairs(
    old: Sequence[Episode], new: Sequence[Episode]
) -> Iterator[tuple[Episode | None, Episode | None]]:
    """Pairs the episodes that are the same change. The others are paired with None."""
    by_start = {(episode.kind, episode.finding.result): episode for episode in new}
    same_start = [by_start.pop((e.kind, e.finding.result), None) for e in old]
    remaining = list(by_start.values())
    for before, after in zip(old, same_start, strict=True):
        moved = None if after else next((e for e in remaining if _has_moved(before, e)), None)
        if moved:
            remaining.remove(moved)
        yield before, after or moved
    yield from ((None, after) for after in remaining)


def _has_moved(before: Episode, after: Episode) -> bool:
    """True if `after` is the change `before`, but first shows in another result."""
    overlaps = before.span.start < after.span.stop and after.span.start < before.span.stop
    old, new = abs(before.finding.size), abs(after.finding.size)
    is_alike = before.kind == "drift" or abs(old - new) <= _SAME_SIZE * max(old, new)
    return before.kind == after.kind and overlaps and is_alike


def _update(stored: ReportedChange, before: Episode, after: Episode) -> Edit:
    """Keeps those facts of the stored change that are the same in both episodes."""
    old, finding = before.finding, after.finding
    if old.result == finding.result:
        if old.after == finding.after:
            finding = replace(finding, after=stored.after)
        if old.confirmed == finding.confirmed:
            finding = replace(finding, confirmed=stored.confirmed)
    if before.ended_by == after.ended_by:
        return Edit(stored, finding, stored.recovered)
    return Edit(stored, finding, after.ended_by is not None, after.ended_by)
