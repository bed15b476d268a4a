"""Words what differs between two versions of one kernel, as clauses such as "it now spills".

A fact says only what changed. The order of the functions in `facts_about` is how likely each kind
is to be the cause.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from warpwatch.model.api.result_diff import CountChange
from warpwatch.model.axis_values import show_value
from warpwatch.model.json_values import Json
from warpwatch.model.kernel_traits import show_shape
from warpwatch.model.result import Kernel
from warpwatch.model.units import show_count, show_quantity

from . import sass
from .counters import CONFLICTS

Mixes = tuple[Counter[str], Counter[str]]

# A count of instructions is worth a mention if it changed by this factor.
_NOTABLE_FACTOR = 1.25


@dataclass(frozen=True)
class KernelEvidence:
    before: Kernel
    after: Kernel
    configs: tuple[Mapping[str, Json], Mapping[str, Json]]
    """What its autotuner chose on each side. They are empty if it has none."""
    mixes: Mixes | None
    """None if the code is the same, or cannot be read."""
    counters: Sequence[CountChange]

    @property
    def is_slower(self) -> bool:
        return self.after.time >= self.before.time


@dataclass(frozen=True)
class _Fact:
    clause: str
    harms: bool | None = None
    """Whether such a change usually makes a kernel slower. None if it can go either way."""


def facts_about(evidence: KernelEvidence) -> list[str]:
    """Returns the likeliest cause first. Facts that usually have the opposite effect come last."""
    old, new = evidence.before, evidence.after
    facts = [*_launch_count(old, new), *_autotuning(*evidence.configs)]
    if old.code and new.code:
        mixes = evidence.mixes or (Counter(), Counter())
        facts += [
            *_block(old, new),
            *_tensor_cores(*mixes),
            *_spills(old, new, mixes),
            *_bank_conflicts(evidence.counters),
            *_widths(*mixes),
            *_costly_instructions(*mixes),
            *_grid(old, new),
            *_resources(old, new),
            *_length(*mixes),
            *_other_launches(old, new),
        ]
    facts.sort(key=lambda fact: fact.harms not in (None, evidence.is_slower))
    return [fact.clause for fact in facts]


def _launch_count(old: Kernel, new: Kernel) -> Iterator[_Fact]:
    if old.count != new.count:
        times = show_count(new.count, "time")
        yield _Fact(f"it is launched {times} instead of {old.count:,}", new.count > old.count)


def _autotuning(old: Mapping[str, Json], new: Mapping[str, Json]) -> Iterator[_Fact]:
    changed = [name for name in new if name in old and old[name] != new[name]]
    if changed:
        settings = (f"{name} {show_value(old[name])} → {show_value(new[name])}" for name in changed)
        yield _Fact(f"the autotuner chose another config ({', '.join(settings)})")


def _block(old: Kernel, new: Kernel) -> Iterator[_Fact]:
    if old.block and new.block and old.block != new.block:
        warps = [math.ceil(math.prod(block) / 32) for block in (old.block, new.block)]
        if warps[0] != warps[1]:
            yield _Fact(f"its blocks have {show_count(warps[1], 'warp')} instead of {warps[0]}")
        else:
            yield _Fact(f"its block is {show_shape(new.block)} instead of {show_shape(old.block)}")


def _grid(old: Kernel, new: Kernel) -> Iterator[_Fact]:
    if old.grid and new.grid and old.grid != new.grid:
        yield _Fact(f"its grid is {show_shape(new.grid)} instead of {show_shape(old.grid)}")


def _tensor_cores(old: Counter[str], new: Counter[str]) -> Iterator[_Fact]:
    if bool(old[sass.TENSOR_CORE]) != (has_them := bool(new[sass.TENSOR_CORE])):
        yield _Fact(f"it {'now' if has_them else 'no longer'} uses tensor cores", not has_them)


def _spills(old: Kernel, new: Kernel, mixes: Mixes) -> Iterator[_Fact]:
    before, after = old.spills or 0, new.spills or 0
    if after != before:
        amount = f"{after:,} bytes per thread" + (f" instead of {before:,}" if before else "")
        spills = f"now spills {amount}" if after else "no longer spills"
        yield _Fact(f"it {spills}", after > before)
    else:
        yield from _count_of(sass.LOCAL_MEMORY, *mixes)


def _bank_conflicts(counters: Sequence[CountChange]) -> Iterator[_Fact]:
    for counter in counters:
        if counter.name == CONFLICTS:
            counts = f"from {counter.before:,.0f} to {counter.after:,.0f}"
            yield _Fact(f"its {CONFLICTS} went {counts}", counter.after > counter.before)


def _widths(old: Counter[str], new: Counter[str]) -> Iterator[_Fact]:
    accesses_by_change: dict[tuple[int, int], list[str]] = {}
    for access in ("load", "store"):
        before, after = sass.main_width(old, access), sass.main_width(new, access)
        if before and after and before != after:
            accesses_by_change.setdefault((before, after), []).append(f"{access}s")
    for (before, after), accesses in accesses_by_change.items():
        what = " and ".join(accesses)
        yield _Fact(f"its {before}-bit {what} were replaced by {after}-bit ones", after < before)
    if bool(old[sass.TMA]) != (has_tma := bool(new[sass.TMA])):
        yield _Fact(f"it {'now' if has_tma else 'no longer'} copies with TMA", not has_tma)


def _costly_instructions(old: Counter[str], new: Counter[str]) -> Iterator[_Fact]:
    """Yields only kinds that came or went. Unrolling changes the other counts."""
    for kind in (sass.ATOMICS, sass.FP64, sass.BARRIERS):
        if bool(old[kind]) != bool(new[kind]):
            yield from _count_of(kind, old, new)


def _count_of(kind: str, old: Counter[str], new: Counter[str]) -> Iterator[_Fact]:
    before, after = old[kind], new[kind]
    if max(before, after) > _NOTABLE_FACTOR * min(before, after):
        noun = "instruction" if kind == sass.TOTAL else f"{kind} instruction"
        earlier = f"{before:,}" if before else "none"
        clause = f"its code has {show_count(after, noun)} instead of {earlier}"
        yield _Fact(clause, after > before)


def _resources(old: Kernel, new: Kernel) -> Iterator[_Fact]:
    changes = []
    if old.registers != new.registers:
        changes.append(f"registers went from {old.registers} to {new.registers}")
    if old.shared_memory != new.shared_memory:
        sizes = f"from {old.shared_memory or 0:,} to {new.shared_memory or 0:,} bytes"
        changes.append(f"shared memory went {sizes}")
    if old.occupancy is None or new.occupancy is None or old.occupancy == new.occupancy:
        yield from (_Fact(f"its {change}") for change in changes)
        return
    has_fallen = new.occupancy < old.occupancy
    before, after = (show_quantity(share, "ratio") for share in (old.occupancy, new.occupancy))
    occupancy = f"its occupancy {'fell' if has_fallen else 'rose'} from {before} to {after}"
    yield _Fact(occupancy + (f" as {' and '.join(changes)}" if changes else ""), has_fallen)


def _length(old: Counter[str], new: Counter[str]) -> Iterator[_Fact]:
    yield from _count_of(sass.TOTAL, old, new)


def _other_launches(old: Kernel, new: Kernel) -> Iterator[_Fact]:
    """Yields what only the hashes show."""
    if old.count != new.count:
        return
    largest = [(k.code, k.grid, k.block, k.shared_memory) for k in (old, new)]
    if largest[0] == largest[1] and old.launches_hash != new.launches_hash:
        yield _Fact("one of its smaller launches has other code or another shape")
    if old.code == new.code and old.arguments_hash != new.arguments_hash:
        yield _Fact("its scalar arguments differ")
