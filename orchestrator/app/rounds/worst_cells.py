"""Finds the cells that will lead a job's largest alerts. They get a control and a profile."""

from typing import NamedTuple

from warpwatch_orchestrator.analysis.detection.rerun_tracker import Suspect
from warpwatch_orchestrator.analysis.explanation.causes import Pair
from warpwatch_orchestrator.app.alerts.alert_builder import AlertBuilder
from warpwatch_orchestrator.app.alerts.measured.alert_evaluator import AlertEvaluator
from warpwatch_orchestrator.app.alerts.measured.confirmation import Confirmation

from .round_plan import MeasuredJob

_MAX_ALERTS = 3


class WorstCell(NamedTuple):
    suspect: Suspect
    before_result: int
    """The id of the last good result. It may be older than the suspect's."""
    compared: Pair
    """The two results that the change was measured between."""


def worst_cells(job: MeasuredJob, confirmation: Confirmation) -> list[WorstCell]:
    """Returns the worst cell of each confirmed regression of `gpu_time`, by the evidence so far."""
    slower = {s.run.result: s for s in confirmation.reruns if s.metric == "gpu_time" and s.side > 0}
    if not slower:
        return []
    with job.queue.database.connect() as connection:
        findings = AlertEvaluator(connection, confirmation).evaluate().findings
        builder = AlertBuilder(connection, job.record, findings)
        firsts = [group[0] for kind, group in builder.groups() if kind == "regression"]
        confirmed = [f for f in firsts if f.confirmed and f.metric == "gpu_time"]
        return [
            WorstCell(slower[finding.result], finding.before_result, builder.compared(finding))
            for finding in sorted(confirmed, key=lambda finding: -finding.size)[:_MAX_ALERTS]
            if finding.result in slower
        ]
