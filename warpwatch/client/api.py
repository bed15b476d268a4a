"""`ww.Client`: one method for each route of the server's API.

`transport` sends the requests. `submissions` and `trial_requests` build the bodies of those that
include local files.
"""

import os
import re
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from warpwatch.model.axis_values import to_json
from warpwatch.model.errors import BadInput
from warpwatch.model.json_values import Json
from warpwatch.repository import codebase

from .result_files import Paths, as_dataframe, as_one_file, codebase_of_import, tags_of_import
from .submissions import Draft, SpecInput, draft_of, read_schedules
from .transport import Record, Transport, is_local_server, param_filters, without_none
from .trial_requests import TrialRequestBuilder

if TYPE_CHECKING:
    import pandas

# The seconds between two polls in `Client.wait`.
_FIRST_PAUSE, _MAX_PAUSE = 0.05, 1.0
_PAUSE_GROWTH = 1.2


class Client:
    """A client for a warpwatch server. Methods return the API's JSON as dicts.

    Methods that list things return iterators, which fetch pages on demand. Their `limit` sets the
    size of a page, not the number of items. Use `itertools.islice` to get only the first items.

    `url` and `token` default to `WARPWATCH_URL` and `WARPWATCH_TOKEN`, and then to the server that
    uses this machine's state folder. While a server restarts, a request that is safe to repeat is
    retried for `patience` seconds. If the server refuses a request, `ww.ClientError` is raised.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = 60,
        patience: float = 120,
    ) -> None:
        self._http = Transport(url, token, timeout, patience)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def url(self) -> str:
        """The server's URL."""
        return self._http.url

    def close(self) -> None:
        """Closes the connections to the server. The end of a `with` block does this too."""
        self._http.close()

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
        return self._http.get(f"jobs/{_id(job_id)}")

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
        return self._http.post(f"jobs/{_id(job_id)}/cancel")

    def rerun(
        self, job_id: int, *, priority: str | None = None, idempotency_key: str | None = None
    ) -> Record:
        """Queues a new job with the same spec, and the same files or commit."""
        return self._queue_job(f"jobs/{_id(job_id)}/rerun", None, idempotency_key, priority)

    def exclude_job(self, job_id: int, *, whole_import: bool = False) -> Record:
        """Takes a job, or all jobs of its import, out of every baseline, chart and comparison.

        Returns the `jobs`, and the `alerts` that this raised, withdrew or reopened.
        """
        return self._correct("POST", f"jobs/{_id(job_id)}/exclude", whole_import=whole_import)

    def include_job(self, job_id: int, *, whole_import: bool = False) -> Record:
        """Undoes `exclude_job`."""
        return self._correct("POST", f"jobs/{_id(job_id)}/include", whole_import=whole_import)

    def preview_job_deletion(self, job_id: int, *, whole_import: bool = False) -> Record:
        """Returns what `delete_job` would remove. Nothing is changed."""
        return self._correct("GET", f"jobs/{_id(job_id)}/deletion", whole_import=whole_import)

    def delete_job(self, job_id: int, *, whole_import: bool = False) -> Record:
        """Deletes a job, or all jobs of its import, without asking. See `exclude_job`."""
        return self._correct("DELETE", f"jobs/{_id(job_id)}", whole_import=whole_import)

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

    def results(self, job_id: int | None = None, **filters: Json) -> Iterator[Record]:
        """Lists one job's results in order, or the results of all jobs, newest first.

        `details=True` adds samples and logs.
        Filters: project, benchmark, params (a dict), mode, cache, variant, device, status.
        """
        path = "results" if job_id is None else f"jobs/{_id(job_id)}/results"
        return self._http.items(path, "results", filters)

    def reruns(self, job_id: int, **filters: Json) -> Iterator[Record]:
        """Lists the re-runs that confirmed or cleared a job's suspects. Filters: see `results`."""
        return self._http.items(f"jobs/{_id(job_id)}/reruns", "results", filters)

    def result(self, result_id: int) -> Record:
        """Returns a result, with its samples and log."""
        return self._http.get(f"results/{_id(result_id)}")

    def log(self, result_id: int) -> str:
        """Returns what the cell printed while this result was measured."""
        return self._http.request("GET", f"results/{_id(result_id)}/log").text

    def samples(self, result_id: int) -> dict[str, list[float]]:
        """Returns a result's individual timings in seconds, by metric."""
        return dict(self._http.get(f"results/{_id(result_id)}/samples")["samples"])

    def series(self, **filters: Json) -> Iterator[Record]:
        """Lists series, each with its current baseline.

        Filters: project, benchmark, params (a dict), mode, cache, variant, device, metric.
        `status` is active (the default), retired, all (both), or joined (the old sides of joins).
        """
        return self._http.items("series", "series", filters)

    def retire_series(self, *series_ids: int, **options: Json) -> Record:
        """Takes series out of the lists, and closes their alerts. Returns what was retired.

        Instead of ids, give an `alert`, or a `project` and the filters of `series`.
        Options: all_metrics (adds the other series of the same cells), dry_run.
        """
        return self._change_series("retire", series_ids, options)

    def restore_series(self, *series_ids: int, **options: Json) -> Record:
        """Undoes `retire_series`, and takes the same arguments."""
        return self._change_series("restore", series_ids, options)

    def join_series(
        self, old: int | None = None, new: int | None = None, **options: Json
    ) -> Record:
        """Makes the series `new` continue the history of `old`. Returns the `joins` and `alerts`.

        Instead of ids, give a `project`, a `benchmark` and what has changed: `renamed_from` (a
        name), or `new_param`, `old_param` or `renamed_param` (lists such as `["dtype=fp32"]`).
        Option: dry_run.
        """
        body = {"old": old and _id(old), "new": new and _id(new), **options}
        return self._http.request_json("POST", "series/join", body=without_none(body), is_slow=True)

    def unjoin_series(self, *series_ids: int, **options: Json) -> Record:
        """Undoes `join_series`. Give ids, or a `project` and filters. Option: dry_run."""
        return self._change_series("unjoin", series_ids, options)

    def points(self, series_id: int, *, purpose: str | None = None) -> Iterator[Record]:
        """Lists a series' values, latest first: by commit, and then by time of measurement."""
        return self._http.items(f"series/{_id(series_id)}/points", "points", {"purpose": purpose})

    def steps(self, series_id: int) -> Record:
        """Returns the `series`, and the `steps` (change points) in its whole history."""
        return self._http.get(f"series/{_id(series_id)}/steps")

    def history(self, series_id: int, limit: int | None = None) -> Record:
        """Returns a series' latest values, oldest first.

        It includes their noise bands, the steps, the failures and the changes of environment.
        """
        return self._http.get(f"series/{_id(series_id)}/history", limit=limit)

    def sparklines(self, series_ids: Iterable[int], limit: int = 30) -> Record:
        """Returns the latest tracked values of up to 100 series, oldest first."""
        return self._http.get("sparklines", series=list(map(_id, series_ids)), limit=limit)

    def facets(
        self, project: str | None = None, benchmark: str | None = None, **filters: Json
    ) -> Record:
        """Returns the values that the cell filters can take. Filters: job, variant, device.

        `status` is as for `series`.
        """
        return self._http.get("facets", project=project, benchmark=benchmark, **filters)

    def values(self, job_id: int, benchmark: str | None = None, limit: int | None = None) -> Record:
        """Returns the values and changes of one benchmark's cells (by default, the job's first)."""
        return self._http.get(f"jobs/{_id(job_id)}/values", benchmark=benchmark, limit=limit)

    def roofline(self, job_id: int, limit: int | None = None) -> Record:
        """Returns the FLOP/s and bandwidth of a job's cells, and the peak rates of their GPUs."""
        return self._http.get(f"jobs/{_id(job_id)}/roofline", limit=limit)

    def graphs(self, job_id: int, limit: int | None = None, order: str = "best") -> Record:
        """Returns where CUDA graphs helped in a job, and where they could not be used.

        `limit` applies to each list of cells. `order="worst"` puts the lowest speed-ups first.
        """
        return self._http.get(f"jobs/{_id(job_id)}/graphs", limit=limit, order=order)

    def builds(self) -> Record:
        """Returns the `builds` of torch and the GPU `devices` that jobs have used recently."""
        return self._http.get("builds")

    def alerts(self, **filters: Json) -> Iterator[Record]:
        """Lists alerts, newest first. Filters: project, state (or a list), kind, job, assignee."""
        return self._http.items("alerts", "alerts", filters)

    def alert(self, alert_id: int, limit: int | None = None) -> Record:
        """Returns an alert with all its changes, or the first `limit` of them."""
        return self._http.get(f"alerts/{_id(alert_id)}", limit=limit)

    def explain_alert(self, alert_id: int) -> Record:
        """Returns what differs between the two results of an alert's worst cell."""
        return self._http.get(f"alerts/{_id(alert_id)}/explanation")

    def explain_results(self, before: int, after: int) -> Record:
        """Returns what differs between two results, which are given by their ids."""
        return self._http.get(f"results/{_id(after)}/explanation", before=before)

    def profile_report(self, result_id: int, side: str) -> bytes:
        """Returns an `.ncu-rep` file. Give an explanation's `after`, and one of its `reports`."""
        return self._http.request(
            "GET", f"results/{_id(result_id)}/reports/{_segment(side)}"
        ).content

    def alerts_of(self, job_id: int) -> Record:
        """Returns the `alerts` that a job raised or confirmed, and its `ended_alerts`."""
        return self._http.get(f"jobs/{_id(job_id)}/alerts")

    def triage(
        self, alert_id: int, state: str, *, note: str | None = None, until: date | str | None = None
    ) -> Record:
        """Sets an alert's state: open, acknowledged, expected, fixed, or muted `until` a date."""
        until_text = until.isoformat() if isinstance(until, date) else until
        body = {"state": state, "note": note, "until": until_text}
        return self._http.request_json("POST", f"alerts/{_id(alert_id)}/triage", body=body)

    def assign(self, alert_id: int, assignee: str | None, *, note: str | None = None) -> Record:
        """Assigns an alert and notifies, or unassigns it if `assignee` is None. Returns it."""
        body = {"assignee": assignee, "note": note}
        return self._http.request_json("POST", f"alerts/{_id(alert_id)}/assign", body=body)

    def add_note(self, alert_id: int, note: str) -> Record:
        """Adds a note to an alert's `events`, without changing its state. Returns the alert."""
        return self._http.request_json("POST", f"alerts/{_id(alert_id)}/notes", body={"note": note})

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
        return self._http.post(f"notification-targets/{_id(target_id)}/test", project=project)

    def remove_notification_target(self, target_id: int, *, project: str) -> Record:
        """Removes a target, and drops the messages that wait for it. Returns the target."""
        path = f"notification-targets/{_id(target_id)}"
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
        return self._http.post(f"jobs/{_id(job_id)}/pin")

    def environments(self, **filters: Json) -> Iterator[Record]:
        """Lists the environments of results. Filters: job, gpu, host, driver, torch."""
        return self._http.items("environments", "environments", filters)

    def environment(self, environment_id: str) -> Record:
        """Returns the `facts` of one environment: its GPU, driver, library versions and host."""
        return self._http.get(f"environments/{_segment(environment_id)}")

    def compare(self, a: int | str, b: int | str | None = None, **options: Json) -> Record:
        """Compares stored jobs, commits, tags, branches, variants or device models.

        Without `b`, compares job `a` with the baseline.
        Options: project, job (the one that ran both variants or models), across_devices, threshold
        (in percent), benchmark, explain (True adds an `explanation` to the worst rows).
        Options that select rows: outcome (one, or a list), order (verdict or size), limit.
        """
        are_job_ids = all(str(side).isdigit() for side in (a, b) if side is not None)
        # Unlike a job's id, a name has a meaning only within a project.
        if not are_job_ids and not options.get("project"):
            options["codebase"] = codebase.of_working_directory().for_a_url()
        return self._http.get("comparisons", a=a, b=b, **options)

    def submit_comparison(
        self,
        a: str,
        b: str,
        spec: SpecInput,
        /,
        *,
        threshold: float | None = None,
        seconds: float | None = None,
        build: str | None = None,
        changed_only: bool = False,
        priority: str | None = None,
        idempotency_key: str | None = None,
        **keys: Json,
    ) -> Record:
        """Queues an A/B comparison of two refs or two variants. `"."` means the local files.

        Returns B's job. Pass its id to `wait` and then to `compare`. For `spec` and `keys`, see
        `submit`.
        """
        builder = self._trial_builder(spec, keys, build)
        options = {"threshold": threshold, "seconds": seconds, "changed_only": changed_only or None}
        body = builder.comparison(a, b, priority=priority, **options)
        return self._queue_job("comparisons", body, idempotency_key)

    def bisect(
        self,
        spec: SpecInput,
        /,
        *,
        good: str | None = None,
        bad: str | None = None,
        package: str | None = None,
        versions: Sequence[str] = (),
        metric: str | None = None,
        build: str | None = None,
        priority: str | None = None,
        idempotency_key: str | None = None,
        **keys: Json,
    ) -> Record:
        """Queues a bisection, and returns its job. Pass its id to `wait` and then to `bisection`.

        Give the commits `good` and `bad`, or a `package` and its `versions`.
        """
        body = self._trial_builder(spec, keys, build).bisection(
            good, bad, package, versions, metric, priority
        )
        return self._queue_job("bisections", body, idempotency_key)

    def bisect_alert(self, alert_id: int, *, priority: str | None = None) -> Record:
        """Queues a bisection of an alert, and returns its job. The alert will show the outcome."""
        return self._queue_job(f"alerts/{_id(alert_id)}/bisect", None, priority=priority)

    def bisection(self, job_id: int) -> Record:
        """Returns a bisection's `culprit` and the evidence, or its progress so far."""
        return self._http.get(f"bisections/{_id(job_id)}")

    def advance_backfill(self, request: Mapping[str, Json]) -> Record:
        """Queues a backfill's next job, and returns the `steps` so far.

        `request` is the body of `POST /backfills`. While the `status` is `running`, wait for the
        last of the `jobs`, put their ids in the request's `jobs`, and call this again.
        """
        return self._queue_job("backfills", request)

    def import_files(self, files: Paths | str | os.PathLike[str], /, **options: Json) -> Record:
        """Imports other tools' results, or an export. `options` are `warpwatch import`'s flags.

        Returns what was `imported`, the latest `job`, its `results` and the `alerts`.
        """
        paths = [files] if isinstance(files, str | os.PathLike) else files
        if not options.get("project"):
            options["codebase"] = codebase_of_import(paths).for_a_url()
        tags = tags_of_import(paths) or None
        if tags:
            options["git_tags_line"] = True
        with as_one_file(paths) as (file, name):
            return self._http.request_json(
                "POST", "imports", query={"name": name, **options}, body=tags, file=file
            )

    def export(self, format: str = "jsonl", **filters: Json) -> Iterator[bytes]:
        """Yields results as the chunks of a jsonl, csv, parquet or pytorch-v3 file.

        Filters: project, job, benchmark, since, commit (a hash prefix or a tag).
        """
        return self._http.download("export", {"format": format, **filters})

    def dataframe(self, **filters: Json) -> "pandas.DataFrame":
        """Returns a row for each value, and a column such as `params.n` for each axis.

        Filters: see `export`.
        """
        return as_dataframe(b"".join(self.export("parquet", **filters)))

    def workers(self, **filters: Json) -> Iterator[Record]:
        """Lists the workers and their status. Filters: node, device, status."""
        return self._http.items("workers", "workers", filters)

    def drain(self, name: str, *, reason: str | None = None) -> list[Record]:
        """Stops giving work to a worker, or to all the workers of a node, until `undrain`."""
        return list(self._http.post(f"workers/{_segment(name)}/drain", reason=reason)["workers"])

    def undrain(self, name: str) -> list[Record]:
        """Lets a worker, or all the workers of a node, take work again. Returns those workers.

        It applies to workers whose status is `draining`, `drained` or `set_aside`.
        """
        return list(self._http.post(f"workers/{_segment(name)}/undrain")["workers"])

    def schedules(self) -> Iterator[Record]:
        """Lists the schedules."""
        return self._http.items("schedules", "schedules", {})

    def schedule(self, name: str) -> Record:
        """Returns a schedule, with its spec, the time of its next run, and its last job."""
        return self._http.get(f"schedules/{_segment(name)}")

    def set_schedule(
        self, name: str, cron: str, spec: SpecInput, /, *, timezone: str = "UTC", **keys: Json
    ) -> Record:
        """Creates or replaces a schedule. For `spec` and `keys`, see `submit`."""
        body = {"cron": cron, "timezone": timezone, "spec": self._submission_body(spec, keys)}
        return self._http.request_json("PUT", f"schedules/{_segment(name)}", body=body)

    def apply_schedules(self, file: str | Path, *, prune: bool = False) -> Record:
        """Sets all the schedules in a file. If one is invalid, none is set.

        `prune` removes the schedules that were applied before and are not in this file.
        """
        document = read_schedules(Path(file), shares_disk=is_local_server(self.url))
        return self._http.request_json("PUT", "schedules", body=document, query={"prune": prune})

    def pause_schedule(self, name: str) -> Record:
        """Stops a schedule from queuing jobs until `resume_schedule`. Returns the schedule."""
        return self._http.post(f"schedules/{_segment(name)}/pause")

    def resume_schedule(self, name: str) -> Record:
        """Lets a paused schedule queue jobs again. Returns the schedule."""
        return self._http.post(f"schedules/{_segment(name)}/resume")

    def fire_schedule(self, name: str) -> Record:
        """Queues the schedule's job now, and returns the job."""
        return self._http.post(f"schedules/{_segment(name)}/fire")

    def remove_schedule(self, name: str) -> None:
        """Deletes a schedule. The jobs that it queued are kept."""
        self._http.request("DELETE", f"schedules/{_segment(name)}")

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
        return self._http.request_json("DELETE", f"tokens/{_segment(name)}")

    def audit_log(self, **filters: Json) -> Iterator[Record]:
        """Lists who changed what, newest first. Filters: project, kind, by."""
        return self._http.items("audit-log", "entries", filters)

    def prune(self, older_than: str, *, dry_run: bool = False) -> Record:
        """Deletes the samples, logs and files that are older than an age, such as `90d`."""
        return self._http.request_json(
            "POST", "prune", query={"older_than": older_than, "dry_run": dry_run}, is_slow=True
        )

    def _change_series(self, action: str, ids: Sequence[int], options: dict[str, Json]) -> Record:
        params = [*(options.pop("param", None) or ()), *param_filters(options.pop("params", {}))]
        body = {"series": list(map(_id, ids)), "param": params, **without_none(options)}
        return self._http.request_json("POST", f"series/{action}", body=body, is_slow=True)

    def _queue_job(
        self, path: str, body: Json, key: str | None = None, priority: str | None = None
    ) -> Record:
        """Posts a request that creates a job. The idempotency `key` makes a retry safe."""
        if key is not None and not re.fullmatch(r"[!-~]{1,200}", key):
            raise BadInput("an idempotency key must have 1 to 200 ASCII characters, and no space.")
        key = key or secrets.token_hex(16)
        query = {"priority": priority}
        return self._http.request_json("POST", path, body=body, idempotency_key=key, query=query)

    def _correct(self, method: str, path: str, **query: Json) -> Record:
        return self._http.request_json(method, path, query=query, is_slow=True)

    def _submission_body(self, spec: SpecInput, keys: Mapping[str, Json]) -> Json:
        return _draft(spec, keys).body(shares_disk=is_local_server(self.url))

    def _trial_builder(
        self, spec: SpecInput, keys: Mapping[str, Json], build: str | None
    ) -> TrialRequestBuilder:
        draft = _draft(spec, keys)
        return TrialRequestBuilder(draft, "local" if is_local_server(self.url) else "remote", build)


def _draft(spec: SpecInput, keys: Mapping[str, Json]) -> Draft:
    """Like `draft_of`, but also converts axis values such as dtypes and tuples to JSON."""
    draft = draft_of(spec, Path(), keys)
    if isinstance(axes := draft.spec.get("axes"), Mapping):
        draft.spec["axes"] = {name: to_json(values) for name, values in axes.items()}
    return draft


def _id(value: int) -> int:
    """Returns `value`, after checking that it is an id and not, for example, a whole job."""
    if not isinstance(value, int):
        raise TypeError(f'expected an id, such as job["id"], not a {type(value).__name__}')
    return value


def _segment(name: str) -> str:
    """Quotes `name` as one segment of a URL path."""
    if not name.strip(".") or "/" in name or not name.isprintable():
        raise BadInput(f'"{name}" is not a valid name. Use letters, digits and `_.-`.')
    return quote(name, safe="")
