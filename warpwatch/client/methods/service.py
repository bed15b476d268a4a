"""The client's methods that manage the server: its workers, schedules, tokens and database."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from warpwatch.client.submissions import SpecInput, read_schedules
from warpwatch.client.transport import Record, is_local_server
from warpwatch.model.json_values import Json

from .base import ClientBase, path_segment


class ServiceMethods(ClientBase):
    def workers(self, **filters: Json) -> Iterator[Record]:
        """Lists the workers and their status. Filters: node, device, status."""
        return self._http.items("workers", "workers", filters)

    def drain(self, name: str, *, reason: str | None = None) -> list[Record]:
        """Stops giving work to a worker, or to all the workers of a node, until `undrain`."""
        return list(
            self._http.post(f"workers/{path_segment(name)}/drain", reason=reason)["workers"]
        )

    def undrain(self, name: str) -> list[Record]:
        """Lets a worker, or all the workers of a node, take work again. Returns those workers.

        It applies to workers whose status is `draining`, `drained` or `set_aside`.
        """
        return list(self._http.post(f"workers/{path_segment(name)}/undrain")["workers"])

    def schedules(self) -> Iterator[Record]:
        """Lists the schedules."""
        return self._http.items("schedules", "schedules", {})

    def schedule(self, name: str) -> Record:
        """Returns a schedule, with its spec, the time of its next run, and its last job."""
        return self._http.get(f"schedules/{path_segment(name)}")

    def set_schedule(
        self, name: str, cron: str, spec: SpecInput, /, *, timezone: str = "UTC", **keys: Json
    ) -> Record:
        """Creates or replaces a schedule. For `spec` and `keys`, see `submit`."""
        body = {"cron": cron, "timezone": timezone, "spec": self._submission_body(spec, keys)}
        return self._http.request_json("PUT", f"schedules/{path_segment(name)}", body=body)

    def apply_schedules(self, file: str | Path, *, prune: bool = False) -> Record:
        """Sets all the schedules in a file. If one is invalid, none is set.

        `prune` removes the schedules that were applied before and are not in this file.
        """
        document = read_schedules(Path(file), shares_disk=is_local_server(self.url))
        return self._http.request_json("PUT", "schedules", body=document, query={"prune": prune})

    def pause_schedule(self, name: str) -> Record:
        """Stops a schedule from queuing jobs until `resume_schedule`. Returns the schedule."""
        return self._http.post(f"schedules/{path_segment(name)}/pause")

    def resume_schedule(self, name: str) -> Record:
        """Lets a paused schedule queue jobs again. Returns the schedule."""
        return self._http.post(f"schedules/{path_segment(name)}/resume")

    def fire_schedule(self, name: str) -> Record:
        """Queues the schedule's job now, and returns the job."""
        return self._http.post(f"schedules/{path_segment(name)}/fire")

    def remove_schedule(self, name: str) -> None:
        """Deletes a schedule. The jobs that it queued are kept."""
        self._http.request("DELETE", f"schedules/{path_segment(name)}")

    def whoami(self) -> Record:
        """Returns the `name`, `role` and `projects` of this client's token."""
        return self._http.get("whoami")

    def tokens(self) -> list[Record]:
        """Returns the name, role and projects of each token, without its secret."""
        return list(self._http.get("tokens")["tokens"])

    def create_token(self, name: str, role: str, projects: Sequence[str] | None = None) -> str:
        """Creates a token, and returns its secret. The server never shows the secret again.

        `role` is read, report, submit or admin. With `projects`, the token sees only those.
        """
        body = {"name": name, "role": role, "projects": projects}
        return str(self._http.request_json("POST", "tokens", body=body)["token"])

    def revoke_token(self, name: str) -> Record:
        """Makes the server refuse a token from now on. Returns its name and role."""
        return self._http.request_json("DELETE", f"tokens/{path_segment(name)}")

    def audit_log(self, **filters: Json) -> Iterator[Record]:
        """Lists who changed what, newest first. Filters: project, kind, by."""
        return self._http.items("audit-log", "entries", filters)

    def prune(self, older_than: str, *, dry_run: bool = False) -> Record:
        """Deletes the samples, logs and files that are older than an age, such as `90d`."""
        return self._http.request_json(
            "POST", "prune", query={"older_than": older_than, "dry_run": dry_run}, is_slow=True
        )
