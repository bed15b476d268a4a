"""The path and query parameters that several routes share."""

from dataclasses import make_dataclass
from typing import Annotated, Any

from fastapi import Depends, Path, Query, Request
from fastapi.dependencies.models import Dependant
from pydantic import AfterValidator, Field

from warpwatch.model.api.pages import MAX_PAGE
from warpwatch.model.cell import Cache, Mode
from warpwatch.model.errors import BadInput, describe_unknown
from warpwatch_orchestrator.spec.fields import printable
from warpwatch_orchestrator.store.projects.cell_filter import CellFilter
from warpwatch_orchestrator.store.sql.columns import LARGEST_ID
from warpwatch_orchestrator.store.sql.pages import PageRequest

_CURSOR_HELP = "The `next` of the previous page. Leave it out for the first page."
_PARAM_HELP = "Only cells with this param, such as `n=1024`. May be repeated."

Id = Annotated[int, Field(ge=1, le=LARGEST_ID)]
Text = Annotated[str, Field(max_length=1000), AfterValidator(printable)]
RowCount = Annotated[int, Field(ge=0, le=10_000_000)]
"""The `limit` of a response that has all its rows by default."""

JobId = Annotated[Id, Path(description="The job's id.")]
AlertId = Annotated[Id, Path(description="The alert's id.")]
Project = Annotated[Text | None, Query(description="Only this project. All by default.")]
Benchmark = Annotated[Text | None, Query(description="Only this benchmark. All by default.")]
Device = Annotated[Text | None, Query(description="Only device models whose name contains this.")]
Job = Annotated[Id | None, Query(description="Only the job with this id.")]
PageSize = Annotated[int, Query(ge=1, le=MAX_PAGE, description="Maximum items in one page.")]
NameCursor = Annotated[Text | None, Query(description=_CURSOR_HELP)]


async def _page_request(
    limit: PageSize = 100,
    cursor: Annotated[int | None, Query(ge=0, le=LARGEST_ID, description=_CURSOR_HELP)] = None,
) -> PageRequest:
    return PageRequest(limit, cursor)


async def _cell_filter(
    project: Project = None,
    benchmark: Benchmark = None,
    mode: Annotated[Mode | None, Query(description="Only this mode.")] = None,
    cache: Annotated[Cache | None, Query(description="Only this state of the L2 cache.")] = None,
    variant: Annotated[Text | None, Query(description="Only this variant.")] = None,
    device: Device = None,
    param: Annotated[list[Text], Query(max_length=16, description=_PARAM_HELP)] = [],  # noqa: B006
) -> CellFilter:
    return CellFilter(project, benchmark, mode, cache, variant, device, param)


Paged = Annotated[PageRequest, Depends(_page_request)]
"""The parameters `limit` and `cursor`."""
Cells = Annotated[CellFilter, Depends(_cell_filter)]
"""The parameters that filter by cell."""


async def reject_unknown_parameters(request: Request) -> None:
    """Responds with 422 to an unknown query parameter: a misspelt filter would match everything."""
    names = _query_names(request.scope["route"].dependant)
    for name in request.query_params:
        if name not in names:
            raise BadInput(describe_unknown("parameter", name, names))


def _query_names(dependant: Dependant) -> list[str]:
    """Returns the names of the query parameters of a route function and of its dependencies."""
    names = [name for inner in dependant.dependencies for name in _query_names(inner)]
    for parameter in dependant.query_params:
        # A parameter whose type is a pydantic model stands for all the fields of that model.
        names += getattr(parameter.field_info.annotation, "model_fields", [parameter.alias])
    return names


def page_model(key: str, item: Any, cursor: Any = int) -> type:
    """Returns the type of `{key: [item, ...], "next": cursor}`, for the OpenAPI document."""
    fields = [(key, list[item]), ("next", cursor | None)]
    return make_dataclass(f"{item.__name__}Page", fields)
