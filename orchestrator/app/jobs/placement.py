"""Chooses the device models that a server's job runs on, or explains why it must wait."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from warpwatch.model.api.worker import StoredWorker
from warpwatch.model.device_names import device_matches


@dataclass(frozen=True)
class Placement:
    """The device models for a job. `models` is empty if `lacking` is set."""

    models: list[str]
    lacking: str | None
    """Why the job cannot start."""
    needed: list[str]
    """The models that the job needs workers of, or else the names that match no known model."""


def place(
    wanted: Sequence[str], workers: Sequence[StoredWorker], *, can_grow: bool = False
) -> Placement:
    """Chooses the models that match `wanted`. If it is empty, chooses every available GPU model.

    A model whose workers are temporarily unavailable still gets its cells, which wait while the
    other models' cells run. A cluster that recently had a GPU never falls back to its CPUs, because
    the job would appear to succeed without measuring any GPU.

    On a cluster that `can_grow`, a model with no node counts as available, because the autoscaler
    can start one. For the same reason, such a cluster never falls back to its CPUs.
    """
    all_models = sorted({worker.device for worker in workers if worker.device})
    available = sorted({worker.device for worker in workers if worker.device and worker.takes_work})
    models, unknown = [], []
    for name in wanted or ["gpu" if can_grow or any(worker.gpu for worker in workers) else "cpu"]:
        matching = [] if can_grow else [m for m in available if device_matches(name, m)]
        matching = matching or [m for m in all_models if device_matches(name, m)]
        models += matching
        unknown += [] if matching else [name]
    models = list(dict.fromkeys(models))
    if unknown:
        device = f'a device like "{unknown[0]}"' if wanted else None
        return Placement([], _no_worker(device, workers), unknown)
    if set(models).isdisjoint(available):
        return Placement([], why_unserved(models, workers), models)
    return Placement(models, None, models)


def why_unserved(models: Sequence[str], workers: Sequence[StoredWorker]) -> str:
    return _no_worker(" or ".join(dict.fromkeys(models)), workers)


def _no_worker(device: str | None, workers: Sequence[StoredWorker]) -> str:
    labels = {"idle": "ready", "busy": "ready", "set_aside": "set aside", "draining": "drained"}
    states = Counter((w.device or "unknown", labels.get(w.status, w.status)) for w in workers)
    summary = ", ".join(f"{model} ({n} {status})" for (model, status), n in sorted(states.items()))
    message = f"no worker with {device} is ready" if device else "no worker is ready"
    if all(worker.status == "offline" for worker in workers):
        message += ", or the server cannot reach Ray"
    troubled = (w for w in workers if w.status in ("failing", "starting") and w.reason)
    if worker := min(troubled, key=lambda w: w.status != "failing", default=None):
        summary += f". Worker {worker.id}: {worker.reason}"
    return f"{message}. There are: {summary}" if summary else message
