"""Works out each waiting job's place in the queue, and one sentence about what it waits for.

Anyone who can read a job can read its sentence. So the sentence has only counts and device models,
and nothing that names another job, a project, a user or a path.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from warpwatch.model.units import show_count
from warpwatch_orchestrator.analysis.fair_share import Occupancy, QueueEntry, Ranking, Shares
from warpwatch_orchestrator.model.queue_place import NO_WORKER, QueuePlace

from .assignment import RunDiscovery, RunJob, assign
from .snapshots import Snapshot, WorkerSnapshot

_NO_CODE = QueuePlace(None, "Waiting for its code to be fetched and built.")


def device_is_held(model: str) -> QueuePlace:
    """The place of a job that has a worker, whose device another process has locked."""
    return QueuePlace(1, f"Waiting for {model}, which another warpwatch on its host is using.")


def waiting_for_large_node(model: str, gpus: int) -> QueuePlace:
    return QueuePlace(None, f"Waiting for a node on which {gpus} of {model} are free.")


def waiting_for_new_node(accelerator: str | None) -> QueuePlace:
    gpu = accelerator or "a GPU"
    return QueuePlace(None, f"Waiting for a node with {gpu}, which Ray has been asked to start.")


def waiting_for_other_ray_jobs(model: str, *, can_grow: bool) -> QueuePlace:
    or_new_node = ", or for a new node" if can_grow else ""
    return QueuePlace(None, f"Waiting for another Ray job to release {model}{or_new_node}.")


def waiting_under_limit(model: str) -> QueuePlace:
    return QueuePlace(None, f"Waiting for {model}, because the limit on GPUs has been reached.")


def waiting_for_worker_start(model: str) -> QueuePlace:
    return QueuePlace(None, f"Waiting for a worker with {model} to start.")


def queue_places(
    snapshot: Snapshot, unplanned: Mapping[QueueEntry, Collection[str]]
) -> dict[int, QueuePlace]:
    """Returns the places of the jobs that need a worker and have none, by id.

    `unplanned` has the jobs whose planning has not begun, each with its device models.
    """
    snapshot = _once_assigned(snapshot)
    places = {entry.id: NO_WORKER for entry in unplanned}
    for job in snapshot.jobs:
        if any(map(job.needs, snapshot.workers)):
            places[job.id] = _NO_CODE
        elif any(job.waiting.values()):
            places[job.id] = NO_WORKER
    running = {worker.on_device.id for worker in snapshot.workers if worker.on_device}
    held = {
        worker.running.id: device_is_held(worker.model)
        for worker in snapshot.workers
        if worker.running and worker.is_waiting_for_device
    }
    for model, workers in snapshot.by_model().items():
        entries = [entry for entry, models in unplanned.items() if model in models]
        entries += _entries_waiting_for(workers, snapshot)
        queued = [entry for entry in entries if entry.id not in running and entry.id not in held]
        for job_id, place in _places_on(workers, queued, snapshot.shares.get(model)).items():
            other = places.get(job_id)
            if not (other and other.position and other.position <= (place.position or 0)):
                places[job_id] = place
    return {job_id: place for job_id, place in (places | held).items() if job_id not in running}


def _once_assigned(snapshot: Snapshot) -> Snapshot:
    """Gives the idle workers their next jobs. A job between two of its batches is not waiting."""
    entries = {entry.id: entry for worker in snapshot.workers for entry in worker.discoveries}
    entries |= {job.id: job.entry for job in snapshot.jobs}
    starts = {a.worker: a.job for a in assign(snapshot) if isinstance(a, RunJob | RunDiscovery)}
    workers = [
        replace(w, is_idle=False, running=entries[starts[w.name]]) if w.name in starts else w
        for w in snapshot.workers
    ]
    return replace(snapshot, workers=workers)


def _entries_waiting_for(workers: Sequence[WorkerSnapshot], snapshot: Snapshot) -> list[QueueEntry]:
    """Leaves out a job that a free worker would take, if its node had the job's code."""
    entries = [entry for worker in workers for entry in worker.discoveries]
    for job in snapshot.jobs:
        needed = [w for w in workers if job.needs(w) and w.name not in job.failed_on]
        if any(worker.name in job.ready_on or not worker.is_idle for worker in needed):
            entries.append(job.entry)
    return entries


def _places_on(
    workers: Sequence[WorkerSnapshot], queued: Sequence[QueueEntry], shares: Shares | None
) -> dict[int, QueuePlace]:
    """Orders the jobs that wait for one model, expecting that projects will alternate."""
    running = [worker.on_device for worker in workers if worker.on_device]
    # A job whose worker waits for its device is the first in the queue.
    ahead = Counter(e.priority for e in {w.running for w in workers if w.running} - set(running))
    occupancy = Occupancy({worker.name: worker.running for worker in workers})
    ranking = Ranking(shares or Shares(), occupancy, workers[0].name if len(workers) == 1 else None)
    turns: Counter[tuple[int, int]] = Counter()
    keys = {}
    for entry in sorted(queued, key=lambda entry: (ranking.key(entry), entry.id)):
        turns[entry.priority, entry.project] += 1
        keys[entry] = (ranking.level(entry), turns[entry.priority, entry.project])
    places, priorities = {}, Counter(entry.priority for entry in set(running))
    held_devices = _held_devices(workers)
    for entry in sorted(keys, key=keys.__getitem__):
        urgent = sum(n for priority, n in (priorities + ahead).items() if priority > entry.priority)
        behind = _behind(priorities.total(), ahead.total(), urgent)
        text = f"Waiting for a worker with {workers[0].model}{behind}{held_devices}."
        places[entry.id] = QueuePlace(ahead.total() + 1, text)
        ahead[entry.priority] += 1
    return places


def _behind(running: int, waiting: int, urgent: int) -> str:
    counts = ((running, "running job"), (waiting, "waiting job"))
    if not (jobs := " and ".join(show_count(count, noun) for count, noun in counts if count)):
        return ""
    return f", behind {jobs}" + (f" ({urgent:,} of a higher priority)" if urgent else "")


def _held_devices(workers: Sequence[WorkerSnapshot]) -> str:
    if not (held := sum(worker.is_waiting_for_device for worker in workers)):
        return ""
    devices = "the device" if len(workers) == 1 else f"{held} of the {len(workers)} devices"
    return f", while another warpwatch is using {devices}"
