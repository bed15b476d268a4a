"""Which worker does what next."""

import time
from collections import Counter
from collections.abc import Sequence

from warpwatch_orchestrator.dispatch.active_job import ActiveJob
from warpwatch_orchestrator.dispatch.desk import Desk, Work

# Sharing costs the cell that was running, so a worker with fewer groups than this keeps them.
_FEWEST_GROUPS_TO_SHARE = 3


def assign(desks: Sequence[Desk], jobs: Sequence[ActiveJob]) -> None:
    """`desks` are those that may take work. Higher priority goes first, then the older job."""
    ranked = sorted(jobs, key=lambda job: (-job.priority, job.id))
    peers = Counter(desk.model for desk in desks)
    for desk in desks:
        if desk.is_idle and not _run_errand(desk) and time.monotonic() >= desk.rests_until:
            any(_give(desk, job, desks, peers[desk.model]) for job in ranked)
        if desk.work and any(errand.priority > desk.work.job.priority for errand in desk.errands):
            desk.work.wind_down = True
    for job in ranked:
        for model, waiting in job.waiting.items():
            if waiting:
                _make_way(job, [desk for desk in desks if desk.model == model], waiting)


def _run_errand(desk: Desk) -> bool:
    if desk.errands and desk.member:
        errand = max(desk.errands, key=lambda found: found.priority)
        desk.call = errand.call = errand.ask(desk.member)
    return bool(desk.errands)


def _give(desk: Desk, job: ActiveJob, desks: Sequence[Desk], workers: int) -> bool:
    assert desk.device is not None and desk.member is not None
    if desk.model not in job.waiting:
        return False
    if not (desk.holds(job) or job.waiting[desk.model]):
        _ask_for_a_share(desk, job, desks)
        return False
    if not (workspaces := job.supplies.on(desk.seat, max(job.waiting[desk.model], 1))):
        return False
    if not desk.holds(job):
        desk.queues[job] = job.claim(desk.device, desk.environment, workers)
    if desk.holds(job):
        desk.work = Work(job, desk.queues[job].popleft())
        desk.call = desk.member.start(*job.batch(desk.work.claims, workspaces))
    return desk.work is not None


def _ask_for_a_share(newcomer: Desk, job: ActiveJob, desks: Sequence[Desk]) -> None:
    """For a worker that came when all the cells had been claimed. It asks once."""
    if newcomer.name in job.sharers or newcomer.seat.node in job.supplies.failures:
        return
    holders = (desk for desk in desks if desk.model == newcomer.model and desk.holds(job))
    groups = {desk: len({claim.group for claim in desk.spare(job).values()}) for desk in holders}
    fullest = max(groups, key=groups.__getitem__, default=None)
    if fullest and groups[fullest] >= _FEWEST_GROUPS_TO_SHARE:
        if not job.supplies.on(newcomer.seat):
            return
        if fullest.work and fullest.work.job is job:
            fullest.work.wind_down = fullest.work.is_sharing = True
        else:
            fullest.give_back(job, fullest.spare(job))
    job.sharers.add(newcomer.name)


def _make_way(job: ActiveJob, desks: Sequence[Desk], wanted: int) -> None:
    """Stops less urgent batches, on no more workers than the job has cells for."""
    lower = [(d, d.work) for d in desks if d.work and d.work.job.priority < job.priority]
    wanted -= sum(work.wind_down for _, work in lower)
    for desk, work in sorted(lower, key=lambda pair: pair[1].job.priority):
        if wanted > 0 and not work.wind_down and job.supplies.on(desk.seat, wanted):
            work.wind_down, wanted = True, wanted - 1
