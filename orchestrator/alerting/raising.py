"""From a job's findings to its alerts: which belong together, and why they happened."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from statistics import median
from typing import Any

from sqlalchemy import Connection, Row

from warpwatch_orchestrator.alerting.findings import Finding
from warpwatch_orchestrator.alerting.wording import blame_of_machine, summary
from warpwatch_orchestrator.detection import causes, reproducing, sharing
from warpwatch_orchestrator.detection.alert import (
    KINDS,
    CommitRange,
    Difference,
    Explanation,
    Kind,
)
from warpwatch_orchestrator.detection.sharing import Identity
from warpwatch_orchestrator.detection.watched import TIMES, rank_of
from warpwatch_orchestrator.store import alert_states, judged_cells
from warpwatch_orchestrator.store.cell_filter import IDENTITY
from warpwatch_orchestrator.store.job_reading import job_row
from warpwatch_orchestrator.store.reading import StoredResult, results_by_id

_Key = tuple[Kind, tuple[str | None, ...], bool]


def raise_alerts(connection: Connection, job: Row[Any], findings: Sequence[Finding]) -> list[int]:
    """Gives the new alerts' ids, with regressions first."""
    if not findings:
        return []
    raiser = _Raiser(connection, job, findings)
    groups = sorted(raiser.groups(findings).items(), key=lambda item: KINDS.index(item[0][0]))
    return list(filter(None, (raiser.store(key[0], group) for key, group in groups)))


class _Raiser:
    def __init__(self, connection: Connection, job: Row[Any], findings: Sequence[Finding]) -> None:
        self._connection, self._job = connection, job
        ids = {i for found in findings for i in (found.result, found.before_result) if i}
        page = results_by_id(connection, ids)
        self._results = {result.id: result for result in page.results}
        self._job_of = cache(lambda job_id: job_row(connection, job_id))
        self._between = cache(
            lambda one, other: causes.of_environment(
                page.environments[one], page.environments[other]
            )
        )

    def groups(self, findings: Sequence[Finding]) -> dict[_Key, list[Finding]]:
        """One change of environment is one alert, whatever it did. So is one cell's change."""
        groups: dict[_Key, list[Finding]] = defaultdict(list)
        worse = {found.home for found in findings if found.kind == "regression"}
        for found in sorted(findings, key=lambda f: (f.kind != "regression", f.kind != "failure")):
            kind, cause, is_muted = found.kind, self._cause(found), found.muted_until is not None
            if kind in ("improvement", "failure"):
                is_shared = cause not in ((), (causes.SOURCE,))
                if (is_shared or found.home in worse) and ("regression", cause, is_muted) in groups:
                    kind = "regression"
                elif is_shared and ("failure", cause, is_muted) in groups:
                    kind = "failure"
            groups[kind, cause, is_muted].append(found)
        return groups

    def store(self, kind: Kind, group: list[Finding]) -> int | None:
        """A machine that has a live alert gets no second one."""
        group = sorted(group, key=lambda found: _rank(kind, found))
        changes, job = list(map(_columns, group)), self._job
        benchmarks = list(dict.fromkeys(cell.benchmark for cell in self._cells(group)))
        subject = group[0].worker if kind == "machine" else None
        if subject and job.purpose == "tracked":
            for known in alert_states.about(self._connection, kind, subject):
                if known.project_id == job.project_id:
                    alert_states.extend(self._connection, known, benchmarks, changes)
                    return None
        told = [found for found in group if found.kind == kind]
        leading = [found for found in told if _metric(found) == _metric(told[0])]
        moved = self._cells(leading)
        everyone = judged_cells.identities(self._connection, job.id, {c.benchmark for c in moved})
        if kind == "silence":
            everyone += moved
        explanation = self._explain(kind, group, told)
        shares = [f.after / f.before - 1 for f in leading if f.before and f.after is not None]
        cause = blame_of_machine(told) if subject else causes.likeliest(explanation)
        columns = {
            "project_id": job.project_id,
            "job_id": job.id,
            "kind": kind,
            "confirmed": any(found.confirmed for found in told),
            "tracked": job.purpose == "tracked",
            "subject": subject,
            "benchmarks": benchmarks,
            "summary": summary(kind, leading, group, sharing.describe(moved, everyone)),
            "cause": cause,
            "change": median(shares) if shares else None,
            "cells": len({found.home for found in group}),
            "explanation": explanation,
            "muted_until": min(filter(None, (f.muted_until for f in group)), default=None),
        }
        return alert_states.add_alert(self._connection, columns, changes)

    def _cause(self, found: Finding) -> tuple[str | None, ...]:
        if found.kind == "machine":
            return (found.worker,)
        # A series may have been pinned at any time, so what has changed since tells little.
        return () if found.kind == "drift" else causes.signature(self._differences(found))

    def _explain(self, kind: Kind, group: list[Finding], told: list[Finding]) -> Explanation:
        pairs = list({f.home: self._pair(f) for f in group if f.result}.values())
        timed = [found for found in told if _metric(found) in TIMES]
        first = self._pair(told[0])[1]
        its_job = self._job_of(first.job)
        source = its_job.benchmarks[first.benchmark]["source"]
        pip = (its_job.packages or {}).get(first.variant)
        return Explanation(
            self._commits(told),
            causes.commonest(d for found in told for d in self._differences(found)),
            causes.of_kernels(pairs),
            causes.commonest(d for pair in pairs for d in causes.of_code(*pair)),
            causes.where((_metric(f) or "", self._pair(f)) for f in timed if f.size > 0),
            None
            if its_job.imported
            else reproducing.command(_identity(first), source, its_job.spec, its_job.sha, pip),
            next(filter(None, (found.control for found in told)), None),
        )

    def _commits(self, told: Sequence[Finding]) -> CommitRange | None:
        """From the commit at which most of them were last as usual."""
        jobs = Counter(self._results[found.before_result].job for found in told)
        good, bad = self._job_of(jobs.most_common(1)[0][0]), self._job
        if not (good.sha or bad.sha):
            return None
        is_counted = good.depth and bad.depth and bad.depth > good.depth
        return CommitRange(good.sha, bad.sha, bad.depth - good.depth if is_counted else None)

    def _differences(self, found: Finding) -> list[Difference]:
        before, after = self._pair(found)
        between = self._between(before.environment, after.environment)
        has_died = after.status in causes.DEATHS
        return causes.despite_a_death(between) if has_died else between

    def _pair(self, found: Finding) -> tuple[StoredResult, StoredResult]:
        """A silent cell has only its last result, twice."""
        return self._results[found.before_result], self._results[
            found.result or found.before_result
        ]

    def _cells(self, findings: Sequence[Finding]) -> list[Identity]:
        return list({found.home: _identity(self._pair(found)[1]) for found in findings}.values())


def _identity(result: StoredResult) -> Identity:
    return Identity(*(getattr(result, name) for name in IDENTITY))


def _metric(found: Finding) -> str | None:
    return found.value.metric if found.value else None


def _rank(kind: Kind, found: Finding) -> tuple[bool, bool, bool, tuple[int, str], float]:
    metric = _metric(found)
    order = rank_of(metric) if metric else (-1, "")
    return (
        found.kind == "improvement",
        found.kind != kind,
        not found.confirmed,
        order,
        -abs(found.size),
    )


def _columns(found: Finding) -> dict[str, Any]:
    return {
        "cell_id": found.home,
        "series_id": found.value.series if found.value else None,
        "result_id": found.result,
        "before_result_id": found.before_result,
        "before": found.before,
        "after": found.after,
        "reruns": list(found.reruns),
        "reason": found.reason,
        "confirmed": found.confirmed,
    }
