"""Runs the ranks of a cell for `warpwatch profile`, in forks that keep the terminal."""

import json
import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import torch

from warpwatch.devices.cuda import may_have_gpu
from warpwatch.model.errors import NoVerdict
from warpwatch.model.json_encoding import decode, encode
from warpwatch.model.result import Result
from warpwatch.ranks.placement import Placement, place_ranks
from warpwatch.ranks.process_group import take_devices
from warpwatch.ranks.start_barrier import StartBarrier

from .process_cleanup import die_with_parent


@dataclass(frozen=True)
class ProfiledRank:
    placement: Placement
    folder: Path
    """An empty folder that all ranks share."""
    barrier: StartBarrier

    def wait_for_others(self) -> None:
        self.barrier.wait(self.placement.rank)


def run_ranks(world_size: int, work: Callable[[ProfiledRank], Result | None]) -> Result | None:
    """Runs `work` on the first visible GPUs. A result or an error of any rank ends all ranks."""
    # This count comes from NVML, so CUDA is not started before the forks.
    gpus = torch.cuda.device_count() if may_have_gpu() else 0
    placements = place_ranks(world_size, gpus, (), (), os.environ)
    barrier, running = StartBarrier(world_size), {}
    with tempfile.TemporaryDirectory() as folder:
        try:
            for placement in placements:
                _flush_output()
                if (pid := os.fork()) == 0:
                    _run_rank(work, ProfiledRank(placement, Path(folder), barrier))
                running[pid] = placement.rank
            while running:
                pid, status = os.wait()
                if (rank := running.pop(pid, None)) is None:
                    continue
                if code := os.waitstatus_to_exitcode(status):
                    how = f"signal {-code}" if code < 0 else f"status {code}"
                    raise NoVerdict(f"rank {rank} ended with {how}.")
                if (file := Path(folder, f"result-{rank}")).exists():
                    return decode(Result, json.loads(file.read_bytes()))
            return None
        finally:
            for pid in running:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def _run_rank(work: Callable[[ProfiledRank], Result | None], rank: ProfiledRank) -> NoReturn:
    status = 1
    try:
        die_with_parent()
        take_devices(rank.placement)
        if result := work(rank):
            (rank.folder / f"result-{rank.placement.rank}").write_bytes(encode(result))
        else:
            rank.wait_for_others()  # Another rank may still need this one's connections.
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        _flush_output()
        os._exit(status)


def _flush_output() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
