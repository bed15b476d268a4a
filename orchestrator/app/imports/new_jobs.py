"""Builds the job that is stored for one imported run."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from itertools import count, repeat

from warpwatch.model.cell import PROVIDER
from warpwatch.model.cell_key import CellIdentity
from warpwatch.model.json_values import Json, canonical_json
from warpwatch.model.result import FAILURES, Metric
from warpwatch.specs.provenance import USUAL_BRANCHES, off_branch
from warpwatch_orchestrator.formats.export_lines import JobFields
from warpwatch_orchestrator.formats.rows import ImportedRow, Run, merge_rows
from warpwatch_orchestrator.model.job_benchmark import JobBenchmark
from warpwatch_orchestrator.spec.schema import Spec
from warpwatch_orchestrator.store.imports.bulk_loader import NewJob, ResultDetails, as_new_result

from .spool import RunSource, SpooledRow


def why_untracked(run: Run) -> str | None:
    """The reason why the run stays out of baselines, or None if it is tracked."""
    if run.is_untracked:
        return "it was not tracked where it came from"
    if run.dirty:
        return "tracked files were modified"
    return off_branch(run.branch, USUAL_BRANCHES) if run.branch else None


def new_job(
    source: RunSource, rows: Sequence[SpooledRow], project: str, by: str | None, *, tracked: bool
) -> NewJob:
    """A finished job with one result for each cell. `tracked` overrides `why_untracked`."""
    run = source.run
    provenance = (run.commit.sha if run.commit else None, run.branch, run.dirty, source.format)
    cells, times, _, all_statuses, reasons, timers, facts, values, samples, warnings, all_axes = (
        zip(*_one_for_each_cell(rows), strict=True)
    )
    environments = {text: _environment(text, provenance) for text in set(facts)}
    details = [
        ResultDetails(its_warnings, its_samples) if its_warnings or its_samples else None
        for its_warnings, its_samples in zip(warnings, samples, strict=True)
    ]
    outcomes = all_statuses, reasons, timers, times, map(environments.get, facts), values, details
    results = list(map(as_new_result, zip(cells, count(), *outcomes, repeat(1), repeat(None))))
    first_cells: dict[tuple[str, tuple[str, ...]], CellIdentity] = {}
    for cell, axes in zip(cells, all_axes, strict=True):
        first_cells.setdefault((cell[0], axes), cell)
    benchmarks: dict[str, JobBenchmark] = {}
    for (name, axes), (_, params, *_) in first_cells.items():
        provider = json.loads(params).get(PROVIDER)
        entry = benchmarks.setdefault(name, JobBenchmark(source.file, "", [], provider, {}))
        entry.axes.extend([axis for axis in axes if axis not in entry.axes])
    devices = [cell[-1] for cell in cells]
    start, end = (datetime.fromisoformat(t).replace(tzinfo=UTC) for t in (min(times), max(times)))
    statuses = Counter(all_statuses)
    untracked_because = None if tracked else why_untracked(run)
    fields = JobFields(
        project=project,
        status="done",
        reason=None,
        purpose="ad hoc" if untracked_because else "tracked",
        untracked_because=untracked_because,
        branch=run.branch,
        dirty=run.dirty,
        created_at=start,
        started_at=start,
        finished_at=end,
        priority="normal",
        submitted_by=by,
        schedule=None,
        verdict=None,
        imported=source.format,
        spec=_spec(project, source.file),
        benchmarks=benchmarks,
        models=dict.fromkeys(devices, (0, len(results))),
        packages=None,
        cells=len(results),
        cells_done=len(results),
        cells_ok=statuses["ok"],
        cells_failed=sum(statuses[status] for status in FAILURES),
    )
    # Ad hoc jobs are stored as judged. `ImportJudge` reopens the latest of them.
    return NewJob(fields, run.commit, results, is_judged=bool(untracked_because))


def _one_for_each_cell(rows: Sequence[SpooledRow]) -> Sequence[SpooledRow]:
    if len({row.cell for row in rows}) == len(rows):
        return rows
    by_cell = defaultdict(list)
    for row in rows:
        by_cell[row.cell].append(row)
    return list(map(merge_repeats, by_cell.values()))


def merge_repeats(repeats: Sequence[SpooledRow]) -> SpooledRow:
    """Applies `merge_rows` to the spooled rows of one cell."""
    if len(repeats) == 1:
        return repeats[0]

    def as_row(row: SpooledRow) -> ImportedRow:
        metrics = {name: Metric(v, unit, None, better) for name, unit, better, v, *_ in row.values}
        extras: Json = {"samples": row.samples, "warnings": row.warnings}
        return ImportedRow("", {}, metrics, status=row.status, reason=row.reason, **extras)

    row = merge_rows(list(map(as_row, repeats)))
    # The fields of a `NewValue` after its value, which merging does not change.
    rest = {value[0]: value[4:] for repeat in repeats for value in repeat.values}
    values = [(name, m.unit, m.better, m.value, *rest[name]) for name, m in row.metrics.items()]
    merged = repeats[0]._replace(status=row.status, reason=row.reason, values=values)
    return merged._replace(samples=row.samples, warnings=row.warnings)


@lru_cache(maxsize=1024)
def _environment(facts: str, provenance: tuple[Json, ...]) -> str:
    names = ("git_commit", "git_branch", "git_dirty", "tool")
    return canonical_json(json.loads(facts) | dict(zip(names, provenance, strict=True)))


@lru_cache(maxsize=16)
def _spec(project: str, file: str) -> Json:
    return Spec(project=project, benchmarks=[file]).without_secrets()
