"""Says how a job went: in a few words for a list, and in a sentence for the job's page."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from warpwatch.model.api.alert import KINDS, Alert
from warpwatch.model.api.job import StoredJob
from warpwatch.model.units import show_count

from .labels import listed

Tone = Literal["worse", "better", "doubt"]


@dataclass(frozen=True)
class Outcome:
    tone: Tone
    text: str


def brief_outcome(job: StoredJob) -> Outcome:
    """Describes a job whose status is `done`. It is green only if nothing in it needs a look."""
    if job.cells_failed:
        return Outcome("worse", "done, with failures")
    if job.verdict == "fail":
        return Outcome("worse", "done, found a problem")
    if job.verdict == "no verdict":
        return Outcome("doubt", "done, unclear")
    if job.cells and not job.cells_ok:
        return Outcome("doubt", "done, nothing measured")
    return Outcome("better", "done")


def verdict_sentence(job: StoredJob, alerts: Sequence[Alert]) -> Outcome:
    """Explains the verdict of a job whose status is `done`. `alerts` are those that it raised."""
    tone, failed = brief_outcome(job).tone, show_count(job.cells_failed, "cell")
    failures = f"{failed} of {job.cells:,} failed." if job.cells_failed else None
    if job.verdict == "fail":
        return Outcome(tone, " ".join(filter(None, [f"Fail: {_findings(job, alerts)}.", failures])))
    if not job.cells_ok:
        return Outcome(tone, failures or "No cell was measured.")
    return Outcome(tone, " ".join(filter(None, [failures, _without_findings(job)])))


def _findings(job: StoredJob, alerts: Sequence[Alert]) -> str:
    if job.against:
        return f"this job is worse than job {job.against}"
    counts = Counter(KINDS[alert.kind].noun for alert in alerts if KINDS[alert.kind].fails_gate)
    found = listed([show_count(count, noun) for noun, count in counts.items()])
    return f"this job found {found or 'a regression or a new failure'}"


def _without_findings(job: StoredJob) -> str:
    measured = f"Measured {show_count(job.cells_ok, 'cell')}."
    if job.verdict == "no verdict" and job.against:
        return f"No verdict: the comparison with job {job.against} is not conclusive."
    if job.verdict == "no verdict":
        return "No verdict: a slowdown is unconfirmed, or is caused by a machine."
    if job.verdict == "pass":
        other = f"job {job.against}" if job.against else "the baseline"
        opening = "Nothing" if job.cells_failed else "Pass: nothing"
        return f"{opening} is worse than {other}. {measured}"
    return measured if job.trial else f"{measured} There was no baseline to compare with."
