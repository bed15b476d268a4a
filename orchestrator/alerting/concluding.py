"""Ending a job's judgement in one transaction: marks, alerts, the digest and the verdict."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from sqlalchemy import Connection, Engine

from warpwatch_orchestrator import logs
from warpwatch_orchestrator.alerting.findings import Finding
from warpwatch_orchestrator.alerting.inquiry import Inquiry
from warpwatch_orchestrator.alerting.raising import raise_alerts
from warpwatch_orchestrator.alerting.screening import Suspect, is_earlier
from warpwatch_orchestrator.detection import confirmation, drift
from warpwatch_orchestrator.detection.alert import Alert, Kind, Verdict
from warpwatch_orchestrator.detection.baseline import Baseline, Mark
from warpwatch_orchestrator.detection.confirmation import Charge, Outcome
from warpwatch_orchestrator.detection.screen import SETTLING
from warpwatch_orchestrator.notify.digest import post
from warpwatch_orchestrator.notify.targets import Target
from warpwatch_orchestrator.store import alert_states, marking
from warpwatch_orchestrator.store.alert_states import Standing
from warpwatch_orchestrator.store.alerts import alerts_by_id
from warpwatch_orchestrator.store.baselines import Value, place_of
from warpwatch_orchestrator.store.database import judging
from warpwatch_orchestrator.store.ledger import verdicts

# With no re-run to clear them, suspects are mostly noise. Only those this far out are told of.
_EXCESS_UNCONFIRMED = 2
# Flukes are slow, so a first value or two is often followed by an "improvement". It becomes the
# baseline, and is told of only if it is this large, and in the time of the device itself.
_YOUNG, _GAIN_WHEN_YOUNG = 3, 0.4
# Fewer cells than this, slow beside a slow calibration, may have met a passing load.
_CELLS_OF_A_SLOW_MACHINE = 3


def conclude(database: Engine, inquiry: Inquiry, targets: Sequence[Target]) -> None:
    job = inquiry.screening.job
    with judging(database) as connection:
        if not verdicts.is_unjudged(connection, job.id):
            return
        judge = _Judge(connection, inquiry)
        news = judge.rule()
        verdicts.give(connection, job.id, judge.verdict(news))
        if job.purpose == "tracked":
            heard = [alert for alert in news if alert.state != "muted"]
            post(connection, targets, job.project, job.id, heard)
    for alert in news:
        logs.info("alert", alert=alert.id, kind=alert.kind, state=alert.state, job=job.id)


def _is_settling(suspect: Suspect, charge: Charge, size: float) -> bool:
    rule = charge.baseline.rule
    if charge.side > 0 or len(charge.baseline.latest) >= _YOUNG or not rule.prior:
        return False
    own = "gpu_time" if suspect.run.is_on_gpu else "wall_time"
    return size < _GAIN_WHEN_YOUNG or not (suspect.value and suspect.value.metric == own)


class _Judge:
    def __init__(self, connection: Connection, inquiry: Inquiry) -> None:
        self._connection, self._inquiry, self._job = connection, inquiry, inquiry.screening.job
        self._is_tracked = self._job.purpose == "tracked"
        # Read anew: another job may have been judged while this one's suspects were re-run.
        self._standing = (
            alert_states.standing_changes(connection, self._job.project_id)
            if self._is_tracked
            else {}
        )
        live = {change.id for changes in self._standing.values() for change in changes}
        self._recovered = [change for change in inquiry.screening.recovered if change.id in live]
        self._confirmed: list[Standing] = []
        self._findings: list[Finding] = []
        self._marks: dict[tuple[int, int], Mark | None] = {}
        self._steps: list[tuple[Value, Baseline, float]] = []
        self._is_in_doubt = False

    def rule(self) -> list[Alert]:
        """Gives the alerts that it raised or changed."""
        connection, screening = self._connection, self._inquiry.screening
        for value in screening.calm:
            self._marks |= dict.fromkeys(self._pending(value), "stray")
        for suspect in screening.suspects:
            outcome = self._inquiry.outcome(suspect)
            if suspect.value and suspect.charge:
                self._of_series(suspect, suspect.value, suspect.charge, outcome)
            else:
                self._of_failure(suspect, outcome)
        self._of_the_rest()
        if self._is_tracked:
            marking.mark(connection, self._marks)
            self._move_pins()
        changed = alert_states.confirm(connection, self._confirmed, self._job.id)
        changed += alert_states.recover(connection, self._recovered, self._job.id)
        raised = raise_alerts(connection, self._job, self._worth_telling())
        return alerts_by_id(connection, [*raised, *changed])

    def verdict(self, news: Sequence[Alert]) -> Verdict | None:
        blamed = (a for a in news if a.kind in ("regression", "failure") and a.state == "open")
        if any(alert.confirmed for alert in blamed):
            return "fail"
        if self._is_in_doubt:
            return "no verdict"
        return "pass" if self._inquiry.screening.has_baseline else None

    def _of_series(self, suspect: Suspect, value: Value, charge: Charge, outcome: Outcome) -> None:
        baseline, reruns = charge.baseline, self._inquiry.reruns[suspect]
        standing = self._its(suspect.run.home, value.series)
        earlier = self._pending(value) if baseline.pending else []
        follows = bool(earlier) and all(charge.size(v) > 0 for v in baseline.pending)
        if not follows or outcome not in ("confirmed", "unconfirmed"):
            self._marks |= dict.fromkeys(earlier, "stray")
            self._recovered += [c for c in standing if not c.confirmed and self._is_earlier(c)]
            earlier, standing = [], [c for c in standing if c.confirmed]
        repeats = [r.value for r in reruns if r.value is not None and not r.is_elsewhere]
        seen = [*(baseline.pending if earlier else ()), value.value, *repeats]
        found = Finding(
            "regression" if charge.side > 0 else "improvement",
            suspect.run.home,
            value.result,
            suspect.before,
            value,
            baseline.level,
            median(seen),
            baseline.change(median(seen)),
            [rerun.value for rerun in reruns if rerun.value is not None],
            worker=suspect.run.worker,
            muted_until=max((c.muted_until for c in standing if c.muted_until), default=None),
        )
        this = (value.result, value.series)
        if outcome == "unconfirmed" and len(earlier) + 1 >= SETTLING:
            outcome = "confirmed" if abs(found.size) > charge.least() else "slight"
            self._marks |= dict.fromkeys(earlier)
        if outcome == "confirmed":
            self._marks |= marking.as_new_level([*earlier, this])
            self._steps.append((value, baseline, median(seen)))
            self._of_step(suspect, found, charge, standing)
        elif outcome == "unconfirmed":
            self._marks[this] = "pending"
            self._is_in_doubt |= charge.side > 0 and charge.excess > 1
            is_new = all(change.confirmed for change in standing)
            if is_new and charge.side > 0 and charge.excess > _EXCESS_UNCONFIRMED:
                self._findings.append(replace(found, confirmed=False))
        elif outcome == "fluke":
            self._marks[this] = "stray"
        elif outcome != "slight" and charge.side > 0:
            self._marks[this], self._is_in_doubt = "machine", True
            faults = confirmation.faults(charge, reruns) if outcome == "calibration" else {}
            self._blame_machine(replace(found, faults=faults), standing)

    def _of_step(
        self, suspect: Suspect, found: Finding, charge: Charge, standing: list[Standing]
    ) -> None:
        """A confirmed one. It may settle an alert, undo one, or be told of already."""
        baseline, after = charge.baseline, found.after
        assert after is not None
        if unsettled := [change for change in standing if not change.confirmed]:
            self._confirmed += unsettled
            return
        moves = [(c, c.before, c.after) for c in standing if c.kind != "machine"]
        origins = []
        for change, before, then in moves:
            assert before is not None and then is not None
            step, left = baseline.change(then, before), baseline.change(after, before)
            if step * charge.side > 0:
                is_told = abs(baseline.change(after, then)) < min(charge.least(), abs(step) / 2)
                if is_told and change.kind == "regression":
                    return
            elif self._is_earlier(change) and -charge.side * left < min(
                abs(step) / 2, charge.least()
            ):
                self._recovered.append(change)
                origins.append(before)
        if origins:  # Only what goes beyond the recovery is news.
            origin = (max if charge.side > 0 else min)(origins)
            found = replace(found, before=origin, size=baseline.change(after, origin))
        size = charge.side * found.size
        if size > baseline.least(charge.side) * (2 if origins else 0) and not _is_settling(
            suspect, charge, size
        ):
            self._findings.append(found)

    def _of_failure(self, suspect: Suspect, outcome: Outcome) -> None:
        run, standing = suspect.run, self._its(suspect.run.home, None)
        reason = f"{run.status}: {run.reason}"
        found = Finding(
            "failure", run.home, run.result, suspect.before, reason=reason, worker=run.worker
        )
        told = [change for change in standing if change.kind == "failure"]
        if outcome == "card":
            self._is_in_doubt = True
            self._blame_machine(found, standing)
        elif outcome == "fluke":
            self._recovered += [change for change in told if not change.confirmed]
        elif told:
            self._confirmed += [change for change in told if not change.confirmed]
        else:
            self._findings.append(replace(found, confirmed=outcome == "confirmed"))

    def _of_the_rest(self) -> None:
        screening = self._inquiry.screening
        for found in screening.drifts:
            value, pin = found.value, found.pin
            if not self._is_told("drift", found.run.home, value.series):
                size = found.baseline.change(found.level, pin.value)
                self._findings.append(
                    Finding(
                        "drift",
                        found.run.home,
                        value.result,
                        pin.result_id,
                        value,
                        pin.value,
                        found.level,
                        size,
                    )
                )
        self._findings += [
            Finding("silence", home, None, result_id)
            for home, result_id in screening.silent.items()
            if not self._is_told("silence", home, None)
        ]

    def _blame_machine(self, found: Finding, standing: Sequence[Standing]) -> None:
        if not any(c.kind == "machine" and c.subject == found.worker for c in standing):
            self._findings.append(replace(found, kind="machine"))

    def _worth_telling(self) -> list[Finding]:
        slowed: dict[str | None, set[int]] = {}
        for found in self._findings:
            if found.faults:
                slowed.setdefault(found.worker, set()).add(found.home)
        return [
            found
            for found in self._findings
            if not found.faults or len(slowed[found.worker]) >= _CELLS_OF_A_SLOW_MACHINE
        ]

    def _move_pins(self) -> None:
        pins = marking.read_pins(self._connection, {value.series for value, _, _ in self._steps})
        moved = [
            replace(
                pin, value=drift.pin_after_step(baseline, after, pin.value), result_id=value.result
            )
            for value, baseline, after in self._steps
            if (pin := pins.get((value.series, value.method)))
        ]
        marking.move_pins(self._connection, moved)

    def _pending(self, value: Value) -> list[tuple[int, int]]:
        if not self._is_tracked:
            return []
        return marking.pending(self._connection, value.series, value.method, place_of(self._job))

    def _its(self, home: int, series: int | None) -> list[Standing]:
        return [change for change in self._standing.get(home, ()) if change.series == series]

    def _is_told(self, kind: Kind, home: int, series: int | None) -> bool:
        return any(change.kind == kind for change in self._its(home, series))

    def _is_earlier(self, change: Standing) -> bool:
        return is_earlier(change, self._job)
