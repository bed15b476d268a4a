"""`warpwatch run --watch`: prints a job's table again after each save."""

import sys
from collections.abc import Callable
from contextlib import closing, redirect_stdout, suppress

from warpwatch.model.api.result import StoredResult
from warpwatch.model.cell_key import CellIdentity
from warpwatch_orchestrator.model.run_options import RunOptions
from warpwatch_orchestrator.render.progress_bar import ProgressBar
from warpwatch_orchestrator.render.terminal import print_lines
from warpwatch_orchestrator.render.watch import change_lines
from warpwatch_orchestrator.runtime.local_watch import watch_job
from warpwatch_orchestrator.spec.request import Request

from .job_output import print_report


def print_on_each_save(
    read_request: Callable[[], Request], options: RunOptions, *, as_json: bool
) -> None:
    """Returns after Ctrl-C."""
    stdout, progress = sys.stdout, ProgressBar()  # The session redirects standard output.
    earlier: dict[CellIdentity, StoredResult] = {}
    with suppress(KeyboardInterrupt), closing(watch_job(read_request, options, progress)) as runs:
        while True:
            with progress:
                outcome = next(runs, None)
            if outcome is None:
                return
            if isinstance(outcome, Exception):
                for line in str(outcome).splitlines():
                    progress.warn(line)
                continue
            with redirect_stdout(stdout):
                print_report(outcome, details=options.with_attachments, as_json=as_json)
                if not as_json:
                    print_lines([*change_lines(earlier, outcome.results)])
                stdout.flush()
            earlier |= {r.identity: r for r in outcome.results if r.status == "ok"}
