"""Alerts about a schedule that has not run as planned, or a project whose imports have stopped.

These alerts belong to no job. Each one's `subject` names one period of silence, so a period gets
one alert, even if a person closes it. Silent cells are found when a job is judged instead.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sqlalchemy import Connection

from warpwatch.model.api.alert import Explanation
from warpwatch_orchestrator.analysis.detection import cadence
from warpwatch_orchestrator.model.alerts import AlertDraft, Finding
from warpwatch_orchestrator.store.alerts import alert_writer, arrivals
from warpwatch_orchestrator.store.alerts.reported_changes import (
    has_jobless_alert,
    live_jobless_alerts,
)
from warpwatch_orchestrator.store.projects import shared_rows
from warpwatch_orchestrator.store.series import retirements

# Starts the subject of an alert about imports. A schedule's name cannot contain brackets.
_IMPORTS = "(imports) "
# How many of a project's latest imported jobs are read to find the times of its runs.
_RECENT_JOBS = 2000
# A running server fires a schedule within a second.
_OVERDUE = timedelta(minutes=10)
# A schedule skips runs while its last job is going. That raises an alert only if the job has not
# changed for this long.
_STUCK = timedelta(hours=1)


@dataclass(frozen=True)
class _Silence:
    project: str
    subject: str
    summary: str
    cause: str | None = None
    reproduce: str | None = None
    alert: int | None = None
    """A live alert to update instead of raising a new one."""


@dataclass
class SilenceUpdates:
    """The silences that no alert describes yet, and the note for each alert that should end."""

    new: list[_Silence] = field(default_factory=list)
    ended: dict[int, str] = field(default_factory=dict)


def find_updates(connection: Connection, now: datetime) -> SilenceUpdates:
    """Compares the schedules and imports with the live alerts. It only reads."""
    live, updates = live_jobless_alerts(connection), SilenceUpdates()
    of_schedules = {subject: i for subject, i in live.items() if not subject.startswith(_IMPORTS)}
    # The subject of an alert about imports is `(imports) PROJECT_ID TIME`.
    of_imports = {int(s.split()[1]): i for s, i in live.items() if s.startswith(_IMPORTS)}
    _check_schedules(connection, now, of_schedules, updates)
    _check_imports(connection, now, of_imports, updates)
    return updates


def update_alerts(connection: Connection, now: datetime) -> list[int]:
    """Stores what `find_updates` finds. Returns the alerts that it raised or ended."""
    updates, raised = find_updates(connection, now), []
    for alert_id, note in updates.ended.items():
        alert_writer.set_state(connection, alert_id, "fixed", note)
    for silence in updates.new:
        draft = AlertDraft(
            project_id=shared_rows.project_id(connection, silence.project),
            kind="silence",
            subject=silence.subject,
            summary=silence.summary,
            cause=silence.cause,
            explanation=Explanation(reproduce=silence.reproduce),
        )
        if silence.alert:
            alert_writer.update_alert(connection, silence.alert, **vars(draft))
        else:
            raised.append(alert_writer.add_alert(connection, draft))
    return [*raised, *updates.ended]


def live_alerts_about_imports(connection: Connection, project_id: int) -> list[int]:
    live = live_jobless_alerts(connection).items()
    return [i for subject, i in live if subject.startswith(f"{_IMPORTS}{project_id} ")]


def without_retired_cells(connection: Connection, findings: Sequence[Finding]) -> list[Finding]:
    """Drops the findings that a retired cell is silent."""
    retired = retirements.retired_cells(
        connection, {f.cell for f in findings if f.kind == "silence"}
    )
    return [f for f in findings if f.kind != "silence" or f.cell not in retired]


def _check_schedules(
    connection: Connection, now: datetime, live: dict[str, int], updates: SilenceUpdates
) -> None:
    """A schedule's silence lasts until one of its jobs finishes. `live` is by subject."""
    with_an_alert = {subject.partition(" ")[0] for subject in live}
    for schedule in arrivals.schedule_health(connection):
        name, problem = schedule.name, _problem_of(schedule, now)
        if problem or name in with_an_alert:
            subject = f"{name} after job {arrivals.last_finished_job(connection, name)}"
            live.pop(subject, None)
            if problem and not has_jobless_alert(connection, subject):
                summary = f"schedule {name} has not run as planned"
                command = f"warpwatch schedule fire {name} --wait"
                updates.new.append(_Silence(schedule.project, subject, summary, problem, command))
    updates.ended |= dict.fromkeys(live.values(), "the schedule has run again, or was removed")


def _problem_of(schedule: arrivals.ScheduleHealth, now: datetime) -> str | None:
    if schedule.next_at is None:
        return None  # It is paused.
    if now - schedule.next_at > _OVERDUE:
        return f"it was due at {schedule.next_at:%Y-%m-%d %H:%M} UTC, but no server has started it"
    if schedule.job_status == "failed":
        first_line = (schedule.job_reason or "").partition("\n")[0]
        return f"its job {schedule.job} failed: {first_line}"
    slot, changed_at = schedule.last_slot, schedule.job_changed_at
    if schedule.skipped_because and slot and (changed_at is None or slot - changed_at > _STUCK):
        return f"its latest run was skipped: {schedule.skipped_because}"
    return None


def _check_imports(
    connection: Connection, now: datetime, live: dict[int, int], updates: SilenceUpdates
) -> None:
    """A project's silence lasts until a recent run is imported. `live` is by project id."""
    for project_id, project, last_run_at in arrivals.last_imported_runs(connection):
        # A history that ended long ago is an archive, and raises no new alert.
        is_archive = project_id not in live and now - last_run_at > cadence.FORGOTTEN_AFTER
        if is_archive or now - last_run_at <= cadence.SHORTEST_STOP:
            continue
        subject = f"{_IMPORTS}{project_id} {last_run_at.isoformat()}"
        if has_jobless_alert(connection, subject):
            live.pop(project_id, None)
        elif _has_stopped(connection, project_id, now):
            # If a live alert names an earlier run, only old runs were imported since. Keep it.
            summary = f"imports have stopped: the latest run is from {last_run_at:%Y-%m-%d}"
            updates.new.append(
                _Silence(project, subject, summary, alert=live.pop(project_id, None))
            )
    updates.ended |= dict.fromkeys(live.values(), "imports have resumed")


def _has_stopped(connection: Connection, project: int, now: datetime) -> bool:
    """True if the imports have stopped, and their cells are neither retired nor measured now."""
    runs = arrivals.imported_runs(connection, project, _RECENT_JOBS)[-cadence.RECENT_ARRIVALS :]
    if not cadence.has_stopped([run.at for run in runs], now):
        return False
    is_retired = retirements.is_project_retired(connection, project)
    return not is_retired and not arrivals.is_measured_since(connection, runs[-1].job, runs[-1].at)
