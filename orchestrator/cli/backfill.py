"""`warpwatch backfill`: measure past commits, and find those that changed a benchmark's speed."""

import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Exit

from warpwatch.model.errors import BadInput, NoVerdict

from . import exit_status, options
from .backends import open_backend
from .options import Text, option
from .output import present

if TYPE_CHECKING:
    from warpwatch.model.api.backfill import Backfill
    from warpwatch_orchestrator.render.progress_bar import ProgressBar

_RANGE = option("--range OLD..NEW", "The commits, with both ends: v1.0..main, or HEAD~200..")
_SAMPLES = option("--samples N", "Measure this many evenly spaced commits. Default: 10.", min=2)
_TAGS = option("--tags", "Measure the two ends and the tags between them, instead of --samples.")
_METRIC = option("--metric NAME", "Search only for steps of this metric. Default: all.")
_RETRY = option("--retry", "Try the commits again that could not be measured last time.")
_PRIORITY = option(
    "--priority LEVEL",
    "On a server: low (the default), normal or high.",
    callback=options.check_priority,
)


def backfill(
    targets: options.Targets,
    commit_range: Annotated[str, _RANGE],
    samples: Annotated[int | None, _SAMPLES] = None,
    tags: Annotated[bool, _TAGS] = False,
    metric: Annotated[Text, _METRIC] = None,
    retry: Annotated[bool, _RETRY] = False,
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
    priority: Annotated[Text, _PRIORITY] = None,
    as_json: options.AsJson = False,
) -> None:
    """Measure past commits, and find those that changed the speed.

    It measures on the server at WARPWATCH_URL if that is set, or else on this machine. It skips
    what is already stored, so run the same command again to resume. The exit status is 0 if it
    finished, whatever it found.
    """
    from warpwatch_orchestrator.app.backfills.requests import BackfillOptions
    from warpwatch_orchestrator.render.backfill import print_backfill
    from warpwatch_orchestrator.render.progress_bar import ProgressBar
    from warpwatch_orchestrator.spec.request import Flags, assemble

    flags = (select, mode, no_cudagraph, cache, variant, axis, device, timeout, compile_timeout)
    request = assemble(targets, Flags(*flags, project, include))
    chosen = BackfillOptions(commit_range, samples, tags, metric, build, retry, priority)
    status = exit_status.OK
    with open_backend(gpus) as backend, ProgressBar() as progress:
        watcher = _Watcher(progress)
        try:
            report = backend.run_backfill(request, chosen, progress, watcher.show)
        except KeyboardInterrupt:
            if watcher.latest is None:
                raise
            report = replace(watcher.latest, status="stopped", reason="interrupted", activity=None)
            status = exit_status.INTERRUPTED
    if report.status == "stopped" and not status:
        if not any(sample.cells_ok for sample in report.samples):
            raise (BadInput if report.bad_input else NoVerdict)(report.reason or "")
        status = exit_status.NO_VERDICT
    present(as_json, report, lambda: print_backfill(report))
    if status:
        sys.stdout.flush()
        progress.warn(
            f"{(report.reason or '').rstrip('.')}. What was measured is stored. To resume, run the "
            "same command again."
        )
    raise Exit(status)


class _Watcher:
    """Shows what a backfill does next, and each step as soon as it is confirmed."""

    def __init__(self, progress: "ProgressBar") -> None:
        self._progress = progress
        self.latest: Backfill | None = None

    def show(self, report: "Backfill") -> None:
        from warpwatch_orchestrator.render.backfill import step_title

        known = set(map(step_title, (self.latest or report).steps))
        self.latest = report
        if report.activity:
            for title in map(step_title, report.steps):
                if title not in known:
                    self._progress.log(title)
            self._progress.log(report.activity)
