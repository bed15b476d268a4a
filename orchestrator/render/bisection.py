"""Prints a bisection on the terminal: the candidates that it measured, and the culprit."""

from warpwatch.model.api.alert import Bisection, Probe
from warpwatch.model.units import show_change, show_count
from warpwatch_orchestrator.analysis.explanation import phrases

from .lists import print_table
from .terminal import console, labelled, plain, print_lines

_STYLES = {"good": "green", "bad": "red", "skipped": "yellow"}


def print_bisection(bisection: Bisection) -> None:
    if bisection.suspects:
        print_table(["#", "candidate", "", "change", "rounds", ""], map(_row, bisection.probes))
        ran = sum(probe.standing != "skipped" for probe in bisection.probes)
        total = show_count(bisection.probes[-1].index + 1, "candidate")
        console().print(plain(f"Job {bisection.job} measured {ran} of {total}.\n", "dim"))
    culprit = phrases.show_culprit(bisection)
    title = plain(f"The culprit is {culprit}" if culprit else "No culprit", "bold")
    evidence = (labelled(*line) for line in phrases.evidence_of_bisection(bisection))
    links = (labelled("" if n else "links", url) for n, url in enumerate(bisection.links))
    print_lines([title, *links, labelled("found", bisection.summary), *evidence])


def _row(probe: Probe) -> list[object]:
    return [
        probe.index,
        phrases.short_name(probe.name, probe.tags),
        plain(probe.standing or "unsure", _STYLES.get(probe.standing or "", "")),
        "" if probe.change is None else show_change(probe.change),
        probe.rounds,
        probe.reason or probe.subject,
    ]
