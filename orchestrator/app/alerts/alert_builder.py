"""Turns a job's findings into alerts: groups those with one cause, and describes each group."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

from sqlalchemy import Connection

from warpwatch.model.api.alert import (
    KINDS,
    AlertKind,
    CommitRange,
    Control,
    Difference,
    Explanation,
)
from warpwatch.model.api.result import StoredResult
from warpwatch.model.api.result_diff import ResultDiff
from warpwatch_orchestrator.analysis.explanation import alert_titles, causes, shared_traits
from warpwatch_orchestrator.analysis.explanation.reproduce_command import command_for, hint_for
from warpwatch_orchestrator.app.explanations.result_diffs import diff_of
from warpwatch_orchestrator.model.alerts import AlertDraft, Finding, ReportedChange
from warpwatch_orchestrator.model.job import JobRecord
from warpwatch_orchestrator.model.metric_rules import RULES, TIMES, rank_of, usual_rule
from warpwatch_orchestrator.store.alerts import alert_writer
from warpwatch_orchestrator.store.alerts.judged_cells import attempted_cells
from warpwatch_orchestrator.store.alerts.reported_changes import live_machine_alert
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record
from warpwatch_orchestrator.store.kernels.profiles import read_profiles
from warpwatch_orchestrator.store.results.result_queries import results_by_id
from warpwatch_orchestrator.store.series.baselines import read_values

_DOUBLED = math.log(2)


def raise_alerts(connection: Connection, job: JobRecord, findings: Sequence[Finding]) -> list[int]:
    """Stores the findings as alerts, and returns the new alerts' ids in the order of `KINDS`.

    A machine that already has a live alert gets no second one. Its findings join that alert.
    """
    if not findings:
        return []
    builder, raised = AlertBuilder(connection, job, findings), []
    for kind, group in sorted(builder.groups(), key=lambda item: list(KINDS).index(item[0])):
        draft = builder.describe(kind, group)
        worker = draft.subject if draft.tracked else None
        if worker and (alert_id := live_machine_alert(connection, job.project_id, worker)):
            alert_writer.append_changes(connection, alert_id, group, draft.benchmarks)
        else:
            raised.append(alert_writer.add_alert(connection, draft, group))
    return raised


def as_findings(connection: Connection, changes: Sequence[ReportedChange]) -> list[Finding]:
    """Converts stored changes back to findings, so that they can be grouped and described again."""
    stored = read_values(connection, {c.result for c in changes if c.result and c.series})
    values, findings = {value.key: value for value in stored}, []
    for change in changes:
        finding = Finding(change.kind, change.cell, change.result, change.before_result)
        finding = replace(finding, reruns=change.reruns)
        if value := values.get((change.result or 0, change.series or 0)):
            before, after = change.levels
            size = usual_rule(value.metric, value.better).change(after, before)
            finding = replace(finding, value=value, before=before, after=after, size=size)
        findings.append(replace(finding, reason=change.reason, confirmed=change.confirmed))
    return findings


class AlertBuilder:
    """Groups and describes the findings of one job. It reads their results once."""

    def __init__(self, connection: Connection, job: JobRecord, findings: Sequence[Finding]) -> None:
        self._connection, self._job, self._findings = connection, job, findings
        ids = {i for finding in findings for i in (finding.result, finding.before_result) if i}
        page = results_by_id(connection, ids)
        self._results, environments = {r.id: r for r in page.results}, page.environments
        self._job_of = cache(partial(read_job_record, connection))
        self._compare = cache(lambda a, b: causes.of_environment(environments[a], environments[b]))

    def groups(self) -> list[tuple[AlertKind, list[Finding]]]:
        """Returns each alert's kind and its findings, worst first.

        Findings of one kind and one cause make an alert. A change of environment makes only one
        alert, even if it slowed some cells, sped up others and broke more. A cell that got worse
        in one metric and better in another also makes only one.
        """
        groups: dict[tuple[AlertKind, tuple[str | None, ...]], list[Finding]] = defaultdict(list)
        worse = {finding.cell for finding in self._findings if finding.kind == "regression"}
        # Regressions come first and then failures, so that other findings can join their groups.
        ordered = sorted(
            self._findings, key=lambda f: (f.kind != "regression", f.kind != "failure")
        )
        for finding in ordered:
            kind, cause = finding.kind, self._cause(finding)
            if kind in ("improvement", "failure"):
                is_environment = cause not in ((), (causes.SOURCE,))
                if (is_environment or finding.cell in worse) and ("regression", cause) in groups:
                    kind = "regression"
                elif is_environment and ("failure", cause) in groups:
                    kind = "failure"
            groups[kind, cause].append(finding)
        return [(kind, worst_first(kind, group)) for (kind, _), group in groups.items()]

    def describe(self, kind: AlertKind, group: Sequence[Finding]) -> AlertDraft:
        """Returns the alert for a group of findings, which must be sorted worst first."""
        job, worker = self._job, group[0].worker if kind == "machine" else None
        of_kind = [finding for finding in group if finding.kind == kind]
        worst = of_kind[0]
        leading = [finding for finding in of_kind if finding.metric == worst.metric]
        changed = list({finding.cell: self._pair(finding)[1] for finding in leading}.values())
        all_cells = attempted_cells(self._connection, job.id, {cell.benchmark for cell in changed})
        if kind == "silence":  # Silent cells are not in the job.
            all_cells += changed
        cells, worst_cell = (shared_traits.describe(c, all_cells) for c in (changed, changed[:1]))
        explanation = self._explain(group, of_kind)
        return AlertDraft(
            project_id=job.project_id,
            job_id=job.id,
            kind=kind,
            confirmed=any(finding.confirmed for finding in of_kind),
            tracked=job.purpose == "tracked",
            subject=worker,
            benchmarks=list(dict.fromkeys(self._pair(finding)[1].benchmark for finding in group)),
            summary=alert_titles.summary(kind, leading, group, cells, worst_cell),
            cause=alert_titles.machine_cause(of_kind)
            if worker
            else causes.likely_cause(explanation),
            change=worst.after / worst.before - 1 if worst.before and worst.after else None,
            cells=len({finding.cell for finding in group}),
            explanation=explanation,
        )

    def _cause(self, finding: Finding) -> tuple[str | None, ...]:
        """Returns a key that is equal for findings that probably have the same cause."""
        if finding.kind == "machine":
            return (finding.worker,)
        # A series may have been pinned at any time, so what has changed since then means little.
        return () if finding.kind == "drift" else causes.signature(self._differences(finding))

    def _explain(self, group: Sequence[Finding], of_kind: Sequence[Finding]) -> Explanation:
        """Collects the evidence. `of_kind` are the findings in `group` with the alert's kind."""
        pairs = list({f.cell: self.compared(f) for f in group if f.result}.values())
        slowed = [(f.metric, self.compared(f)) for f in of_kind if f.metric in TIMES and f.size > 0]
        last_good, worst = self._pair(of_kind[0])
        worst_job = self._job_of(worst.job)
        return Explanation(
            self._commits(of_kind),
            causes.most_common(d for finding in of_kind for d in self._differences(finding)),
            causes.of_kernels(pairs),
            causes.most_common(d for pair in pairs for d in causes.of_code(*pair)),
            causes.where_time_was_added(slowed),
            command_for(worst, worst_job),
            _control_of(of_kind),
            doubt=next(filter(None, (finding.doubt for finding in of_kind)), None),
            diff=self._diff(of_kind[0]),
            reproduce_hint=hint_for(worst, worst_job, last_good.job),
        )

    def _diff(self, worst: Finding) -> ResultDiff | None:
        """Compares the kernels, if the finding is a change of time."""
        if not (worst.result and worst.metric in TIMES):
            return None
        profiles = read_profiles(self._connection, worst.before_result, worst.result)
        return diff_of(self._connection, *self.compared(worst), profiles)

    def _commits(self, findings: Sequence[Finding]) -> CommitRange | None:
        """Returns the range from the commit at which most of the cells were last as usual."""
        jobs = Counter(self._results[finding.before_result].job for finding in findings)
        good, bad = self._job_of(jobs.most_common(1)[0][0]), self._job
        sha, depth = good.sha, good.depth
        if findings[0].merge_base_results:
            sha, depth = bad.merge_base, bad.base_depth
        count = bad.depth - depth if depth and bad.depth and bad.depth > depth else None
        return CommitRange(sha, bad.sha, count) if sha or bad.sha else None

    def compared(self, finding: Finding) -> causes.Pair:
        """Returns the two results that the change was measured between."""
        return finding.merge_base_results or self._pair(finding)

    def _differences(self, finding: Finding) -> list[Difference]:
        before, after = self._pair(finding)
        differences = self._compare(before.environment, after.environment)
        has_crashed = after.status in causes.CRASH_STATUSES
        return causes.known_after_crash(differences) if has_crashed else differences

    def _pair(self, finding: Finding) -> tuple[StoredResult, StoredResult]:
        """Returns the last good result and the new one. A silent cell has its last result twice."""
        before = self._results[finding.before_result]
        return before, self._results[finding.result] if finding.result else before


def worst_first(kind: AlertKind, group: Sequence[Finding]) -> list[Finding]:
    """Sorts an alert's findings: those of its kind first, then by metric, then largest first."""
    lead = _leading_metric([finding for finding in group if finding.kind == kind])

    def rank(finding: Finding) -> tuple[object, ...]:
        by_kind = finding.kind == "improvement", finding.kind != kind
        return by_kind, finding.metric != lead, rank_of(finding.metric), -abs(finding.size)

    return sorted(group, key=rank)


def _leading_metric(findings: Sequence[Finding]) -> str | None:
    """Returns the metric that the summary starts with, or None if a whole cell has failed.

    It is the first by `rank_of` whose change is at least half of the largest change. Memory and
    compile times compete only if they have doubled, and counts never do.
    """
    largest: dict[str, float] = defaultdict(float)
    for finding in findings:
        if finding.value is None:
            return None
        metric, size = finding.value.metric, abs(finding.size)
        is_secondary = metric in RULES and metric not in TIMES
        is_notable = not is_secondary or (size > _DOUBLED and finding.value.unit != "count")
        largest[metric] = max(largest[metric], size if is_notable else 0)
    maximum = max(largest.values())
    return min((metric for metric, size in largest.items() if size >= maximum / 2), key=rank_of)


def _control_of(findings: Sequence[Finding]) -> Control | None:
    """Returns the first finding's control, with the number of cells whose controls agree."""
    controls = [(finding.cell, finding.control) for finding in findings if finding.control]
    if not controls:
        return None
    first = controls[0][1]
    return replace(
        first, cells=len({cell for cell, control in controls if control.blame == first.blame})
    )
