"""`warpwatch bisect`: find the commit or the package version that caused a change."""

from typing import Annotated

from typer import Exit

from warpwatch.model.errors import BadInput

from . import exit_status, options
from .backends import open_backend
from .options import Text, Texts, argument, option
from .output import present

_ALERT = option("--alert ID", "Bisect this alert, instead of giving TARGET and a range.", min=1)
_PACKAGE = option("--package NAME", "Search the versions of this package instead of commits.")
_VERSIONS = option("--versions V,V", "The versions to search, from the good one to the bad one.")
_METRIC = option("--metric NAME", "The metric that got worse. Default: it is detected.")


def bisect(
    targets: Annotated[Texts, argument("TARGET", options.TARGET_HELP)] = None,
    good: Annotated[Text, option("--good REF", "A commit or tag before the change.")] = None,
    bad: Annotated[Text, option("--bad REF", "A later one that is slower, or fails.")] = None,
    alert: Annotated[int | None, _ALERT] = None,
    package: Annotated[Text, _PACKAGE] = None,
    versions: Annotated[Texts, _VERSIONS] = None,
    metric: Annotated[Text, _METRIC] = None,
    priority: options.Priority = None,
    build: options.Build = None,
    select: options.Select = None,
    mode: options.Modes = None,
    no_cudagraph: options.NoCudagraph = False,
    cache: options.Caches = None,
    variant: options.Variants = None,
    axis: options.Axes = None,
    device: options.Devices = None,
    gpus: options.Gpus = None,
    timeout: options.Timeout = None,
    compile_timeout: options.CompileTimeout = None,
    project: options.Project = None,
    include: options.Include = None,
    as_json: options.AsJson = False,
) -> None:
    """Find the commit or version that caused a slowdown or failure.

    It measures on the server at WARPWATCH_URL if that is set, or else on this machine. The exit
    status is 0 if a single culprit is found, and 3 if not.
    """
    from warpwatch_orchestrator.render.bisection import print_bisection
    from warpwatch_orchestrator.render.progress_bar import ProgressBar
    from warpwatch_orchestrator.spec.request import Flags, assemble

    version_list = [
        part.strip() for text in versions or () for part in text.split(",") if part.strip()
    ]
    search = {
        "good": good,
        "bad": bad,
        "package": package,
        "versions": version_list,
        "metric": metric,
    }
    flags = (select, mode, no_cudagraph, cache, variant, axis, device, timeout, compile_timeout)
    if alert and any((targets, *search.values(), build, *flags)):
        raise BadInput("--alert already says what to bisect. Leave out TARGET and the other flags.")
    if not alert and not (targets and (package or version_list or (good and bad))):
        raise BadInput("give TARGET --good REF --bad REF, or --alert ID. See --help.")
    subject = alert or assemble(targets or [], Flags(*flags, project, include)).draft()
    with open_backend(gpus) as backend, ProgressBar() as progress:
        job, bisection = backend.run_bisection(
            subject, progress, build=build, priority=priority, **search
        )
    present(as_json, vars(bisection) | {"job": job}, lambda: print_bisection(bisection))
    if job.status != "done":
        raise Exit(exit_status.of_job(job, interrupted=job.status == "cancelled"))
    raise Exit(exit_status.OK if bisection.culprit else exit_status.NO_VERDICT)
