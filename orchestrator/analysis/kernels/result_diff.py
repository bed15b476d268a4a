"""Compares two results, and says in a few sentences what differs, most likely cause first."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from warpwatch.model.api.result_diff import CountChange, KernelDiff, ResultDiff
from warpwatch.model.json_values import Json
from warpwatch.model.result import Kernel
from warpwatch.model.units import show_count, show_quantity
from warpwatch_orchestrator.analysis.explanation.causes import Measured

from . import sass
from .counters import CONFLICTS, Counters, moved_counters
from .facts import KernelEvidence, Mixes, facts_about
from .matching import leading_changes
from .names import brief_name, only_moves_data

_FACTS_IN_FIRST_SENTENCE, _MAX_FACTS = 2, 5
# A smaller change of these times between two single results is taken for noise.
_GPU_NOISE, _WALL_NOISE = 0.01, 0.05
# The host's speed varies far more than the GPU's, so a change on the GPU is the likelier cause.
_WALL_NOISE_BESIDE_A_CHANGE = 0.5
_SHARE_OF_ONE_KERNEL = 0.6
_ELSEWHERE = "which points to the data, the environment or the machine"


@dataclass(frozen=True)
class Sources:
    """The evidence that results do not hold themselves."""

    listings: Mapping[str, sass.Listing] = field(default_factory=dict)
    """By hash. See `code_to_read`."""
    counters: tuple[Mapping[str, Counters], Mapping[str, Counters]] | None = None
    """For each side, by kernel name."""


def code_to_read(kernels: Sequence[KernelDiff]) -> set[str]:
    """Returns the hashes of the code that has to be disassembled to compare these kernels."""
    return {code for pair in kernels for code in changed_code(pair) or ()}


def changed_code(pair: KernelDiff) -> tuple[str, str] | None:
    """Returns both hashes if the kernel has the same name and other code."""
    old, new = pair.before, pair.after
    if old and new and old.name == new.name and old.code and new.code and old.code != new.code:
        return old.code, new.code
    return None


def changed_listings(
    pair: KernelDiff, listings: Mapping[str, sass.Listing]
) -> tuple[sass.Listing, sass.Listing] | None:
    """Returns both listings if the kernel's code changed, and both could be disassembled."""
    codes = changed_code(pair)
    if not (codes and set(codes) <= listings.keys()):
        return None
    return listings[codes[0]], listings[codes[1]]


def compare_results(before: Measured, after: Measured, sources: Sources) -> ResultDiff:
    """Both results must have kernels."""
    pairs = leading_changes(before.kernels, after.kernels)
    kernels = [_with_details(pair, sources) for pair in pairs]
    notes = [
        f"The {side} result lacks some machine code: {r.no_machine_code or 'it was not recorded'}."
        for side, r in (("earlier", before), ("later", after))
        if any(kernel.lacks_code for kernel in r.kernels)
    ]
    sentences = [*_build(before, after), *_host(before, after)]
    sentences += _other_kernels(before, after, kernels)
    for pair in kernels:
        sentences += _about_kernel(pair, before, after, sources)
    if not kernels:
        sentences.append(_same_kernels(before, after, is_code_known=not notes))
    return ResultDiff(sentences, kernels, notes)


def _with_details(pair: KernelDiff, sources: Sources) -> KernelDiff:
    if mixes := _mixes(pair, sources):
        old, new = mixes
        kinds = (kind for kind in {**old, **new} if old[kind] != new[kind])
        pair = replace(pair, instructions=[CountChange(k, "count", old[k], new[k]) for k in kinds])
    if sources.counters and pair.before and pair.after:
        before, after = sources.counters
        moved = moved_counters(before.get(pair.before.name, {}), after.get(pair.after.name, {}))
        pair = replace(pair, counters=moved)
    return pair


def _mixes(pair: KernelDiff, sources: Sources) -> Mixes | None:
    if not (both := changed_listings(pair, sources.listings)):
        return None
    old, new = map(sass.instruction_mix, both)
    return old, new


def _build(before: Measured, after: Measured) -> Iterator[str]:
    if (before.compatibility, after.compatibility) == ("native", "ptx"):
        yield "The call now runs from PTX, because a build has no native code for this GPU."
    elif (before.compatibility, after.compatibility) == ("ptx", "native"):
        yield "The call now runs native code instead of PTX."


def _host(before: Measured, after: Measured) -> Iterator[str]:
    """Yields a sentence if `wall_time` moved, and the GPU's time explains less than half of it."""
    if not all({"gpu_time", "wall_time"} <= result.metrics.keys() for result in (before, after)):
        return
    gpu, wall = ([r.metrics[m].value for r in (before, after)] for m in ("gpu_time", "wall_time"))
    on_gpu = gpu[1] - gpu[0]
    on_host = wall[1] - wall[0] - on_gpu
    noise = _WALL_NOISE_BESIDE_A_CHANGE if abs(on_gpu) > _GPU_NOISE * gpu[0] else _WALL_NOISE
    if abs(on_host) > max(noise * wall[0], abs(on_gpu)):
        old, new = (sum(kernel.count for kernel in result.kernels) for result in (before, after))
        launches = f", with {new:,} launches instead of {old:,}" if old != new else ""
        times = _from_to(wall[0], wall[1])
        yield f"Most of the change is on the host: wall_time went {times}{launches}."


def _same_kernels(before: Measured, after: Measured, *, is_code_known: bool) -> str:
    """Returns the sentence for two results in which no single kernel stands out."""
    old, new = (sum(kernel.time for kernel in result.kernels) for result in (before, after))
    if abs(new - old) <= _GPU_NOISE * old:
        alike = "code, launches" if is_code_known else "names"
        return f"No difference found in the kernels' {alike} or times."
    opening = f"The same {len(after.kernels):,} kernels together went {_from_to(old, new)}"
    return f"{opening} with identical code, {_ELSEWHERE}." if is_code_known else f"{opening}."


def _other_kernels(before: Measured, after: Measured, shown: Sequence[KernelDiff]) -> Iterator[str]:
    """Yields a summary if the change is in kernels that came and went, but in no single one."""
    old_names, new_names = ({kernel.name for kernel in r.kernels} for r in (before, after))
    gone = [kernel.time for kernel in before.kernels if kernel.name not in new_names]
    added = [kernel.time for kernel in after.kernels if kernel.name not in old_names]
    if shown and abs(sum(added) - sum(gone)) * _SHARE_OF_ONE_KERNEL > abs(shown[0].added_time):
        parts = [
            f"{show_count(len(times), noun)} {verb} {show_quantity(sum(times), 's')}"
            for times, noun, verb in (
                (added, "new kernel", "added"),
                (gone, "former kernel", "took"),
            )
            if times
        ]
        yield f"The call launches other kernels: {_listed(parts)}."


def _about_kernel(
    pair: KernelDiff, before: Measured, after: Measured, sources: Sources
) -> Iterator[str]:
    old, new = pair.before, pair.after
    if old and new and old.name == new.name:
        configs = (_config_of(old, before), _config_of(new, after))
        evidence = KernelEvidence(old, new, configs, _mixes(pair, sources), pair.counters)
        yield from _about_changed_kernel(evidence, _is_renumbered(pair, sources))
    elif old and new:
        other = f"`{brief_name(old.name)}`"
        if brief_name(old.name) == brief_name(new.name):
            other = "another variant of it"
        yield (
            f"Another kernel runs: `{brief_name(new.name)}` takes {_time(new)}, "
            f"and {other}, which took {_time(old)}, no longer runs."
        )
    elif new:
        what = "An extra copy" if only_moves_data(new.name) else "An extra kernel"
        yield f"{what} runs: `{brief_name(new.name)}` takes {_time(new)}."
    elif old:
        yield f"`{brief_name(old.name)}` no longer runs. It took {_time(old)}."
    if counters := [counter for counter in pair.counters if counter.name != CONFLICTS]:
        moves = (f"{c.name} went {_from_to(c.before, c.after, c.unit)}" for c in counters)
        yield f"In Nsight Compute, {_listed(list(moves))}."


def _about_changed_kernel(evidence: KernelEvidence, is_renumbered: bool) -> Iterator[str]:
    old, new, facts = evidence.before, evidence.after, facts_about(evidence)
    opening = f"`{brief_name(new.name)}` went {_from_to(old.time, new.time)}"
    first, rest = facts[:_FACTS_IN_FIRST_SENTENCE], facts[_FACTS_IN_FIRST_SENTENCE:_MAX_FACTS]
    if not (old.code and new.code):
        yield f"{opening}: {_listed(first)}." if facts else f"{opening}."
    elif old.code == new.code and not facts:
        yield f"{opening} with identical code, launch and scalar arguments, {_ELSEWHERE}."
    elif old.code == new.code:
        yield f"{opening} with the same code: {_listed(first)}."
    elif facts:
        yield f"{opening} and its code changed: {_listed(first)}."
    else:
        extent = ", but only in addresses and register numbers" if is_renumbered else ""
        yield f"{opening} and its code changed{extent}."
    if rest:
        yield f"Also, {_listed(rest)}."


def _is_renumbered(pair: KernelDiff, sources: Sources) -> bool:
    """True if the code differs only in addresses and register numbers."""
    both = changed_listings(pair, sources.listings)
    return both is not None and both[0] == both[1]


def _config_of(kernel: Kernel, result: Measured) -> Mapping[str, Json]:
    """Returns the autotuner's choice, unless it made different ones for the kernel's launches."""
    configs = [tuned.config for tuned in result.triton_configs if tuned.kernel == kernel.name]
    return configs[0] if configs and all(config == configs[0] for config in configs) else {}


def _time(kernel: Kernel) -> str:
    launches = f" in {kernel.count:,} launches" if kernel.count > 1 else ""
    return show_quantity(kernel.time, "s") + launches


def _from_to(before: float, after: float, unit: str = "s") -> str:
    return f"from {show_quantity(before, unit)} to {show_quantity(after, unit)}"


def _listed(clauses: Sequence[str]) -> str:
    return ", ".join([*clauses[:-1], f"and {clauses[-1]}"]) if len(clauses) > 1 else clauses[0]
