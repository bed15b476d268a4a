"""The client's methods that submit, follow and correct jobs, and manage their projects."""

import time
from collections.abc import Callable, Iterator

from warpwatch.client.submissions import SpecInput
from warpwatch.client.transport import Record
from warpwatch.model.json_values import Json

from .base import ClientBase, checked_id

# The seconds between two polls in `Client.wait`.
_FIRST_PAUSE, _MAX_PAUSE = 0.05, 1.0
_PAUSE_GROWTH = 1.2


class JobMethods(ClientBase):
    def submit(
        self, spec: SpecInput, /, *, idempotency_key: str | None = None, **keys: Json
    ) -> Record:
        """Queues a job, and uploads the local files that it needs. Returns the job.

        For example, `client.submit("bench.py", axes={"n": [64]}, priority="high")`. `spec` is a
        dict, a spec file, or targets. `keys` override the spec's keys, and `ref` overrides the ref
        of its git source.
        """
        return self._queue_job("jobs", self._submission_body(spec, keys), idempotency_key)

    def job(self, job_id: int) -> Record:
        """Returns a job: its status, verdict, cell counts and spec."""
        return self._http.get(f"jobs/{checked_id(job_id)}")

    def jobs(self, **filters: Json) -> Iterator[Record]:
        """Lists jobs, newest first.

        Filters: project, status, schedule, submitted_by, commit (a hash prefix or a tag), purpose.
        """
        return self._http.items("jobs", "jobs", filters)

    def wait(
        self,
        job_id: int,
        *,
        timeout: float | None = None,
        on_change: Callable[[Record], None] | None = None,
    ) -> Record:
        """Returns the job once it has ended. Raises `TimeoutError` after `timeout` seconds.

        `on_change` is called with the job at the start, and each time that the job changes.
        """
        began = time.monotonic()
        pause, previous = _FIRST_PAUSE, None
        while True:
            job = self.job(job_id)
            if on_change and job != previous:
                on_change(job)
            if job["status"] not in ("queued", "running"):
                return job
            if timeout is not None and time.monotonic() - began >= timeout:
                raise TimeoutError(f"job {job_id} is still {job['status']} after {timeout:g} s")
            time.sleep(pause)
            pause = min(pause * _PAUSE_GROWTH, _MAX_PAUSE)
            previous = job

    def cancel(self, job_id: int) -> Record:
        """Cancels a queued or running job, and returns it. Its results so far are kept."""
        return self._http.post(f"jobs/{checked_id(job_id)}/cancel")

    def rerun(
        self, job_id: int, *, priority: str | None = None, idempotency_key: str | None = None
    ) -> Record:
        """Queues a new job with the same spec, and the same files or commit."""
        return self._queue_job(f"jobs/{checked_id(job_id)}/rerun", None, idempotency_key, priority)

    def exclude_job(self, job_id: int, *, whole_import: bool = False) -> Record:
        """Takes a job, or all jobs of its import, out of every baseline, chart and comparison.

        Returns the `jobs`, and the `alerts` that this raised, withdrew or reopened.
        """
        return self._correct(
            "POST", f"jobs/{checked_id(job_id)}/exclude", whole_import=whole_import
        )

    def include_job(self, job_id: int, *, whole_import: bool = False) -> Record:
        """Undoes `exclude_job`."""
        return self._correct(
            "POST", f"jobs/{checked_id(job_id)}/include", whole_import=whole_import
        )

    def preview_job_deletion(self, job_id: int, *, whole_import: bool = False) -> Record:
        """Returns what `delete_job` would remove. Nothing is changed."""
        return self._correct(
            "GET", f"jobs/{checked_id(job_id)}/deletion", whole_import=whole_import
        )

    def delete_job(self, job_id: int, *, whole_import: bool = False) -> Record:
        """Deletes a job, or all jobs of its import, without asking. See `exclude_job`."""
        return self._correct("DELETE", f"jobs/{checked_id(job_id)}", whole_import=whole_import)

    def projects(self) -> list[Record]:
        """Returns the projects, each with its numbers of jobs and of open alerts."""
        return list(self._http.get("projects")["projects"])

    def rename_project(self, project: str, name: str) -> Record:
        """Renames a project. A spec that still has the old name starts a new project."""
        body = {"project": project, "name": name}
        return self._http.request_json("POST", "projects/rename", body=body, is_slow=True)

    def preview_project_deletion(self, project: str) -> Record:
        """Returns what `delete_project` would remove. Nothing is changed."""
        return self._correct("GET", "projects/deletion", project=project)

    def delete_project(self, project: str) -> Record:
        """Deletes a project with all its jobs, alerts and schedules, without asking."""
        return self._correct("DELETE", "projects", project=project)

    def _correct(self, method: str, path: str, **query: Json) -> Record:
        return self._http.request_json(method, path, query=query, is_slow=True)
