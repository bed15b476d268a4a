"""The client's methods that compare, bisect and backfill."""

from collections.abc import Mapping, Sequence

from warpwatch.client.submissions import SpecInput
from warpwatch.client.transport import Record, is_local_server
from warpwatch.client.trial_requests import TrialRequestBuilder
from warpwatch.model.json_values import Json
from warpwatch.repository import codebase

from .base import ClientBase, checked_id, draft_with_keys


class TrialMethods(ClientBase):
    def compare(self, a: int | str, b: int | str | None = None, **options: Json) -> Record:
        """Compares stored jobs, commits, tags, branches, variants or device models.

        Without `b`, compares job `a` with the baseline.
        Options: project, job (the one that ran both variants or models), across_devices, threshold
        (in percent), benchmark, explain (True adds an `explanation` to the worst rows).
        Options that select rows: outcome (one, or a list), order (verdict or size), limit, largest
        (how many of the largest changes to return even beyond `limit`).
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
        return self._queue_job(f"alerts/{checked_id(alert_id)}/bisect", None, priority=priority)

    def bisection(self, job_id: int) -> Record:
        """Returns a bisection's `culprit` and the evidence, or its progress so far."""
        return self._http.get(f"bisections/{checked_id(job_id)}")

    def advance_backfill(self, request: Mapping[str, Json]) -> Record:
        """Queues a backfill's next job, and returns the `steps` so far.

        `request` is the body of `POST /backfills`. While the `status` is `running`, wait for the
        last of the `jobs`, put their ids in the request's `jobs`, and call this again.
        """
        return self._queue_job("backfills", request)

    def _trial_builder(
        self, spec: SpecInput, keys: Mapping[str, Json], build: str | None
    ) -> TrialRequestBuilder:
        draft = draft_with_keys(spec, keys)
        return TrialRequestBuilder(draft, "local" if is_local_server(self.url) else "remote", build)
