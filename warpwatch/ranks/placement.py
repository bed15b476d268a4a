"""Decides which device and which CPU cores each rank of a cell gets. It does not start CUDA."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from warpwatch.authoring.case import Skip
from warpwatch.environment.variables import is_switched_on
from warpwatch.model.errors import Unsupported
from warpwatch.model.units import show_count

SHARE_GPU = "WARPWATCH_SHARE_GPU"
"""In a variant's `env`: ranks may share a GPU, to test a benchmark where there are too few."""


@dataclass(frozen=True)
class Placement:
    """Where one rank runs."""

    rank: int
    world_size: int
    gpus: int
    """The number of GPUs that the ranks run on. It is 0 on the CPU."""
    visible_gpus: str | None
    """A value for CUDA_VISIBLE_DEVICES, or None to keep the present one."""
    cores: Sequence[int]
    """The cores to pin the rank to. With none, all ranks share those of the runner."""

    @property
    def gpu_index(self) -> int:
        return self.rank % self.gpus

    @property
    def shares_gpu(self) -> bool:
        return 0 < self.gpus < self.world_size


def place_ranks(
    world_size: int,
    available_gpus: int,
    gpu_ids: Sequence[str],
    cores: Sequence[int],
    variant_env: Mapping[str, str],
) -> list[Placement]:
    """Raises `Skip` if there are too few GPUs. With none at all, the ranks run on the CPU.

    Every rank sees all of the cell's GPUs in the same order, as under `torchrun`. Libraries need
    that for peer-to-peer access. With no `gpu_ids`, the ranks take the first visible GPUs.
    """
    gpus = min(available_gpus, world_size)
    if 0 < gpus < world_size and not is_switched_on(SHARE_GPU, variant_env):
        raise Skip(
            f"it needs {world_size} GPUs of one model on one node, and only "
            f"{show_count(gpus, 'GPU')} can be used"
        )
    if gpus > 1 and any(name.startswith("MIG-") for name in gpu_ids):
        raise Unsupported("NCCL cannot connect MIG instances")
    visible = ",".join(gpu_ids[:gpus]) or None
    per_rank = len(cores) // world_size
    return [
        Placement(rank, world_size, gpus, visible, cores[rank * per_rank : (rank + 1) * per_rank])
        for rank in range(world_size)
    ]
