"""Builds the FastAPI application from the routes, the error handlers and the middleware."""

from collections.abc import Sequence
from typing import Any

from fastapi import Depends, FastAPI
from prometheus_client import CollectorRegistry
from sqlalchemy import Engine

import warpwatch
from warpwatch_orchestrator.notify.destinations import Destination

from . import bodies, monitoring
from .access import authenticate
from .boundary import check_boundary
from .parameters import reject_unknown_parameters
from .responses import Error, add_error_handlers
from .routes import (
    administration,
    alert_threads,
    alerts,
    corrections,
    explanations,
    import_export,
    jobs,
    notification_targets,
    results,
    schedules,
    series,
    series_changes,
    tokens,
    trials,
    workers,
)

_ROUTE_MODULES = (
    jobs,
    results,
    series,
    series_changes,
    alerts,
    alert_threads,
    notification_targets,
    explanations,
    trials,
    import_export,
    corrections,
    schedules,
    workers,
    tokens,
    administration,
)
_ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Error, "description": "The request was rejected. `error` says why."},
    503: {"model": Error, "description": "The database cannot be reached, or a disk is full."},
}


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds the schemas of the request bodies, which FastAPI does not see. See `bodies`."""
        if self.openapi_schema is None:
            super().openapi()["components"]["schemas"].update(bodies.schemas())
        return super().openapi()


def make_app(database: Engine, max_jobs: int, destinations: Sequence[Destination] = ()) -> FastAPI:
    """Returns the API for one database.

    `max_jobs` limits the jobs that are queued or running. `destinations` are notified of the
    alerts that an import raises.
    """
    app = _Api(
        title="warpwatch",
        version=warpwatch.__version__,
        docs_url=None,  # These two pages would load their scripts from the internet.
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    registry = CollectorRegistry()
    registry.register(monitoring.DatabaseCollector(database))
    app.state.database, app.state.max_jobs, app.state.metrics = database, max_jobs, registry
    app.state.destinations = destinations
    app.add_middleware(monitoring.RequestMonitor, registry=registry)
    add_error_handlers(app)
    app.include_router(monitoring.router)
    checks = [Depends(authenticate), Depends(reject_unknown_parameters), Depends(check_boundary)]
    for module in _ROUTE_MODULES:
        app.include_router(module.router, prefix="/api/v1", dependencies=checks, responses=_ERRORS)
    return app
