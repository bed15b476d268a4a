"""Pure functions that make the one result of a cell from the results of its ranks."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from warpwatch.model.findings import RankValues
from warpwatch.model.json_values import json_digest
from warpwatch.model.labels import ranks_label
from warpwatch.model.result import FAILURES, Kernel, Metric, Result

_SPREAD = "rank_spread"
_HASH_LENGTH = 12


def merge_successes(results: Sequence[Result]) -> Result:
    """Takes the results in the order of the ranks.

    The rates are those of the slowest rank. Any other metric is the highest of the ranks' values.
    """
    time = "gpu_time" if any("gpu_time" in result.metrics for result in results) else "wall_time"
    times = [_value(result, time) for result in results]
    slowest = results[times.index(max(times))]
    metrics, samples = dict(slowest.metrics), {}
    for name in dict.fromkeys(name for result in results for name in result.metrics):
        highest = max((r for r in results if name in r.metrics), key=lambda r: _value(r, name))
        if not _is_rate(highest.metrics[name]):
            metrics[name] = highest.metrics[name]
        if name in highest.samples:
            samples[name] = highest.samples[name]
    if len(results) > 1:
        metrics[_SPREAD] = Metric(1 - min(times) / max(times), "ratio")
    configs = {(c.kernel, c.key): c for result in reversed(results) for c in result.triton_configs}
    return replace(
        slowest,
        metrics=metrics,
        samples=samples,
        ranks=[_values_of(rank, result) for rank, result in enumerate(results)],
        warnings=_merged_warnings(dict(enumerate(results)), len(results)),
        checked=all(result.checked for result in results),
        disturbed=any(result.disturbed for result in results),
        kernels=_merged_kernels(results),
        machine_code={name: code for r in results for name, code in r.machine_code.items()},
        no_machine_code=next(filter(None, (result.no_machine_code for result in results)), None),
        triton_configs=list(configs.values()),
        environment=results[0].environment,
    )


def merge_problems(results: Mapping[int, Result], world_size: int) -> tuple[int, Result]:
    """Takes the results that are not `ok`, by rank. Returns the rank to blame, and the result.

    A failure comes before a skip. The reason names the ranks that gave it, unless all did.
    """
    blamed = min(results, key=lambda rank: (results[rank].status not in FAILURES, rank))
    result = results[blamed]
    alike = sorted(rank for rank, other in results.items() if other.reason == result.reason)
    reason = f"{ranks_label(alike)}: {result.reason}" if len(alike) < world_size else result.reason
    return blamed, replace(result, reason=reason, warnings=_merged_warnings(results, world_size))


def own_part(result: Result, rank: int) -> Result:
    """Returns a merged result with one rank's own values, so that it can be merged again."""
    if not result.ranks:
        return result
    values = result.ranks[rank].metrics
    metrics = {n: replace(m, value=values[n]) for n, m in result.metrics.items() if n in values}
    return replace(result, metrics=metrics, ranks=[])


def without_shared_times(result: Result) -> Result:
    """For ranks that took turns on one GPU: their times must not enter the cell's series."""
    outcome = "it passed its checks" if result.checked else "it ran"
    reason = f"{outcome}, but its {len(result.ranks)} ranks shared a GPU, so it has no time"
    return replace(result, status="skipped", reason=reason, metrics={}, samples={}, warnings=[])


def _value(result: Result, name: str) -> float:
    return result.metrics[name].value if name in result.metrics else 0.0


def _is_rate(metric: Metric) -> bool:
    return metric.unit.endswith("/s") or metric.unit == "ratio"


def _values_of(rank: int, result: Result) -> RankValues:
    values = {name: metric.value for name, metric in result.metrics.items()}
    return RankValues(rank, result.environment.get("gpu_uuid"), values)


def _merged_warnings(results: Mapping[int, Result], world_size: int) -> list[str]:
    ranks_of: dict[str, list[int]] = defaultdict(list)
    for rank, result in sorted(results.items()):
        for warning in result.warnings:
            ranks_of[warning].append(rank)
    return [
        warning if len(ranks) == world_size else f"{warning} ({ranks_label(ranks)})"
        for warning, ranks in ranks_of.items()
    ]


def _merged_kernels(results: Sequence[Result]) -> list[Kernel]:
    """Lists every rank's kernels, each from the rank on which it took longest.

    The hashes cover all ranks, so a change on any one of them shows as other code.
    """
    by_name: dict[str, list[Kernel]] = defaultdict(list)
    for result in results:
        for kernel in result.kernels:
            by_name[kernel.name].append(kernel)
    merged = [
        replace(
            max(kernels, key=lambda kernel: kernel.time),
            launches_hash=_joined_hash(kernel.launches_hash for kernel in kernels),
            arguments_hash=_joined_hash(kernel.arguments_hash for kernel in kernels),
        )
        for kernels in by_name.values()
    ]
    return sorted(merged, key=lambda kernel: -kernel.time)


def _joined_hash(hashes: Iterable[str | None]) -> str | None:
    listed = list(hashes)
    return json_digest(listed, _HASH_LENGTH) if any(listed) else None
