"""Summarises one job for the dashboard: one benchmark's values, a roofline, and CUDA graphs."""

from collections import Counter
from collections.abc import Callable, Sequence

from sqlalchemy import Engine

from warpwatch.model.api.graph_summary import GraphGain, Graphs, GraphSkip, TooManySizes
from warpwatch.model.api.job_values import BenchmarkValues, CellValues, Rates, Roofline
from warpwatch.model.errors import NotFound, describe_unknown
from warpwatch.model.result import RATES
from warpwatch_orchestrator.analysis.summaries import graphs
from warpwatch_orchestrator.app.alerts.baselines import read_baselines_of_job
from warpwatch_orchestrator.model.history import Value
from warpwatch_orchestrator.model.metric_rules import TIMES
from warpwatch_orchestrator.model.result_views import BriefResult
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record
from warpwatch_orchestrator.store.results import job_values
from warpwatch_orchestrator.store.results.rerun_values import read_job_values
from warpwatch_orchestrator.store.results.result_queries import metric_order
from warpwatch_orchestrator.store.series.baselines import read_values


def read_benchmark(
    database: Engine, job_id: int, benchmark: str | None, limit: int | None = None
) -> BenchmarkValues:
    """A benchmark's values and their changes from the baseline. The default is the job's first."""
    with database.connect() as connection:
        job = read_job_record(connection, job_id)
        if not (names := list(job.benchmarks)):
            return BenchmarkValues([], None, None, [], {}, [], more=False)
        if benchmark is None:
            benchmark = names[0]
        if benchmark not in names:
            raise NotFound(f"job {job_id}: {describe_unknown('benchmark', benchmark, names)}")
        one_extra = None if limit is None else limit + 1
        with_one_extra = job_values.read_brief_results(connection, job, benchmark, one_extra)
        results = with_one_extra[:limit]
        ids = [result.result for result in results]
        rerun = read_job_values(connection, ids)
        values = [
            value._replace(value=rerun[value.result][value.metric])
            if value.result in rerun
            else value
            for value in read_values(connection, ids, watched_only=False)
        ]
        values.sort(key=lambda value: metric_order(value.metric))
        compared = [value for value in values if value.metric in TIMES or value.better is not None]
        # Thresholds change a baseline's band but never its level, so none are needed.
        baselines = read_baselines_of_job(connection, job, compared, ())
    cells = {
        r.result: CellValues(
            **r.api_fields(job),
            status=r.status,
            reason=r.reason,
            xfail=r.finding("xfail"),
            timer=r.timer,
            values={},
            series={},
            changes={},
            was_rerun=r.result in rerun,
        )
        for r in results
    }
    key_of = _metric_keys(values)
    for value in values:
        cells[value.result].values[key_of(value)] = value.value
        cells[value.result].series[key_of(value)] = value.series
    for value, baseline in zip(compared, baselines, strict=True):
        if baseline and baseline.level:
            cells[value.result].changes[key_of(value)] = value.value / baseline.level - 1
    versus, axes = job.benchmarks[benchmark]["versus"], job.benchmarks[benchmark]["axes"]
    units = {key_of(value): value.unit for value in values}
    better = {key_of(value): value.better or "lower" for value in compared}
    more = len(results) < len(with_one_extra)
    return BenchmarkValues(names, benchmark, versus, axes, units, [*cells.values()], more, better)


def _metric_keys(values: Sequence[Value]) -> Callable[[Value], str]:
    """Names each value's metric. If imported cells differ in its unit, the name includes that."""
    unit_counts = Counter(metric for metric, _ in {(value.metric, value.unit) for value in values})
    return lambda v: f"{v.metric} ({v.unit})" if unit_counts[v.metric] > 1 else v.metric


def read_roofline(database: Engine, job_id: int, limit: int | None = None) -> Roofline:
    """The rates that the job's cells reached, each in the first of its modes that succeeded."""
    firsts: dict[object, BriefResult] = {}
    with database.connect() as connection:
        job = read_job_record(connection, job_id)
        for result in job_values.read_brief_results(connection, job):
            if result.status == "ok":
                firsts.setdefault(result.shape_in(None), result)
        wanted = [*RATES, *(f"{rate}_share" for rate in RATES)]
        metrics = job_values.read_metrics(connection, [r.result for r in firsts.values()], wanted)
    rated = [r for r in firsts.values() if all(map(metrics.get(r.result, {}).get, RATES))]
    cells = [
        Rates(
            **result.api_fields(job),
            flops=metrics[result.result]["throughput"],
            bandwidth=metrics[result.result]["bandwidth"],
            flops_ceiling=_ceiling(metrics[result.result], "throughput"),
            bandwidth_ceiling=_ceiling(metrics[result.result], "bandwidth"),
        )
        for result in rated[:limit]
    ]
    return Roofline(cells, len(cells) < len(rated))


def _ceiling(metrics: dict[str, float], rate: str) -> float | None:
    """The GPU's highest rate, derived from a cell's rate and its share of that ceiling."""
    share = metrics.get(f"{rate}_share")
    return metrics[rate] / share if share else None


def read_graphs(
    database: Engine, job_id: int, limit: int | None = None, *, worst_first: bool = False
) -> Graphs:
    """Where CUDA graphs helped the job's cells, and where they could not be used.

    `limit` applies to each list of cells. `worst_first` reverses the order of the speed-ups.
    """
    step = -1 if worst_first else 1
    with database.connect() as connection:
        job = read_job_record(connection, job_id)
        results = job_values.read_brief_results(connection, job)
        plain = graphs.plain_counterparts(results)
        ids = [result.result for pair in plain.items() for result in pair]
        pairs = graphs.timed_pairs(plain, job_values.read_metrics(connection, ids, ["wall_time"]))
        best = pairs[::step][:limit]
        launches = job_values.read_launches(connection, [pair.plain.result for pair in best])
        ids = [pair.graphed.result for pair in best]
        costs = job_values.read_metrics(connection, ids, ["break_even", "graph_memory"])
        sizes = [(result, recorded) for result in results if (recorded := result.finding("sizes"))]
        sizes.sort(key=lambda item: -item[1].distinct)
        ids = [result.result for result, _ in sizes[:limit]]
        warnings = job_values.read_warnings(connection, ids)
    gains = [
        GraphGain(
            **pair.graphed.api_fields(job),
            before=pair.before,
            after=pair.after,
            speed_up=pair.speed_up,
            launches=launches.get(pair.plain.result),
            break_even=costs.get(pair.graphed.result, {}).get("break_even"),
            graph_memory=costs.get(pair.graphed.result, {}).get("graph_memory"),
        )
        for pair in best
    ]
    failures = [result for result in results if graphs.is_graph_failure(result, plain.get(result))]
    failures.sort(key=lambda result: result.finding("xfail") is not None)
    skipped = [
        GraphSkip(**result.api_fields(job), reasons=compiled.skipped_cudagraphs)
        for result in results
        if (compiled := result.finding("compilation")) and compiled.skipped_cudagraphs
    ]
    longest = max(len(pairs), len(failures), len(sizes), len(skipped))
    directions = Counter(graphs.direction(pair.speed_up) for pair in pairs)
    return Graphs(
        pairs=len(pairs),
        helped=directions[1],
        hurt=directions[-1],
        benchmarks=graphs.speed_ups_by_benchmark(pairs)[::step],
        best=gains,
        failures=[graphs.failed_capture(job, result) for result in failures[:limit]],
        sizes=[
            TooManySizes(
                **result.api_fields(job), **vars(recorded), warnings=warnings[result.result]
            )
            for result, recorded in sizes[:limit]
        ],
        skipped=skipped[:limit],
        more=limit is not None and longest > limit,
        total_failures=len(failures),
        total_sizes=len(sizes),
        total_skipped=len(skipped),
    )
