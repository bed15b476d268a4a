"""The client's methods that read and triage alerts, and set what raises them and who is told."""

from collections.abc import Iterator
from datetime import date

from warpwatch.client.transport import Record
from warpwatch.model.json_values import Json
from warpwatch.repository import codebase

from .base import ClientBase, checked_id, path_segment


class AlertMethods(ClientBase):
    def alerts(self, **filters: Json) -> Iterator[Record]:
        """Lists alerts, newest first. Filters: project, state (or a list), kind, job, assignee."""
        return self._http.items("alerts", "alerts", filters)

    def alert(self, alert_id: int, limit: int | None = None) -> Record:
        """Returns an alert with all its changes, or the first `limit` of them."""
        return self._http.get(f"alerts/{checked_id(alert_id)}", limit=limit)

    def explain_alert(self, alert_id: int) -> Record:
        """Returns what differs between the two results of an alert's worst cell."""
        return self._http.get(f"alerts/{checked_id(alert_id)}/explanation")

    def explain_results(self, before: int, after: int) -> Record:
        """Returns what differs between two results, which are given by their ids."""
        return self._http.get(f"results/{checked_id(after)}/explanation", before=before)

    def profile_report(self, result_id: int, side: str) -> bytes:
        """Returns an `.ncu-rep` file. Give an explanation's `after`, and one of its `reports`."""
        return self._http.request(
            "GET", f"results/{checked_id(result_id)}/reports/{path_segment(side)}"
        ).content

    def alerts_of(self, job_id: int) -> Record:
        """Returns the `alerts` that a job raised or confirmed, and its `ended_alerts`."""
        return self._http.get(f"jobs/{checked_id(job_id)}/alerts")

    def triage(
        self, alert_id: int, state: str, *, note: str | None = None, until: date | str | None = None
    ) -> Record:
        """Sets an alert's state: open, acknowledged, expected, fixed, or muted `until` a date."""
        until_text = until.isoformat() if isinstance(until, date) else until
        body = {"state": state, "note": note, "until": until_text}
        return self._http.request_json("POST", f"alerts/{checked_id(alert_id)}/triage", body=body)

    def assign(self, alert_id: int, assignee: str | None, *, note: str | None = None) -> Record:
        """Assigns an alert and notifies, or unassigns it if `assignee` is None. Returns it."""
        body = {"assignee": assignee, "note": note}
        return self._http.request_json("POST", f"alerts/{checked_id(alert_id)}/assign", body=body)

    def add_note(self, alert_id: int, note: str) -> Record:
        """Adds a note to an alert's `events`, without changing its state. Returns the alert."""
        return self._http.request_json(
            "POST", f"alerts/{checked_id(alert_id)}/notes", body={"note": note}
        )

    def notification_targets(self, *, project: str | None = None) -> list[Record]:
        """Returns the notification targets of projects, without their URLs."""
        return list(self._http.get("notification-targets", project=project)["targets"])

    def add_notification_target(
        self, url: str, *, project: str, label: str | None = None
    ) -> Record:
        """Sends a project's notifications to an Apprise URL from now on. Returns the target."""
        body = {"project": project, "url": url, "label": label}
        return self._http.request_json("POST", "notification-targets", body=body)

    def test_notification_target(self, target_id: int, *, project: str) -> Record:
        """Sends a test message to a target. Returns whether it was `sent`, and any `trouble`."""
        return self._http.post(
            f"notification-targets/{checked_id(target_id)}/test", project=project
        )

    def remove_notification_target(self, target_id: int, *, project: str) -> Record:
        """Removes a target, and drops the messages that wait for it. Returns the target."""
        path = f"notification-targets/{checked_id(target_id)}"
        return self._http.request_json("DELETE", path, query={"project": project})

    def thresholds(self, *, project: str | None = None) -> list[Record]:
        """Returns the thresholds that have been set, which are the smallest changes to report."""
        return list(self._http.get("thresholds", project=project)["thresholds"])

    def set_threshold(
        self,
        percent: float | None,
        *,
        project: str | None = None,
        benchmark: str | None = None,
        metric: str | None = None,
    ) -> list[Record]:
        """Sets a threshold, or removes it if `percent` is None. Returns the project's thresholds.

        The default project is that of the working directory.
        """
        body: Json = {
            "percent": percent,
            "project": project,
            "benchmark": benchmark,
            "metric": metric,
        }
        if not project:
            body["codebase"] = codebase.of_working_directory().as_json()
        return list(self._http.request_json("PUT", "thresholds", body=body)["thresholds"])

    def pin(self, job_id: int) -> Record:
        """Makes this job's values the reference from which drift is measured."""
        return self._http.post(f"jobs/{checked_id(job_id)}/pin")
