"""Prints a job on the terminal: its heading, tables, failures, warnings, alerts and verdict."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich.console import Console
from rich.text import Text

from warpwatch.model.api.result import StoredResult
from warpwatch.model.json_values import Json, distinct_values
from warpwatch.model.labels import cell_label, commit_label
from warpwatch.model.result import TIMERS, has_failed
from warpwatch.model.units import show_count
from warpwatch_orchestrator.analysis.explanation.causes import UNBUILT
from warpwatch_orchestrator.model.job import JobReport

from . import alerts
from .benchmark_table import benchmark_table
from .details import detail_lines
from .terminal import join_blocks, plain, print_lines
from .warning_groups import group_warnings

_NAMES_SHOWN = 3
_FAILURES_SHOWN = 40
_VERDICTS = {
    "pass": "no new regression",
    "fail": "worse",
    "no verdict": "no verdict, since some suspects could not be confirmed or cleared",
}


def print_job(console: Console, report: JobReport, *, details: bool = False) -> None:
    by_benchmark: dict[str, list[StoredResult]] = defaultdict(list)
    for result in report.results:
        by_benchmark[result.benchmark].append(result)
    blocks = [list(_heading(report))]
    for name, results in _tables(by_benchmark).items():
        rows = results if name in by_benchmark else list(map(_as_row_of_its_file, results))
        rows = list(map(_with_job_values, rows))
        blocks.append(list(benchmark_table(rows, report.versus.get(name), console.width)))
        if details:
            blocks.append([line for result in results for line in detail_lines(result)])
    blocks += [
        [plain(line, "dim") for line in _legend(report.results)],
        list(_problems(report.results)),
    ]
    blocks += [list(alerts.lines_under_job(alert)) for alert in report.alerts]
    blocks += [list(map(alerts.ended_line, report.ended_alerts)), list(_verdict(report))]
    print_lines(join_blocks(blocks, Text()), console)


def _tables(by_benchmark: dict[str, list[StoredResult]]) -> dict[str, list[StoredResult]]:
    """Returns each table's results. A file's tests or timed calls with no params share a table."""
    tables: dict[str, list[StoredResult]] = defaultdict(list)
    for name, results in by_benchmark.items():
        file, separator, _ = name.partition("::")
        is_shared = separator and results[0].mode and not any(result.params for result in results)
        tables[file + separator if is_shared else name] += results
    return tables


def _as_row_of_its_file(result: StoredResult) -> StoredResult:
    file, _, name = result.benchmark.partition("::")
    return replace(result, benchmark=file, params={"benchmark": name})


def _with_job_values(result: StoredResult) -> StoredResult:
    if not (values := result.job_values):
        return result
    metrics = {name: replace(metric, value=values[name]) for name, metric in result.metrics.items()}
    return replace(result, metrics=metrics)


def _heading(report: JobReport) -> Iterator[Text]:
    """The job's id and commit, and the software versions on each device."""
    job, parts = report.job, []
    if job.commit or job.branch:
        parts.append(" on ".join(filter(None, [commit_label(job.commit, job.tags), job.branch])))
    variants = {result.variant for result in report.results}
    if len(variants) == 1 and variants != {"default"}:
        parts.append(f"variant {variants.pop()}")
    title = "Job (not stored)" if job.id is None else f"Job {job.id}"
    yield Text.assemble((title, "bold"), plain("".join(f" · {p}" for p in [job.project, *parts])))
    environments_by_device: dict[str, dict[str, Json]] = defaultdict(dict)
    for result in report.results:
        environments_by_device[result.device][result.environment] = report.environments[
            result.environment
        ]
    for device, environments in environments_by_device.items():
        parts = [device]
        built = [e for e in environments.values() if UNBUILT not in e]
        for name in ("torch", "triton", "driver"):
            if versions := distinct_values(facts[name] for facts in built if facts.get(name)):
                parts.append(f"{name} {', '.join(versions)}")
        yield plain(" · ".join(parts))
    if job.excluded:
        yield plain(f"Excluded. To put it back: warpwatch jobs include {job.id}", "yellow")
    if (reason := job.untracked_because) and job.id is not None:
        yield plain(f"Ad hoc, and kept out of the tracked history: {reason}.", "yellow")


def _legend(results: Sequence[StoredResult]) -> Iterator[str]:
    """Explains the labels and marks that these results' tables use."""
    if any(result.timer == "nvbench" for result in results):
        yield "nvbench's gpu and wall: the mean GPU and CPU time of its cold runs."
    if any(result.job_values for result in results):
        yield "The value of a cell that was re-run takes its re-runs into account."
    results = _timed_by_warpwatch(results)
    metrics = {name for result in results for name in result.metrics}
    if "gpu_time" in metrics:
        yield "gpu: the device's busy time in one call. wall: the same call on the host's clock."
        yield "Values are medians. Above 1× is faster. `vs PROVIDER` has one ratio for each mode."
    elif metrics:
        yield "Timed on the CPU. wall: the median time of one call."
    if any(name.endswith("_share") for name in metrics):
        yield "%: of this GPU's measured GEMM rate or copy bandwidth."
    if "break_even" in metrics:
        yield "break-even: the number of calls after which graphs have saved their capture time."
    if any(result.compatibility == "ptx" for result in results):
        yield "* The code was compiled from PTX at load."
    if any(result.disturbed for result in results):
        yield "~ The GPU was disturbed."


def _timed_by_warpwatch(results: Sequence[StoredResult]) -> list[StoredResult]:
    return [result for result in results if result.timer in TIMERS]


def _problems(results: Sequence[StoredResult]) -> Iterator[Text]:
    """One line for each distinct reason and warning, however many cells share it."""
    not_run: dict[tuple[str, str], list[StoredResult]] = defaultdict(list)
    failures: dict[tuple[str, str], list[StoredResult]] = defaultdict(list)
    for result in results:
        if has_failed(result):
            failures[result.status, result.reason or ""].append(result)
        elif result.xfail:
            text = f"{result.xfail}. {result.status}: {result.reason}"
            not_run["known failure", text].append(result)
        elif result.status != "ok":
            not_run[result.status, result.reason or ""].append(result)
    for (kind, text), members in not_run.items():
        yield _problem_line(kind, "dim", members, text, name_one=False)
    for group in group_warnings(results):
        yield _problem_line(
            "warning", "yellow", group.cells, group.message, name_one=not group.is_exact
        )
    for (kind, text), members in list(failures.items())[:_FAILURES_SHOWN]:
        yield _problem_line(kind, "bold red", members, text, name_one=True)
    if (more := len(failures) - _FAILURES_SHOWN) > 0:
        yield plain(f"And {more:,} more reasons for failure: see --json.", "red")


def _problem_line(
    kind: str, style: str, cells: list[StoredResult], text: str, *, name_one: bool
) -> Text:
    """One message and its cells. With `name_one`, the first of several cells is named."""
    names = list(dict.fromkeys(cell.benchmark for cell in cells))
    if len(cells) == 1:
        subject = cell_label(cells[0])
    elif name_one:
        subject = f"{len(cells):,} cells, such as {cell_label(cells[0])}"
    elif len(names) <= _NAMES_SHOWN:
        subject = f"{len(cells):,} cells of {', '.join(names)}"
    else:
        subject = f"{len(cells):,} cells of {show_count(len(names), 'benchmark')}"
    message = plain(f": {' '.join(text.split())}")
    return Text.assemble(plain(kind, style), plain(f" ({subject})", "dim"), message)


def _verdict(report: JobReport) -> Iterator[Text]:
    job = report.job
    counts = Counter("known to fail" if r.xfail else r.status for r in report.results)
    parts = [f"{counts[name]:,} {name}" for name in sorted(counts, key=lambda name: name != "ok")]
    if missing := job.cells - len(report.results):
        parts.append(f"{missing:,} {'to go' if job.status in ('queued', 'running') else 'not run'}")
    state, why = job.status.capitalize(), job.reason or job.activity
    failed = any(map(has_failed, report.results))
    style = "bold red" if failed or job.status != "done" or job.verdict == "fail" else "bold green"
    totals = f" {show_count(job.cells, 'cell')}: {', '.join(parts)}." if job.cells else ""
    if why and job.status != "cancelled":
        yield Text.assemble(plain(f"{state}:", style), plain(f" {why}"))
        if totals:
            yield plain(totals.strip())
    else:
        yield Text.assemble(plain(f"{state} ({why})." if why else f"{state}.", style), totals)
    if job.verdict and job.status == "done":
        suspects = len({(r.device, cell_label(r)) for r in report.reruns})
        rerun_note = f" {show_count(suspects, 'suspect cell')} had re-runs." if suspects else ""
        yield plain(f"Against the baseline: {_VERDICTS[job.verdict]}.{rerun_note}")
    if unchecked := sum(
        r.status == "ok" and not r.checked for r in _timed_by_warpwatch(report.results)
    ):
        yield plain(f"{show_count(unchecked, 'result')} not checked against a reference.", "dim")
    if failed and job.id is not None and not job.imported:
        yield plain(f"Tracebacks and output: warpwatch results --job {job.id} --details", "dim")
