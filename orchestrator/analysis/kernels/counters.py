"""Finds the counters of Nsight Compute that moved between two profiles of a kernel."""

from collections.abc import Iterator, Mapping

from warpwatch.model import profile
from warpwatch.model.api.result_diff import CountChange

Counters = Mapping[str, float]

CONFLICTS = "shared memory bank conflicts"
_TRAFFIC = {profile.DRAM_BYTES: "DRAM traffic", profile.L2_BYTES: "L2 traffic"}
# The traffic of an unchanged kernel differs by up to a fifth between two profiles.
_TRAFFIC_FACTOR, _MIN_TRAFFIC_BYTES = 1.3, 2**20
_OCCUPANCY_POINTS = 10
# The change in the conflicts must be this many, and this share of all shared memory accesses.
_MIN_CONFLICTS, _CONFLICT_SHARE = 10_000, 0.2
_STALL_SHARE, _MAX_STALLS = 0.1, 2


def moved_counters(before: Counters, after: Counters) -> list[CountChange]:
    """Returns them with the most specific first. A counter that one side lacks is left out."""
    both = {key: (before[key], after[key]) for key in before if key in after}
    moved = []
    if conflicts := both.get(profile.BANK_CONFLICTS):
        accesses = max(both.get(profile.SHARED_ACCESSES, conflicts))
        if abs(conflicts[1] - conflicts[0]) > max(_MIN_CONFLICTS, _CONFLICT_SHARE * accesses):
            moved.append(CountChange(CONFLICTS, "count", *conflicts))
    for key, name in _TRAFFIC.items():
        sizes = both.get(key, (0, 0))
        if max(sizes) > max(_MIN_TRAFFIC_BYTES, _TRAFFIC_FACTOR * min(sizes)):
            moved.append(CountChange(name, "B", *sizes))
    old, new = both.get(profile.OCCUPANCY, (0, 0))
    if abs(new - old) > _OCCUPANCY_POINTS:
        moved.append(CountChange("achieved occupancy", "ratio", old / 100, new / 100))
    stalls = sorted(_stalls(both), key=lambda stall: stall.before - stall.after)
    return moved + [s for s in stalls if abs(s.after - s.before) > _STALL_SHARE][:_MAX_STALLS]


def _stalls(both: Mapping[str, tuple[float, float]]) -> Iterator[CountChange]:
    """Yields each reason's share of the warps' time."""
    stalls = {key: cycles for key, cycles in both.items() if key.startswith(profile.STALL)}
    old_total, new_total = (sum(cycles[side] for cycles in stalls.values()) for side in (0, 1))
    for key, (old, new) in stalls.items() if old_total and new_total else ():
        reason = key.removeprefix(profile.STALL).replace("_", " ")
        yield CountChange(f"{reason} stalls", "ratio", old / old_total, new / new_total)
