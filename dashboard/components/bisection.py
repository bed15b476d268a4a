"""Shows a bisection: the culprit or the remaining range, the evidence, and the candidates tried."""

import streamlit as st

from warpwatch.client.typed_client import TypedClient
from warpwatch.model.api.alert import KINDS, Alert, BisectedCell, Bisection, CommitRange, Probe
from warpwatch.model.labels import cell_label
from warpwatch.model.units import show_count, show_percent
from warpwatch_dashboard.markup import Content, Tone, dotted, heading, notice, quiet, show, tag
from warpwatch_dashboard.session import actions
from warpwatch_dashboard.session.live import live
from warpwatch_dashboard.session.visitor import api
from warpwatch_dashboard.viewmodels.labels import first_line, quantity

from . import badges
from .evidence import DIFFERENCE_COLUMNS, KERNEL_COLUMNS
from .result_diff import sentences
from .tables import Column, table

_OUTCOMES: dict[str, tuple[Tone, str]] = {
    "running": ("busy", "Searching: "),
    "range": ("doubt", "No single culprit: "),
    "no change": ("doubt", "No culprit: "),
    "stopped": ("doubt", "Stopped: "),
}
_BADGE_STATES = {"good": "ok", "bad": "worse", "skipped": "missing", None: "busy"}
"""For each status of a candidate, the state whose colour and sign it takes."""
_CELL_COLUMNS: list[Column[BisectedCell]] = [
    Column("Cell", cell_label, "long"),
    Column("Last good", lambda cell: quantity(cell.before, cell.unit), "number"),
    Column("First bad", lambda cell: quantity(cell.after, cell.unit), "number"),
    Column("Change", lambda cell: badges.change(cell.change), "number"),
    Column("95% interval", lambda cell: _interval(cell), "number"),
    Column("Rounds", lambda cell: cell.rounds, "number"),
    Column("Failure", lambda cell: first_line(cell.reason, 300), "long"),
]
_PROBE_COLUMNS: list[Column[Probe]] = [
    Column("#", lambda probe: probe.index, "number"),
    Column("Candidate", lambda probe: [_name(probe.name, probe.tags), " ", probe.subject], "long"),
    Column("Status", lambda p: badges.state(_BADGE_STATES[p.standing], p.standing or "undecided")),
    Column("Change from the good end", lambda probe: _change(probe), "number"),
    Column("Rounds", lambda probe: probe.rounds, "number"),
    Column("Note", lambda probe: first_line(probe.reason), "long"),
]


def alert_bisection(alert: Alert) -> None:
    """Shows an alert's bisection, and a button that starts one if there are commits to search."""
    bisection, commits = alert.explanation.bisection, alert.explanation.commits
    can_run = KINDS[alert.kind].can_be_bisected and alert.explanation.reproduce
    if not (bisection or (can_run and _has_commits_to_search(commits))):
        return

    def start(client: TypedClient) -> str:
        return f"Job {client.bisect_alert(alert.id).id} is bisecting this alert."

    remark = "A bisection measures the commits in between, to find the first bad one."
    heading("Which commit?", badges.job_link(bisection.job) if bisection else remark)
    if bisection:
        show_bisection(bisection)
    if not bisection or bisection.outcome not in ("running", "culprit"):
        actions.button("Bisect again" if bisection else "Bisect", "submit", start)


def _has_commits_to_search(commits: CommitRange | None) -> bool:
    """True if both ends of the range are known, and it may contain more than one commit."""
    if commits is None or commits.good is None or commits.bad is None:
        return False
    return commits.good != commits.bad and commits.count != 1


def show_bisection(bisection: Bisection) -> None:
    """Shows a bisection, and refreshes it while it runs."""

    def bisection_progress() -> None:
        current = api().bisection(bisection.job)
        if current.outcome != "running":
            st.rerun()
        _show(current)

    if bisection.outcome == "running":
        live(bisection_progress, seconds=2)
    else:
        _show(bisection)


def _show(bisection: Bisection) -> None:
    show(_answer(bisection), sentences(bisection.diff.sentences) if bisection.diff else None)
    table("bisected-cells", _CELL_COLUMNS, bisection.cells)
    table("bisected-kernels", KERNEL_COLUMNS, bisection.kernels)
    table("bisected-code", DIFFERENCE_COLUMNS, bisection.code)
    if bisection.suspects:
        tried, total = len(bisection.probes), bisection.probes[-1].index + 1
        show(quiet(f"The bisection has tried {tried} of {show_count(total, 'candidate')}."))
        table("candidates", _PROBE_COLUMNS, bisection.probes)


def _answer(bisection: Bisection) -> Content:
    if not bisection.culprit:
        tone, opening = _OUTCOMES[bisection.outcome]
        return notice(tone, tag("b", opening), bisection.summary)
    name = [_name(bisection.culprit, bisection.tags), " ", bisection.subject]
    merged = (
        ["a merge of ", _name(bisection.merged, bisection.merged_tags)]
        if bisection.merged
        else None
    )
    author = f"by {bisection.author}" if bisection.author else None
    links = (
        tag("a.external", label, href=url, target="_blank", rel="noopener noreferrer")
        for url, label in bisection.links.items()
    )
    details = dotted(name, author, merged, bisection.effect, *links)
    return notice("worse", tag("b", "The culprit: "), details)


def _name(candidate: str, tags: list[str]) -> Content:
    """Formats a commit's hash, or a package version such as `triton==3.4`."""
    return tag("code", candidate) if "==" in candidate else badges.commit_name(candidate, tags)


def _change(probe: Probe) -> Content:
    """Only a bad candidate's change is coloured."""
    if probe.change is not None and probe.standing != "bad":
        return show_percent(probe.change)
    return badges.change(probe.change)


def _interval(cell: BisectedCell) -> str | None:
    if cell.low is None or cell.high is None:
        return None
    return f"{show_percent(cell.low)} to {show_percent(cell.high)}"
