"""`/healthz`, `/metrics` and the request log.

The two routes need no token, so their responses must not name a project or a node.
"""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, get_args

import prometheus_client as prometheus
from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from fastapi.security.utils import get_authorization_scheme_param
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import Engine
from sqlalchemy.exc import SQLAlchemyError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from warpwatch.model.api.alert import KINDS
from warpwatch.model.api.job import ACTIVE
from warpwatch.model.api.worker import WorkerStatus
from warpwatch_orchestrator import logs
from warpwatch_orchestrator.model.job import JobStatus
from warpwatch_orchestrator.store.alerts.alert_queries import count_alerts
from warpwatch_orchestrator.store.jobs.job_queries import count_jobs
from warpwatch_orchestrator.store.projects.visibility import is_limited, limited_to
from warpwatch_orchestrator.store.service.leases import is_dispatching
from warpwatch_orchestrator.store.service.outbox import count_waiting
from warpwatch_orchestrator.store.service.schedules import count_skipping
from warpwatch_orchestrator.store.service.tokens import find_token
from warpwatch_orchestrator.store.service.workers import list_workers
from warpwatch_orchestrator.store.sql.disk_space import DISK_IS_FULL, is_disk_full

from .access import WholeDatabase
from .responses import Error, error_response, json_response

router = APIRouter(tags=["monitoring"])

_METHODS = ("GET", "HEAD", "POST", "PUT", "DELETE")


@dataclass(frozen=True)
class Health:
    """The response of `/healthz`."""

    status: str
    dispatcher: bool
    """Whether any server that uses this database is running a dispatcher."""
    workers: int
    """The number of workers that are idle or busy."""


@router.get("/healthz", response_model=Health, responses={503: {"model": Error}})
def health(database: WholeDatabase) -> Response:
    """Check the server's health. Needs no token.

    The status is 503 if the database cannot be reached or its disk is full. A server that has no
    connection to Ray is still healthy, because it can accept jobs.
    """
    if is_disk_full(database):
        return error_response(DISK_IS_FULL, 503)
    workers = _count_workers(database)
    return json_response(Health("ok", is_dispatching(database), workers["idle"] + workers["busy"]))


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request, database: WholeDatabase) -> Response:
    """Get the server's metrics in Prometheus's text format. Needs no token.

    With a token that is limited to some projects, only their jobs, results and alerts count.
    """
    _, secret = get_authorization_scheme_param(request.headers.get("Authorization"))
    collector = request.app.state.metrics
    with suppress(SQLAlchemyError):  # The metric `warpwatch_database_up` reports that.
        if secret and (token := find_token(database, secret)) and token.projects is not None:
            collector = DatabaseCollector(limited_to(database, token.projects))
    text = prometheus.generate_latest(collector)
    return Response(text, media_type=prometheus.CONTENT_TYPE_LATEST)


class DatabaseCollector(Collector):
    """Reads metrics from the database, so that all servers agree and a restart resets nothing."""

    def __init__(self, database: Engine) -> None:
        self._database = database

    def collect(self) -> Iterator[Metric]:
        try:
            families = list(_read_metrics(self._database))
        except SQLAlchemyError:
            families = []
        is_up = bool(families)
        yield GaugeMetricFamily("warpwatch_database_up", "1 if the database responds.", is_up)
        yield from families


def _read_metrics(database: Engine) -> Iterator[Metric]:
    totals, workers = count_jobs(database), _count_workers(database)
    jobs = {row.status: row.jobs for row in totals}
    alerts = count_alerts(database)
    yield _gauge_by("status", get_args(JobStatus), jobs, "jobs", "Jobs")
    yield _gauge_by("status", get_args(WorkerStatus), workers, "workers", "Workers")
    yield _gauge_by("kind", KINDS, alerts, "alerts", "Open alerts")
    pending = sum(row.cells - row.cells_done for row in totals if row.status in ACTIVE)
    gauges = [
        ("cells_pending", "Cells of planned jobs that have not run yet.", pending),
        ("dispatcher_up", "1 if any server is running a dispatcher.", is_dispatching(database)),
    ]
    if not is_limited(database):
        waiting, skipping = count_waiting(database), count_skipping(database)
        gauges.append(("digests_waiting", "Notifications that have not been sent yet.", waiting))
        gauges.append(("schedules_skipped", "Schedules whose last slot queued no job.", skipping))
    for name, text, value in gauges:
        yield GaugeMetricFamily(f"warpwatch_{name}", text, value)
    done, failed = sum(row.cells_done for row in totals), sum(row.cells_failed for row in totals)
    yield CounterMetricFamily("warpwatch_results", "Results stored.", done)
    yield CounterMetricFamily("warpwatch_failed_results", "Results that are failures.", failed)


def _gauge_by(
    label: str, values: Iterable[str], counts: Mapping[Any, int], name: str, text: str
) -> Metric:
    """Returns a gauge with one sample for each value of `label`, even if its count is zero."""
    gauge = GaugeMetricFamily(f"warpwatch_{name}", f"{text}, by {label}.", labels=[label])
    for value in values:
        gauge.add_metric([value], counts.get(value, 0))
    return gauge


def _count_workers(database: Engine) -> Counter[str]:
    return Counter(worker.status for worker in list_workers(database, with_environments=False))


class RequestMonitor:
    """Middleware that times and logs requests, and adds the header `X-Content-Type-Options`.

    A successful GET is not logged, because clients poll.
    """

    def __init__(self, app: ASGIApp, registry: prometheus.CollectorRegistry) -> None:
        self._app = app
        labels = ["method", "route", "status"]
        self._seconds = prometheus.Histogram(
            "warpwatch_http_request_seconds", "Duration of requests.", labels, registry=registry
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, status = time.monotonic(), 500

        async def send_and_note_status(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-content-type-options", b"nosniff")]
            await send(message)

        try:
            await self._app(scope, receive, send_and_note_status)
        finally:
            self._count_and_log(scope, status, time.monotonic() - start)

    def _count_and_log(self, scope: Scope, status: int, seconds: float) -> None:
        method, route = scope["method"], getattr(scope.get("route"), "name", "none")
        # Unknown methods share one label, or else a client could create any number of labels.
        label = method if method in _METHODS else "other"
        self._seconds.labels(label, route, status).observe(seconds)
        if method != "GET" or status >= 400:
            caller = scope.get("state", {}).get("caller")
            path, ms = scope["path"][:200], round(seconds * 1000)
            logs.info("request", method=method, path=path, status=status, by=caller, ms=ms)
