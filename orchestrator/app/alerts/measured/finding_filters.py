"""Drops the findings of a measured job that have a known, harmless cause."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from sqlalchemy import Connection

from warpwatch_orchestrator.analysis.explanation import causes
from warpwatch_orchestrator.model.alerts import Finding
from warpwatch_orchestrator.model.history import Pin, Place, Value
from warpwatch_orchestrator.store.alerts.judged_cells import environment_of
from warpwatch_orchestrator.store.series import marks

# A slow machine affects many of its cells. In a large job, a few are slow in any burst of load.
_MIN_SLOW_CELLS = 3
_MIN_SLOW_SHARE = 0.1
# On a host with two speeds, some cell of a large job is often slow in two runs in a row.
_RUNS_FOR_A_SMALL_SHARE = 5

_THREADS = "OMP_NUM_THREADS"
_INDEPENDENT_OF_THE_HOST = ("gpu_time", "peak_memory", "graph_memory", "recompiles", "graph_breaks")
_CHANGED_BY_THE_UPGRADE = ("nice", "warpwatch", f"variable {_THREADS}", "flag num_threads")


def without_brief_load(
    connection: Connection,
    findings: Sequence[Finding],
    place: Place,
    cells_by_worker: Mapping[str | None, int],
) -> list[Finding]:
    """Drops the findings about a slow machine that a short burst of load could have caused.

    The fewer of a machine's cells are slow, the more runs in a row they must be slow for.
    """
    slow_cells = defaultdict(set)
    for finding in findings:
        if finding.faults:
            slow_cells[finding.worker].add(finding.cell)

    def has_lasted(value: Value, worker: str | None) -> bool:
        earlier = _runs_needed(len(slow_cells[worker]), cells_by_worker.get(worker, 0)) - 1
        return marks.last_marks(connection, value, place, earlier) == ["machine"] * earlier

    return [f for f in findings if not (f.faults and f.value) or has_lasted(f.value, f.worker)]


def _runs_needed(slow_cells: int, all_cells: int) -> int:
    if slow_cells < _MIN_SLOW_SHARE * all_cells:
        return _RUNS_FOR_A_SMALL_SHARE
    return 1 if slow_cells >= _MIN_SLOW_CELLS else 2


def without_ray_defaults(connection: Connection, findings: Sequence[Finding]) -> list[Finding]:
    """Drops the findings that come from an upgrade of warpwatch itself.

    Stored results whose environment has no `nice` were measured with Ray's defaults: nice 15 and,
    on a cluster, OMP_NUM_THREADS=1. Newer results are not. A series that moves for this reason
    takes its new level as its baseline, without an alert. For a drift, this stores a new pin.
    """
    kept = []
    for finding in findings:
        if not _is_due_to_ray_defaults(connection, finding):
            kept.append(finding)
        elif finding.kind == "drift":
            # Without a new pin, any later drift would be dropped in this way too.
            assert finding.value is not None and finding.after is not None
            marks.replace_pins(
                connection, [Pin(*finding.value.series_key, finding.after, finding.value.result)]
            )
    return kept


def _is_due_to_ray_defaults(connection: Connection, finding: Finding) -> bool:
    """True if the change is between a result with Ray's defaults and one without them.

    A higher priority can only make a cell faster. More threads can make it faster or slower, but a
    slowdown is still reported if anything else changed too.
    """
    if finding.kind == "machine" or not finding.value or finding.metric in _INDEPENDENT_OF_THE_HOST:
        return False
    if finding.control and finding.control.blame in ("code", "both", "together"):
        return False
    before, after = (
        environment_of(connection, i) for i in (finding.before_result, finding.value.result)
    )
    if "nice" in before or "nice" not in after:
        return False
    threads_before, threads_after = (e.get("variables", {}).get(_THREADS) for e in (before, after))
    changed = {difference.name for difference in causes.of_environment(before, after)}
    is_only_change = changed <= {*_CHANGED_BY_THE_UPGRADE, causes.GPU, causes.HOST}
    if threads_before == "1" and threads_after is None:
        return is_only_change or finding.size <= 0
    return is_only_change and finding.size <= 0 and threads_before == threads_after
