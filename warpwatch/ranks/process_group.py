"""Turns a newly forked process into one rank, with `torch.distributed` initialised."""

import os
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import torch
from torch import distributed

from warpwatch.devices.cuda import has_gpu
from warpwatch.model.errors import Unsupported

from .placement import Placement

# Much longer than any limit of warpwatch, whose own timeout says where each rank was.
_TIMEOUT = timedelta(days=7)


def take_devices(placement: Placement) -> None:
    """Call it before the benchmark file is imported, so that its "cuda" is this rank's GPU."""
    if placement.cores:
        with suppress(OSError):
            os.sched_setaffinity(0, placement.cores)
    if "OMP_NUM_THREADS" not in os.environ:
        cores = len(placement.cores) or len(os.sched_getaffinity(0)) // placement.world_size
        torch.set_num_threads(max(cores, 1))
    if placement.visible_gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = placement.visible_gpus
    if placement.gpus and has_gpu():
        torch.cuda.set_device(placement.gpu_index)


def start_process_group(placement: Placement, folder: Path) -> None:
    """Returns when all ranks have called it with the same empty `folder`.

    Call it after the benchmark file is imported, so that the file's `NCCL_*` variables take effect.
    """
    backend = "nccl" if placement.gpus and has_gpu() else "gloo"
    if not (distributed.is_available() and distributed.is_backend_available(backend)):
        raise Unsupported(f"this build of torch has no {backend} back end for torch.distributed")
    rank, world_size = placement.rank, placement.world_size
    os.environ.update(dict.fromkeys(["RANK", "LOCAL_RANK"], str(rank)))
    os.environ.update(dict.fromkeys(["WORLD_SIZE", "LOCAL_WORLD_SIZE"], str(world_size)))
    # All ranks are on one node, so nothing needs to listen on an address that others can reach.
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    os.environ.pop("NCCL_COMM_ID", None)
    os.environ.setdefault("NCCL_RAS_ENABLE", "0")  # Its port is fixed, and may be another job's.
    if placement.shares_gpu:
        # NCCL refuses two ranks on one GPU, unless it believes that they are on different hosts.
        os.environ.update(NCCL_HOSTID=f"rank-{rank}", NCCL_IB_DISABLE="1", NCCL_NET="Socket")
    distributed.init_process_group(
        backend,
        store=distributed.FileStore(str(folder / "rendezvous"), world_size),  # type: ignore[attr-defined]
        rank=rank,
        world_size=world_size,
        timeout=_TIMEOUT,
        device_id=torch.device("cuda", placement.gpu_index) if backend == "nccl" else None,
    )


def has_process_group() -> bool:
    return distributed.is_available() and distributed.is_initialized()
