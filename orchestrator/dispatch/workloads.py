"""Measures what the dispatcher's jobs have left to do, for `worker_demand.py`."""

import time
from collections import defaultdict
from collections.abc import Collection

from .active_job import ActiveJob
from .assignment import MIN_GROUPS_TO_SHARE
from .worker_demand import Workload, keeping, seconds_left
from .worker_state import WorkerState


def workloads_of(
    jobs: Collection[ActiveJob], workers: Collection[WorkerState]
) -> defaultdict[str, list[Workload]]:
    """Returns the jobs' workloads by device model."""
    holders: dict[tuple[ActiveJob, str], list[WorkerState]] = defaultdict(list)
    for worker in workers if jobs else ():
        for job in set(worker.held_jobs):
            holders[job, worker.model].append(worker)
    workloads = defaultdict(list)
    for job in jobs:
        for model, waiting in job.waiting.items():
            if job.is_completing and not (job.recorder.is_rerunning or job.queue.trial):
                # It is being screened. Its suspects must run again on the same devices.
                served = (w for w in workers if w.model == model and w.name in job.served)
                workloads[model].append(keeping(sum(not w.is_released for w in served)))
            elif waiting or holders[job, model] or job.is_completing:
                workloads[model].append(_workload(job, waiting, holders[job, model]))
    return workloads


def _workload(job: ActiveJob, waiting: int, holders: Collection[WorkerState]) -> Workload:
    if job.is_completing:  # Its re-runs and rounds go to the workers that are running.
        return Workload(parts=1, seconds_left=0)
    parts = waiting + len(holders)
    if not waiting:
        groups = (worker.unstarted_groups(job) for worker in holders)
        parts += sum(count - 1 for count in groups if count >= MIN_GROUPS_TO_SHARE)
    now, cells = time.monotonic(), waiting + sum(worker.claim_count(job) for worker in holders)
    seconds_done = job.worker_seconds + sum(
        now - worker.call.began
        for worker in holders
        if worker.call and worker.work and worker.is_running(job)
        if not worker.work.is_waiting_for_device
    )
    return Workload(parts, seconds_left(cells, len(job.tried_cells), seconds_done), seconds_done)
