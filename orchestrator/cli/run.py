"""`warpwatch run`."""

from typing import Annotated

from typer import Argument, Exit, Option

from warpwatch_orchestrator.cli import endings, options


def run(
    targets: Annotated[list[str], Argument(metavar="TARGET...", help=options.TARGET_HELP)],
    select: options.Select = None,
    mode: options.Modes = None,
    no_cudagraph: options.NoCudagraph = False,
    cache: options.Caches = None,
    variant: options.Variants = None,
    axis: options.Axes = None,
    device: Annotated[
        list[str] | None,
        Option(
            metavar="MODEL",
            help="A device model, such as H100, or cpu. Each runs the whole matrix.",
        ),
    ] = None,
    gpus: Annotated[
        str | None,
        Option(metavar="N", help="How many GPUs share the matrix, or which: 0,3. All by default."),
    ] = None,
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="For one cell. 120 by default.")
    ] = None,
    compile_timeout: Annotated[
        float | None,
        Option(
            metavar="SECONDS",
            help="For a cell's set-up and first call. 5 × the timeout by default.",
        ),
    ] = None,
    project: Annotated[
        str | None, Option(metavar="NAME", help="The project that results belong to.")
    ] = None,
    commit: Annotated[
        str | None, Option(metavar="SHA", help="Record this commit, not the checkout's.")
    ] = None,
    branch: Annotated[
        str | None, Option(metavar="NAME", help="Record this branch, not the checkout's.")
    ] = None,
    no_store: Annotated[
        bool, Option("--no-store", help="Print the results and keep nothing.")
    ] = False,
    details: options.Details = False,
    as_json: options.AsJson = False,
) -> None:
    """Run a job here, store its results and print them."""
    from warpwatch.records import has_failed
    from warpwatch_orchestrator.cli.results import present
    from warpwatch_orchestrator.jobs.here import Choices, run_here
    from warpwatch_orchestrator.report.progress_bar import ProgressBar
    from warpwatch_orchestrator.spec.request import Flags, assemble

    with endings.explained(as_json), ProgressBar() as progress:
        flags = Flags(
            select,
            mode,
            no_cudagraph,
            cache,
            variant,
            axis,
            device,
            timeout,
            compile_timeout,
            project,
        )
        choices = Choices(gpus, commit, branch, store=not no_store, with_attachments=details)
        report = run_here(assemble(targets, flags), choices, progress)
    present(report, as_json=as_json, details=details)
    if report.job.status != "done":
        raise Exit(endings.INTERRUPTED if report.job.status == "cancelled" else endings.NO_VERDICT)
    raise Exit(endings.FAILED if any(map(has_failed, report.results)) else endings.FINE)
