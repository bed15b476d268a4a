"""Decides how many workers of one device model the queue needs, on a shared cluster."""

import math
from collections.abc import Collection
from dataclasses import dataclass

# Starting a worker takes about this long, so a free GPU is taken only for this much work.
_SECONDS_PER_FREE_WORKER = 10
# Starting a node takes minutes and costs money, so a GPU is asked for only for this much work.
_SECONDS_PER_NEW_WORKER = 300
# A few slow first cells must not start many nodes. So for new nodes, a job is believed to have at
# most this many times as much work left as it has done.
_MAX_LEFT_PER_DONE = 10
_SECONDS_PER_UNPLANNED_JOB = 60
# A job's pace starts from this many cells of one second, so that its first cell does not decide it.
_ASSUMED_CELLS = 5


@dataclass(frozen=True)
class Workload:
    """What one job has left to do on one device model. The default is a job that is not planned."""

    parts: int = 1
    """The most workers that can work on it at the same time."""
    seconds_left: float = _SECONDS_PER_UNPLANNED_JOB
    seconds_done: float = math.inf
    """The time that workers have spent on the job, from which `seconds_left` is estimated."""


@dataclass(frozen=True)
class Demand:
    """Two numbers of workers. Each includes the workers that are running already."""

    if_free: int = 0
    """How many to have, if that many devices are free."""
    at_least: int = 0
    """How many to wait for, even if Ray must start nodes for them."""


def keeping(workers: int) -> Workload:
    """The workload that keeps so many running workers, and is no reason to start a node."""
    return Workload(workers, workers * _SECONDS_PER_FREE_WORKER, seconds_done=0)


def seconds_left(cells_left: int, cells_tried: int, seconds_done: float) -> float:
    """Estimates from the job's pace so far."""
    return cells_left * (seconds_done + _ASSUMED_CELLS) / (cells_tried + _ASSUMED_CELLS)


def demand_of(workloads: Collection[Workload]) -> Demand:
    if not workloads:
        return Demand()
    if_free = sum(
        max(1, min(load.parts, math.ceil(load.seconds_left / _SECONDS_PER_FREE_WORKER)))
        for load in workloads
    )
    believed = sum(
        min(
            load.seconds_left,
            load.seconds_done * _MAX_LEFT_PER_DONE,
            load.parts * _SECONDS_PER_NEW_WORKER,
        )
        for load in workloads
    )
    return Demand(if_free, max(1, int(believed / _SECONDS_PER_NEW_WORKER)))
