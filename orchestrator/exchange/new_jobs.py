"""From a run's spooled rows to the job that is stored."""

import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache

from warpwatch.provenance import USUAL_BRANCHES, off_branch
from warpwatch.records import FAILURES, PROVIDER, Json, canonical
from warpwatch_orchestrator.exchange.rows import Run, pooled
from warpwatch_orchestrator.exchange.spool import Origin, Spooled
from warpwatch_orchestrator.spec.schema import Spec
from warpwatch_orchestrator.store.ledger.loading import Detail, NewJob, NewResult, Value


def why_untracked(run: Run) -> str | None:
    if run.dirty:
        return "tracked files were modified"
    return off_branch(run.branch, USUAL_BRANCHES) if run.branch else None


def new_job(
    origin: Origin, rows: Sequence[Spooled], project: str, by: str | None, *, tracked: bool
) -> NewJob:
    run, by_cell = origin.run, defaultdict(list)
    for row in rows:
        by_cell[row.cell].append(row)
    source = (run.commit.sha if run.commit else None, run.branch, run.dirty, origin.format)
    axes: dict[str, dict[str, None]] = defaultdict(dict)
    results = [_result(n, its, source, axes) for n, its in enumerate(by_cell.values())]
    times = [result.measured_at for result in results]
    began, ended = (datetime.fromisoformat(t).replace(tzinfo=UTC) for t in (min(times), max(times)))
    untracked = None if tracked else why_untracked(run)
    versus = {
        cell.benchmark: json.loads(cell.params).get(PROVIDER)
        for cell in {r.cell.benchmark: r.cell for r in reversed(results)}.values()
        if PROVIDER in axes[cell.benchmark]
    }
    known = {"source": origin.file, "source_hash": "", "variants": {}}
    benchmarks = {
        n: known | {"axes": list(its), "versus": versus.get(n)} for n, its in axes.items()
    }
    columns = {
        **dict.fromkeys(("created_at", "started_at"), began),
        **dict.fromkeys(("cells", "cells_done"), len(results)),
        "finished_at": ended,
        "cells_ok": sum(result.status == "ok" for result in results),
        "cells_failed": sum(result.status in FAILURES for result in results),
        "status": "done",
        "purpose": "ad hoc" if untracked else "tracked",
        "untracked_because": untracked,
        "branch": run.branch,
        "dirty": run.dirty,
        "spec": _spec(project, origin.file),
        "benchmarks": benchmarks,
        "models": dict.fromkeys((result.cell.device for result in results), (0, len(results))),
        "submitted_by": by,
        "imported": origin.format,
    }
    return NewJob(project, run.commit, columns, results)


def _result(
    position: int,
    rows: Sequence[Spooled],
    source: tuple[Json, ...],
    axes: dict[str, dict[str, None]],
) -> NewResult:
    """Adds its params' names to its benchmark's `axes`."""
    first, cell = rows[0], rows[0].identity
    status, reason, timer, facts, values, samples, warnings, names = first.parts()
    axes[cell.benchmark].update(dict.fromkeys(names))
    if len(rows) > 1:
        row = pooled([spooled.as_row() for spooled in rows])
        status, reason, samples, warnings = row.status, row.reason, row.samples, row.warnings
        values = [(name, m.unit, m.better, m.value) for name, m in row.metrics.items()]
    return NewResult(
        cell,
        position,
        status,
        reason,
        timer,
        first.at,
        _environment(facts, source),
        [
            Value(*v)._replace(method=timer or "") if v[0] == "gpu_time" else Value(*v)
            for v in values
        ],
        Detail(warnings, samples) if samples or warnings else None,
    )


@lru_cache(maxsize=1024)
def _environment(facts: str, source: tuple[Json, ...]) -> str:
    names = ("git_commit", "git_branch", "git_dirty", "tool")
    return canonical(json.loads(facts) | dict(zip(names, source, strict=True)))


@lru_cache(maxsize=16)
def _spec(project: str, file: str) -> Json:
    return Spec(project=project, benchmarks=[file]).without_secrets()
