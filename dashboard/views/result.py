"""One result, on a page of its own."""

from warpwatch.errors import BadInput
from warpwatch_dashboard.frame import view
from warpwatch_dashboard.frame.visitor import reader
from warpwatch_dashboard.markup import link, title
from warpwatch_dashboard.parts.result_panel import result_panel
from warpwatch_dashboard.readings.series_query import filters_for
from warpwatch_dashboard.words import cell_name


def page() -> None:
    if not (chosen := view.kept_id("id")):
        raise BadInput("this link names no result.")
    result = reader().result(chosen)
    project = reader().job(result["job"])["project"]
    title(
        cell_name(result),
        link("Its history", "series", project=project, **filters_for(result)),
        link("Its matrix", "matrix", job=result["job"], benchmark=result["benchmark"]),
    )
    result_panel(result)
