"""Routes that read series, their histories, and the environments and builds that measured them."""

from typing import Annotated

from fastapi import APIRouter, Path, Query

from warpwatch.model.api.builds import Builds
from warpwatch.model.api.pages import MAX_PAGE
from warpwatch.model.api.series import (
    Environment,
    Facets,
    Point,
    Series,
    SeriesStatus,
    Sparklines,
    Steps,
)
from warpwatch.model.api.series_history import SeriesHistory
from warpwatch.model.json_values import Json
from warpwatch.specs.provenance import Purpose
from warpwatch_orchestrator.api import parameters
from warpwatch_orchestrator.api.access import Database
from warpwatch_orchestrator.api.parameters import Cells, Id, Paged, Text, page_model
from warpwatch_orchestrator.api.routing import RecordRoute
from warpwatch_orchestrator.app.summaries import series as summaries
from warpwatch_orchestrator.store.projects import environments
from warpwatch_orchestrator.store.results.builds import read_builds
from warpwatch_orchestrator.store.results.facets import read_facets
from warpwatch_orchestrator.store.series import series_queries

router = APIRouter(tags=["series and environments"], route_class=RecordRoute)

SeriesId = Annotated[Id, Path(description="The id of the series.")]
_STATUS_HELP = (
    "`all` is active and retired. `joined` has the old series that were joined to others."
)
_Status = Annotated[SeriesStatus, Query(description=_STATUS_HELP)]
_SERIES = Query(max_length=100, description="The id of a series. May be repeated.")
_SPARKLINE_LENGTH = Query(ge=1, le=MAX_PAGE, description="Maximum values per series.")
_HISTORY_LENGTH = Query(ge=1, le=summaries.MAX_VALUES, description="Maximum number of results.")


@router.get("/series", response_model=page_model("series", Series))
def list_series(
    cells: Cells,
    page: Paged,
    database: Database,
    metric: Annotated[Text | None, Query(description="Only this metric.")] = None,
    status: _Status = "active",
) -> Json:
    """List series, each with its baseline, its noise and the smallest change that it can detect."""
    series, cursor = summaries.list_series(database, cells, metric, page, status)
    return {"series": series, "next": cursor}


@router.get("/series/{id}")
def get_series(id: SeriesId, database: Database) -> Series:
    """Get a series, with its baseline, its noise and the smallest change that it can detect."""
    return summaries.read_series(database, id)


@router.get("/series/{id}/steps")
def list_steps(id: SeriesId, database: Database) -> Steps:
    """List the change points in the whole tracked history of a series."""
    return summaries.read_series_with_steps(database, id)


@router.get("/series/{id}/points", response_model=page_model("points", Point))
def list_points(
    id: SeriesId,
    page: Paged,
    database: Database,
    purpose: Annotated[Purpose | None, Query(description="Only values with this purpose.")] = None,
) -> Json:
    """List the values of a series, latest first: by commit, and then by time of measurement."""
    points, cursor = series_queries.list_points(database, id, purpose, page)
    return {"points": points, "next": cursor}


@router.get("/series/{id}/history")
def get_history(
    id: SeriesId, database: Database, limit: Annotated[int, _HISTORY_LENGTH] = 400
) -> SeriesHistory:
    """Get what a chart of a series needs.

    That is the latest results, oldest first, with their noise bands, the steps, and the changes of
    environment. `more` is true if older results were left out.
    """
    return summaries.read_history(database, id, limit)


@router.get("/sparklines")
def list_sparklines(
    database: Database,
    series: Annotated[list[Id], _SERIES] = [],  # noqa: B006
    limit: Annotated[int, _SPARKLINE_LENGTH] = 30,
) -> Sparklines:
    """Get the latest tracked values of up to 100 series, oldest first."""
    return Sparklines(summaries.read_sparklines(database, series, limit))


@router.get("/facets")
def get_facets(
    database: Database,
    project: parameters.Project = None,
    benchmark: parameters.Benchmark = None,
    job: parameters.Job = None,
    variant: Annotated[Text | None, Query(description="Only this variant.")] = None,
    device: Annotated[Text | None, Query(description="Only this model, named in full.")] = None,
    status: _Status = "active",
) -> Facets:
    """List the values that the cell filters can take. `axes` is empty without `benchmark`."""
    return read_facets(
        database, project, benchmark, job=job, variant=variant, device=device, status=status
    )


@router.get("/environments", response_model=page_model("environments", Environment))
def list_environments(
    page: Paged,
    database: Database,
    job: parameters.Job = None,
    gpu: Annotated[Text | None, Query(description="Only this GPU model, named in full.")] = None,
    host: Annotated[Text | None, Query(description="Only this host.")] = None,
    driver: Annotated[Text | None, Query(description="Only this driver version.")] = None,
    torch: Annotated[Text | None, Query(description="Only this torch version.")] = None,
) -> Json:
    """List the environments that results were measured in, newest first."""
    facts = {"gpu": gpu, "host": host, "driver": driver, "torch": torch}
    filters = {name: value for name, value in facts.items() if value is not None}
    matching, cursor = environments.list_environments(database, job, filters, page)
    return {"environments": matching, "next": cursor}


@router.get("/environments/{id}")
def get_environment(
    id: Annotated[Text, Path(description="The `environment` of a result.")], database: Database
) -> Environment:
    """Get all that was recorded about one environment: machine, driver, libraries and flags."""
    return environments.read_environment(database, id)


@router.get("/builds")
def list_builds(database: Database) -> Builds:
    """List the builds of torch and the GPU models that recent jobs used."""
    return read_builds(database)
