"""`warpwatch series`: list and show series, retire or join them, and pin a job's values."""

from typing import TYPE_CHECKING, Annotated, TypeVar

from warpwatch.model.errors import BadInput, NotFound
from warpwatch.model.json_values import Json
from warpwatch.model.units import show_count

from .backends import open_backend
from .command_group import command_group
from .options import (
    AsJson,
    OnlyBenchmark,
    OnlyProject,
    Text,
    Texts,
    argument,
    filter_option,
    one_of,
    option,
)
from .output import present

if TYPE_CHECKING:
    from pydantic import BaseModel

    from .backends.interface import Backend

Request = TypeVar("Request", bound="BaseModel")

app = command_group("series", "List, show, retire or join series, or pin a job's values.")

_ID_RANGE = {"min": 1, "max": 2**63 - 1}
_Ids = Annotated[list[int] | None, argument("[ID]...", "The ids of the series.", **_ID_RANGE)]
_PROJECT_HELP = "The project. Default: the only one that has such series."
_Project = Annotated[Text, filter_option("--project NAME", _PROJECT_HELP)]
_Params = Annotated[Texts, option("--param N=V", "Only cells with this param, such as n=1024.")]
_Mode = Annotated[Text, filter_option("--mode NAME", "Only this mode.")]
_CACHE_HELP = "Only this state of the L2 cache."
_Cache = Annotated[
    Text, option("--cache STATE", _CACHE_HELP, callback=one_of("cache", ("cold", "warm")))
]
_Variant = Annotated[Text, filter_option("--variant NAME", "Only this variant.")]
_DEVICE_HELP = "Only device models whose name contains this."
_Device = Annotated[Text, filter_option("--device MODEL", _DEVICE_HELP)]
_Metric = Annotated[Text, filter_option("--metric NAME", "Only this metric.")]
_Alert = Annotated[
    int | None, option("--alert ID", "All the series of this alert's cells.", **_ID_RANGE)
]
_AllMetrics = Annotated[bool, option("--all-metrics", "Also the other series of the same cells.")]
_DryRun = Annotated[bool, option("--dry-run", "Say what would change, and change nothing.")]


@app.callback()
@app.command("list")
def list_series(
    project: OnlyProject = None,
    benchmark: OnlyBenchmark = None,
    param: _Params = None,
    mode: _Mode = None,
    cache: _Cache = None,
    variant: _Variant = None,
    device: _Device = None,
    metric: _Metric = None,
    retired: Annotated[bool, option("--retired", "Only the retired series.")] = False,
    with_retired: Annotated[bool, option("--all", "Also the retired series.")] = False,
    limit: Annotated[int, option("--limit N", "List at most N.", min=1, max=1_000_000)] = 200,
    as_json: AsJson = False,
) -> None:
    """List series with their baseline and noise.

    The column "detects" is the smallest change that would raise an alert. Without --metric, the
    table has only the metrics that can raise alerts.
    """
    from warpwatch_orchestrator.render.series import print_series

    if retired and with_retired:
        raise BadInput("give --retired or --all, but not both.")
    if not all(text.isprintable() for text in param or ()):
        raise BadInput("--param: it must be one line of printable text.")
    status = "retired" if retired else "all" if with_retired else "active"
    filters: Json = {"project": project, "benchmark": benchmark, "param": param, "mode": mode}
    filters |= {"cache": cache, "variant": variant, "device": device, "metric": metric}
    with open_backend() as backend:
        with_one_extra = backend.list_series(limit + 1, status=status, **filters)
        hint = None if with_one_extra or as_json else _why_none_is_listed(backend, status, filters)
    series, more = with_one_extra[:limit], len(with_one_extra) > limit
    present(
        as_json,
        {"series": series, "more": more},
        lambda: print_series(series, has_more=more, watched_only=not metric, if_empty=hint),
    )


@app.command()
def show(
    series_id: Annotated[int, argument("ID", "The id of the series.", **_ID_RANGE)],
    limit: Annotated[
        int, option("--limit N", "Print the latest N values.", min=1, max=1_000_000)
    ] = 50,
    as_json: AsJson = False,
) -> None:
    """Show a series, the steps in its whole history, and its latest values."""
    from warpwatch_orchestrator.render.series import print_steps, print_values

    with open_backend() as backend:
        steps = backend.steps(series_id)
        with_one_extra = backend.list_points(series_id, limit + 1)
    points, more = with_one_extra[:limit], len(with_one_extra) > limit

    def print_all() -> None:
        print_steps(steps)
        print_values(points, steps.series.unit, has_more=more)

    present(as_json, vars(steps) | {"points": points, "more": more}, print_all)


@app.command()
def retire(
    ids: _Ids = None,
    alert: _Alert = None,
    project: _Project = None,
    benchmark: OnlyBenchmark = None,
    param: _Params = None,
    mode: _Mode = None,
    cache: _Cache = None,
    variant: _Variant = None,
    device: _Device = None,
    metric: _Metric = None,
    all_metrics: _AllMetrics = False,
    dry_run: _DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Retire series that were removed on purpose, by their ids, by an alert or by filters.

    They leave the lists, their alerts are closed, and they raise no silence alert. Their values
    are kept. A retired series is restored when it runs again.
    """
    _retire_or_restore(locals(), retires=True)


@app.command()
def restore(
    ids: _Ids = None,
    alert: _Alert = None,
    project: _Project = None,
    benchmark: OnlyBenchmark = None,
    param: _Params = None,
    mode: _Mode = None,
    cache: _Cache = None,
    variant: _Variant = None,
    device: _Device = None,
    metric: _Metric = None,
    all_metrics: _AllMetrics = False,
    dry_run: _DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Put retired series back in the lists, and reopen the alerts that retiring closed."""
    _retire_or_restore(locals(), retires=False)


@app.command()
def join(
    old: Annotated[int | None, argument("[OLD]", "The id of the old series.", **_ID_RANGE)] = None,
    new: Annotated[int | None, argument("[NEW]", "The id of the new series.", **_ID_RANGE)] = None,
    project: _Project = None,
    benchmark: Annotated[
        Text, filter_option("--benchmark NAME", "Join all the series of this benchmark.")
    ] = None,
    renamed_from: Annotated[
        Text, filter_option("--renamed-from NAME", "The benchmark's previous name.")
    ] = None,
    new_param: Annotated[
        Texts,
        option("--new-param N=V", "A param that was added, and the value that old runs used."),
    ] = None,
    old_param: Annotated[
        Texts, option("--old-param N=V", "A param that was removed, and the value that remains.")
    ] = None,
    renamed_param: Annotated[
        Texts, option("--renamed-param OLD=NEW", "A param's previous and present name.")
    ] = None,
    dry_run: _DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Make a new series continue the history of an old one, after a rename or a new param.

    Give two ids, or --benchmark and what has changed. All the metrics of a cell are joined, and
    their baselines and alerts are computed again. Later results of either name go to that history.
    """
    flags = dict(locals())
    from warpwatch_orchestrator.render.series_changes import print_joins
    from warpwatch_orchestrator.spec.series_requests import JoinRequest

    with open_backend() as backend:
        joins = backend.join(_request(JoinRequest, flags, backend))
    present(as_json, joins, lambda: print_joins(joins))


@app.command()
def unjoin(
    ids: _Ids = None,
    project: _Project = None,
    benchmark: OnlyBenchmark = None,
    param: _Params = None,
    mode: _Mode = None,
    cache: _Cache = None,
    variant: _Variant = None,
    device: _Device = None,
    dry_run: _DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Undo joins. Each value goes back to the name that it was stored under.

    The id of an old series undoes its own join. For any other series, its latest join is undone.
    """
    flags = dict(locals())
    from warpwatch_orchestrator.render.series_changes import print_unjoins
    from warpwatch_orchestrator.spec.series_requests import SeriesChoice

    with open_backend() as backend:
        joins = backend.unjoin(_request(SeriesChoice, flags, backend))
    present(as_json, joins, lambda: print_unjoins(joins))


@app.command()
def pin(
    job_id: Annotated[int, argument("JOB", "The job's id.", min=1)], as_json: AsJson = False
) -> None:
    """Measure drift from the values of a job, such as a release's."""
    with open_backend() as backend:
        pinned = backend.pin(job_id)
    values = show_count(pinned.series, "value")
    present(as_json, pinned, f"Drift is now measured from {values} of job {job_id}.")


def _why_none_is_listed(backend: "Backend", status: str, filters: dict[str, Json]) -> str | None:
    if status == "retired":
        return "No retired series matches."
    if backend.list_series(1, status="retired", **filters):
        return "Only retired series match. Add --all."
    if joined := backend.list_series(1, status="joined", **filters):
        return f"These series were joined to others. See one: warpwatch series show {joined[0].id}"
    return None


def _retire_or_restore(flags: dict[str, Json], *, retires: bool) -> None:
    from warpwatch_orchestrator.render.series_changes import print_retirement
    from warpwatch_orchestrator.spec.series_requests import RetirementRequest

    with open_backend() as backend:
        request = _request(RetirementRequest, flags, backend)
        done = backend.retire(request) if retires else backend.restore(request)
    present(flags["as_json"], done, lambda: print_retirement(done, retires=retires))


def _request(model: type[Request], flags: dict[str, Json], backend: "Backend") -> Request:
    """Builds a request from a command's arguments, which are named like its fields."""
    from warpwatch_orchestrator.spec.schema import validate_as

    named = flags | {"series": flags.get("ids")}
    given = {name: named[name] for name in model.model_fields if named.get(name) is not None}
    request = validate_as(model, given, "--")
    names = ("benchmark", "param", "mode", "cache", "variant", "device", "metric")
    filters = {name: given[name] for name in names if name in given}
    if not filters or given.keys() & {"project", "series", "alert", "old"}:
        return request
    return request.model_copy(update={"project": _only_project(backend, filters)})


def _only_project(backend: "Backend", filters: dict[str, Json]) -> str:
    """Returns the one project that has such series, so that a change never spans projects."""
    projects = backend.facets().projects
    if len(projects) != 1:
        filters = {"metric": None, "status": "all"} | filters
        projects = [name for name in projects if backend.list_series(1, project=name, **filters)]
    if not projects:
        raise NotFound("no series matches.")
    if len(projects) > 1:
        raise BadInput(f"several projects have such series: {', '.join(projects)}. Give --project.")
    return projects[0]
