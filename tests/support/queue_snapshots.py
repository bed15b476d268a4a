"""Builds the snapshots of workers and jobs that the dispatcher's pure functions read."""

from warpwatch_orchestrator.analysis.fair_share import QueueEntry
from warpwatch_orchestrator.dispatch.snapshots import JobSnapshot, WorkerSnapshot

LOW, NORMAL, HIGH = range(3)
_OF_THE_ENTRY = ("project", "is_in_rounds", "is_overdue")


def entry(id, priority=NORMAL, **rest):
    return QueueEntry(id, priority, **rest)


def job(id, priority=NORMAL, waiting=100, ready_on="abcd", **rest):
    by_model = waiting if isinstance(waiting, dict) else {"H100": waiting}
    own = {name: rest.pop(name) for name in _OF_THE_ENTRY if name in rest}
    return JobSnapshot(entry(id, priority, **own), by_model, frozenset(ready_on), **rest)


def idle(name, model="H100", **rest):
    return WorkerSnapshot(name, model, is_idle=True, **rest)


def busy(name, running, model="H100", groups=1, also_holds=(), **rest):
    held = {running.id: groups} | {other.id: 1 for other in also_holds}
    return WorkerSnapshot(name, model, running=running.entry, unstarted_groups=held, **rest)


def discovering(name, priority, seconds, **rest):
    return WorkerSnapshot(
        name, "H100", running=entry(9, priority), discovery_seconds=seconds, **rest
    )
