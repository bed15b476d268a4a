"""Runs a job again each time that a source file is saved, on workers that stay started."""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import watchfiles

from warpwatch.model.errors import BadInput, NoVerdict
from warpwatch.model.labels import printable
from warpwatch.repository.project_root import project_root
from warpwatch.specs.provenance import Provenance
from warpwatch_orchestrator.app.jobs.plan import Plan
from warpwatch_orchestrator.model.job import JobReport
from warpwatch_orchestrator.model.progress import Progress
from warpwatch_orchestrator.model.run_options import RunOptions
from warpwatch_orchestrator.spec.request import Request

from .local_processes import LocalProcesses
from .local_session import LocalSession

_SOURCE_SUFFIXES = frozenset(
    [".py", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".ptx", ".so"]
)
_POLL_MILLISECONDS = 200


def watch_job(
    read_request: Callable[[], Request], options: RunOptions, progress: Progress
) -> Generator[JobReport | BadInput | NoVerdict, None, None]:
    """Yields a report at once and after each save, until Ctrl-C.

    If a save leaves the files unusable, the error is yielded instead. Nothing is stored, so that
    work in progress neither enters the history nor waits for re-runs.
    """
    request = read_request()
    if request.spec.source:
        raise BadInput("--watch measures the files on this machine, so it cannot use a git source.")
    with ExitStack() as stack:
        session = LocalSession(LocalProcesses(stack), replace(options, store=False), progress)
        saves = stack.enter_context(closing(_saves(request)))
        next(saves)  # From here on, a save during a measurement is noticed too.

        def plan_for(request: Request) -> Plan:
            provenance = request.provenance(options.commit, options.branch)
            return session.plan(request, _as_ad_hoc(provenance))

        plan = plan_for(request)
        with session.workers(plan) as workers:
            yield session.report(workers.run(plan, progress))
            while _wait_for_a_save(saves, session, progress):
                try:
                    with session.interrupted.immediate():  # An import may hang.
                        plan = plan_for(read_request())
                except (BadInput, NoVerdict) as error:
                    yield error
                else:
                    yield session.report(workers.run(plan, progress))


def _as_ad_hoc(provenance: Provenance) -> Provenance:
    return replace(provenance, untracked_because="it is being watched", merge_base=None)


def _wait_for_a_save(saves: Iterator[list[str]], session: LocalSession, progress: Progress) -> bool:
    """Returns False after Ctrl-C."""
    progress.say("waiting for a file to be saved. Press Ctrl-C to stop.")
    while not session.interrupted():
        if names := next(saves):
            progress.say(printable(f"saved: {', '.join(names)}"))
            return True
    return False


def _saves(request: Request) -> Generator[list[str], None, None]:
    """Yields the names of the files that have changed, or an empty list after a short wait."""
    sources = (Path(target.source) for target in request.targets)
    files = [path.absolute() for path in (*sources, request.spec_file) if path and path.is_file()]
    roots = {project_root(file, Path.cwd()) for file in files} or {request.home}
    usual_filter = watchfiles.DefaultFilter()

    def is_source(change: watchfiles.Change, name: str) -> bool:
        path = Path(name)
        inner = (path.relative_to(root) for root in roots if path.is_relative_to(root))
        # A JIT compiler writes sources to such folders during each measurement.
        is_generated = any(
            part.startswith(".") or part == "build" for part in next(inner, path).parts
        )
        is_wanted = path.suffix in _SOURCE_SUFFIXES and not is_generated
        return path in files or (is_wanted and usual_filter(change, name))

    try:
        for changes in watchfiles.watch(
            *roots,
            watch_filter=is_source,
            rust_timeout=_POLL_MILLISECONDS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            yield sorted({Path(name).name for _, name in changes})
    except OSError as error:
        raise NoVerdict(
            f"cannot watch {min(roots)}: {error}. Set WATCHFILES_FORCE_POLLING=1 to poll instead."
        ) from None
