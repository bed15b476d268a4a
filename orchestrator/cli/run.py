"""`warpwatch run` and `warpwatch submit`: run a job on this machine, or on a server."""

import sys
from contextlib import ExitStack, redirect_stdout
from typing import TYPE_CHECKING, Annotated

from typer import Exit

from warpwatch.client.transport import is_local_server
from warpwatch.model.json_values import Json
from warpwatch.model.units import show_count

from . import exit_status, options
from .backends import open_server
from .job_output import print_queued, print_report, wait_and_exit
from .options import Text, option

if TYPE_CHECKING:
    from warpwatch_orchestrator.model.job import JobReport
    from warpwatch_orchestrator.model.run_options import RunOptions
    from warpwatch_orchestrator.spec.request import Request

_KEY = option("--idempotency-key KEY", "A job that is sent twice with this key is queued once.")
_WATCH = option(
    "--watch", "Measure again each time that a source file is saved. Nothing is stored."
)


def run(
    targets: options.Targets,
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
    confirm_seconds: options.ConfirmSeconds = None,
    project: options.Project = None,
    commit: options.Commit = None,
    branch: options.Branch = None,
    ref: options.Ref = None,
    include: options.Include = None,
    no_store: Annotated[bool, option("--no-store", "Print the results, and store none.")] = False,
    watch: Annotated[bool, _WATCH] = False,
    details: options.Details = False,
    as_json: options.AsJson = False,
) -> None:
    """Run benchmarks here, then store and print the results.

    A flag replaces the value in the spec. To give several values, repeat the flag. The exit status
    is 1 if a cell failed or a regression was confirmed, 2 for bad input, and 3 for no verdict.
    """
    from warpwatch_orchestrator.model.run_options import RunOptions
    from warpwatch_orchestrator.spec.request import Flags, assemble

    cell_flags = (select, mode, no_cudagraph, cache, variant, axis, device)
    flags = Flags(*cell_flags, timeout, compile_timeout, project, include, ref, confirm_seconds)
    run_options = RunOptions(gpus, commit, branch, store=not no_store, with_attachments=details)
    if watch:
        from .watch import print_on_each_save

        print_on_each_save(lambda: assemble(targets, flags), run_options, as_json=as_json)
        return
    stdout = sys.stdout
    with ExitStack() as stack:
        report = _run_here(stack, assemble(targets, flags), run_options)
        with redirect_stdout(stdout):  # The report need not wait for Ray to stop.
            print_report(report, details=details, as_json=as_json)
            stdout.flush()
    raise Exit(exit_status.of_job(report.job, interrupted=report.job.reason == "interrupted"))


def _run_here(stack: ExitStack, request: "Request", run_options: "RunOptions") -> "JobReport":
    from warpwatch_orchestrator.render.progress_bar import ProgressBar
    from warpwatch_orchestrator.runtime.local_processes import LocalProcesses

    provenance = request.provenance(run_options.commit, run_options.branch)
    with ProgressBar() as progress:
        processes = LocalProcesses(stack)
        processes.discovery()  # It makes the next import while it waits for Ray.
        from warpwatch_orchestrator.runtime.local_session import run_job

        return run_job(processes, request, provenance, run_options, progress)


def submit(
    targets: options.Targets,
    select: options.Select = None,
    mode: options.Modes = None,
    no_cudagraph: options.NoCudagraph = False,
    cache: options.Caches = None,
    variant: options.Variants = None,
    axis: options.Axes = None,
    device: options.Devices = None,
    timeout: options.Timeout = None,
    compile_timeout: options.CompileTimeout = None,
    confirm_seconds: options.ConfirmSeconds = None,
    project: options.Project = None,
    commit: options.Commit = None,
    branch: options.Branch = None,
    ref: options.Ref = None,
    include: options.Include = None,
    priority: options.Priority = None,
    idempotency_key: Annotated[Text, _KEY] = None,
    wait: options.Wait = False,
    details: options.Details = False,
    as_json: options.AsJson = False,
) -> None:
    """Queue a job on a server, with the local files that it needs.

    The server is the one at WARPWATCH_URL, or else the one on this machine. The priority is normal
    by default. With --wait, the exit status is the same as that of `warpwatch run`.
    """
    from warpwatch_orchestrator.spec.request import Flags, assemble

    cell_flags = (select, mode, no_cudagraph, cache, variant, axis, device)
    flags = Flags(*cell_flags, timeout, compile_timeout, project, include, ref, confirm_seconds)
    with open_server() as server:
        body = submission_body(assemble(targets, flags), priority, commit, branch)
        job = server.submit(body, idempotency_key=idempotency_key)
        if body.get("files"):
            print(f"Sent {show_count(len(body['files']), 'file')}.", file=sys.stderr)
        if wait:
            wait_and_exit(server, job, details=details, as_json=as_json)
    print_queued(job, as_json=as_json)


def submission_body(
    request: "Request", priority: Text, commit: Text = None, branch: Text = None
) -> Json:
    """Returns the spec to send to a server, with the contents of its local files."""
    if request.spec.source:
        request.provenance(commit, branch)  # Rejects --commit and --branch for a git source.
    body = request.draft(commit).body(shares_disk=is_local_server(), commit=commit, branch=branch)
    return body | ({"priority": priority} if priority else {})
