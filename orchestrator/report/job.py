"""A whole job on the terminal: heading, tables, what did not run, and the verdict."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from warpwatch.axes import show_params
from warpwatch.records import FAILURES
from warpwatch.units import show_count, show_quantity
from warpwatch_orchestrator.report.comparison import comparison
from warpwatch_orchestrator.report.terminal import plain
from warpwatch_orchestrator.store.reading import JobReport, StoredResult

_NAMES_SHOWN = 3
_FAILURES_SHOWN = 40


def print_job(console: Console, report: JobReport, *, details: bool = False) -> None:
    by_benchmark: dict[str, list[StoredResult]] = defaultdict(list)
    for result in report.results:
        by_benchmark[result.benchmark].append(result)
    blocks = [list(_heading(report))]
    for name, results in by_benchmark.items():
        blocks.append(list(comparison(results, report.versus[name], console.width)))
        if details:
            blocks.append([line for result in results for line in _details(result)])
    blocks += [list(_legend(report.results)), list(_folded(report.results)), list(_verdict(report))]
    console.print(
        Text("\n\n").join(Text("\n").join(block) for block in blocks if block), soft_wrap=True
    )


def label(result: StoredResult) -> str:
    usual = ("cold", "default")
    extras = (text for text in (result.cache, result.variant) if text not in usual)
    return " ".join(
        filter(None, [result.benchmark, show_params(result.params), result.mode, *extras])
    )


def _heading(report: JobReport) -> Iterator[Text]:
    job, parts = report.job, []
    if job.commit or job.branch:
        parts.append(" on ".join(filter(None, [job.commit and job.commit[:10], job.branch])))
    variants = {result.variant for result in report.results}
    if len(variants) == 1 and variants != {"default"}:
        parts.append(f"variant {variants.pop()}")
    title = "Job (not stored)" if job.id is None else f"Job {job.id}"
    yield Text.assemble(
        plain(title, "bold"), plain("".join(f" · {p}" for p in [job.project, *parts]))
    )
    devices = {result.device: report.environments[result.environment] for result in report.results}
    for device, facts in devices.items():
        versions = [
            f"{name} {facts[name]}" for name in ("torch", "triton", "driver") if facts.get(name)
        ]
        yield plain(" · ".join([device, *versions]))
    if job.untracked_because and job.id is not None:
        yield plain(
            f"Ad hoc, and kept out of the tracked history: {job.untracked_because}.", "yellow"
        )


def _legend(results: Sequence[StoredResult]) -> Iterator[Text]:
    if any("gpu_time" in result.metrics for result in results):
        yield plain(
            "gpu: the device's busy time in one call. wall: the same call on the host's clock.",
            "dim",
        )
        yield plain(
            "Medians. Above 1× is faster; against a provider there is one ratio for each mode.",
            "dim",
        )
    elif any(result.metrics for result in results):
        yield plain("Timed on the CPU. wall: the median time of one call.", "dim")
    if any(result.disturbed for result in results):
        yield plain("~ The card was disturbed.", "dim")


def _details(result: StoredResult) -> Iterator[Text]:
    if not (result.metrics or result.log):
        return
    yield plain(f"  {label(result)}", "bold")
    values = [
        f"{name} {show_quantity(metric.value, metric.unit)}"
        + (f" ±{metric.margin:.1%}" if metric.margin and metric.unit == "s" else "")
        for name, metric in result.metrics.items()
    ]
    yield plain(f"    {', '.join(values) or f'{result.status}: {result.reason}'}")
    for kernel in result.kernels:
        yield plain(
            f"    {show_quantity(kernel.time, 's'):>9}  {kernel.count}× {kernel.name[:140]}", "dim"
        )
    for chosen in result.triton_configs:
        yield plain(f"    {chosen.kernel}: {show_params(chosen.config)}", "dim")
    yield from (plain(f"    | {line}", "dim") for line in (result.log or "").splitlines())


def _folded(results: Sequence[StoredResult]) -> Iterator[Text]:
    """One line for each reason and each warning, however many cells share it."""
    groups: dict[tuple[str, str], list[StoredResult]] = defaultdict(list)
    for result in results:
        if result.status != "ok":
            groups[result.status, result.reason or ""].append(result)
        for warning in result.warnings:
            groups["warning", warning].append(result)
    failures = [(key, members) for key, members in groups.items() if key[0] in FAILURES]
    others = [(key, members) for key, members in groups.items() if key[0] not in FAILURES]
    for (kind, text), members in others + failures[:_FAILURES_SHOWN]:
        style = "bold red" if kind in FAILURES else "yellow" if kind == "warning" else "dim"
        names = list(dict.fromkeys(member.benchmark for member in members))
        where = (
            ", ".join(names) if len(names) <= _NAMES_SHOWN else show_count(len(names), "benchmark")
        )
        if len(members) == 1:
            who = label(members[0])
        elif kind in FAILURES:
            who = f"{len(members):,} cells, such as {label(members[0])}"
        else:
            who = f"{len(members):,} cells of {where}"
        yield Text.assemble(
            plain(kind, style), plain(f" ({who})", "dim"), plain(f": {' '.join(text.split())}")
        )
    if len(failures) > _FAILURES_SHOWN:
        yield plain(
            f"And {len(failures) - _FAILURES_SHOWN:,} more reasons for failure: see --json.", "red"
        )


def _verdict(report: JobReport) -> Iterator[Text]:
    job, counts = report.job, Counter(result.status for result in report.results)
    parts = [
        f"{count:,} {status}"
        for status, count in sorted(counts.items(), key=lambda item: item[0] != "ok")
    ]
    if missing := job.cells - len(report.results):
        parts.append(f"{missing:,} {'to go' if job.status == 'running' else 'not run'}")
    state = job.status.capitalize() + (f" ({job.reason})" if job.reason else "")
    failed = bool(FAILURES & counts.keys())
    style = "bold red" if failed or job.status != "done" else "bold green"
    yield Text.assemble(
        plain(f"{state}.", style), f" {show_count(job.cells, 'cell')}: {', '.join(parts)}."
    )
    if unchecked := sum(result.status == "ok" and not result.checked for result in report.results):
        yield plain(f"{show_count(unchecked, 'time')} not checked against a reference.", "dim")
    if failed and job.id is not None:
        yield plain(f"Tracebacks and output: warpwatch results --job {job.id} --details", "dim")
