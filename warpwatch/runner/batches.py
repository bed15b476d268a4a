"""Runs a batch in as many child processes as it needs, and gives every cell one result."""

import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from warpwatch.authoring.case import Skip
from warpwatch.authoring.declarations import apply_known_failures
from warpwatch.devices.cuda import may_have_gpu
from warpwatch.engine.result_fields import with_warnings
from warpwatch.model.batch import Batch
from warpwatch.model.errors import Unsupported
from warpwatch.model.json_encoding import decode
from warpwatch.model.json_values import Json
from warpwatch.model.result import KnownFailure, Result
from warpwatch.ranks.placement import Placement, place_ranks
from warpwatch.sources.identity.call_identity import CallIdentity
from warpwatch.sources.program import name_prefix

from .batch_progress import BatchProgress
from .child_process import ChildFailed, ChildProcess, SendMessage, WindDownRequested
from .failures import diagnose
from .measurement_loop import measure_cells
from .preloading import CannotPreload, PreloadedPackages, preload
from .program_discovery import check_script
from .program_host import measure_program
from .rank_group import RankGroup

_MAX_SCRIPT_OUTPUT = 32 * 1024
_UNSAFE_TO_REPEAT = ("crashed", "timeout", "out_of_memory")
# The call that records machine code may take these seconds, plus this many times its `wall_time`.
_RECORDING_SECONDS, _RECORDING_SLOWDOWN = 10, 50


def run_batch(batch: Batch, channel: socket.socket) -> Iterator[Json]:
    """Yields the events for the worker. A new child takes over whenever one ends or fails."""
    try:
        yield from _run_children(batch, preload(batch.slow_imports, batch.compile_timeout), channel)
    except CannotPreload as error:
        yield {"event": "cannot_preload", "usable": error.usable}


def _run_children(
    batch: Batch, preloaded: PreloadedPackages | None, channel: socket.socket
) -> Iterator[Json]:
    prefix = name_prefix(batch.file) if batch.options.style == "script" else None
    for_script = [position for position, cell in batch.cells.items() if cell.benchmark == prefix]
    progress = BatchProgress([position for position in batch.cells if position not in for_script])
    try:
        placements = _placements(batch)
    except (Skip, Unsupported) as error:
        result = diagnose(error, batch.directory, on_gpu=True, context_error=None)
        yield from ({"event": "result", "position": p, "result": result} for p in batch.cells)
        return
    while progress.unfinished:
        share = progress.for_next_child(batch)
        with (
            tempfile.TemporaryDirectory() as scratch,
            _fork(
                partial(_measure_in_child, batch, share, scratch, preloaded), placements, channel
            ) as child,
        ):
            try:
                yield from _ChildSupervisor(batch, progress, share.unfinished, child).events()
            except WindDownRequested:
                # Cells that are halfway still get their second pass, in the next child.
                progress.waiting.clear()
                for_script.clear()
    with suppress(WindDownRequested):
        for position in for_script:
            yield {"event": "begin", "position": position}
            result = check_script(batch.file, batch.compile_timeout, channel)
            yield {"event": "result", "position": position, "result": result}


def _placements(batch: Batch) -> list[Placement]:
    """Returns one placement for each rank of the batch's cells, or none for ordinary cells."""
    if not batch.world_size:
        return []
    gpus = max(len(batch.devices), 1) if may_have_gpu() else 0
    return place_ranks(batch.world_size, gpus, batch.devices, batch.cores, batch.variant.env)


def _fork(
    work: Callable[[Placement | None, SendMessage], None],
    placements: list[Placement],
    channel: socket.socket,
) -> ChildProcess | RankGroup:
    if placements:
        return RankGroup(work, placements, channel)
    return ChildProcess(partial(work, None), channel)


def _measure_in_child(
    batch: Batch,
    progress: BatchProgress,
    scratch: str,
    preloaded: PreloadedPackages | None,
    placement: Placement | None,
    send_to_runner: SendMessage,
) -> None:
    def send(message: Json) -> None:
        nonlocal preloaded
        if preloaded and message["event"] in ("imported", "cannot_start", "needs_calls"):
            if not preloaded.suit_this_process():
                send_to_runner({"event": "cannot_preload"})
            preloaded = None
        send_to_runner(message)

    if batch.options.style:
        measure_program(batch, progress, Path(scratch), send)
    else:
        measure_cells(batch, progress, send, placement, Path(scratch))
    send({"event": "finished"})


class _ChildSupervisor:
    """Follows one child's messages, enforces the timeouts, and turns a crash into a result."""

    def __init__(
        self,
        batch: Batch,
        progress: BatchProgress,
        positions: list[int],
        child: ChildProcess | RankGroup,
    ) -> None:
        """`positions` are the cells that the child was given."""
        self._batch, self._progress, self._child = batch, progress, child
        self._left = set(positions)
        self._environment: dict[str, Json] = {}
        self._position: int | None = None
        """The position of the cell that is running, or None between cells."""
        self._has_begun = False
        self._known_failures: dict[int, list[KnownFailure]] = {}
        self._last_call: str | None = None
        """The key of the timed call that a script reached last."""
        self._last_event = "compiling"
        self._script_output = ""
        """What a script has printed between its cells."""
        self._held: Json = None
        """The event for a script's last result. It waits for the script's own report."""

    def events(self) -> Iterator[Json]:
        try:
            yield from self._follow()
        except ChildFailed as failure:
            yield from self._blame(failure)
        except WindDownRequested:
            yield from filter(None, [self._held])
            raise
        yield from filter(None, [self._held])

    def _follow(self) -> Iterator[Json]:
        since = time.monotonic()
        while True:
            seconds, timeout_reason = self._time_limit()
            message = self._child.receive(since + seconds, timeout_reason)
            self._last_event, since = message["event"], time.monotonic()
            match self._last_event:
                case "cannot_preload":
                    raise CannotPreload
                case "environment":
                    self._environment = message["environment"]
                case "cannot_start":
                    result = decode(Result, message["result"])
                    yield from self._fail_all(replace(result, log=self._child.take_output()))
                case "begin":
                    if not self._has_begun:
                        # Discard the import's output: it belongs to no cell.
                        self._child.take_output()
                    self._position, self._has_begun = message["position"], True
                    yield message
                case "known_failures" if self._position is not None:
                    failures = decode(list[KnownFailure], message["failures"])
                    self._known_failures[self._position] = failures
                case "result":
                    result = decode(Result, message["result"])
                    result = replace(result, log=self._child.take_output())
                    self._position = None
                    report = self._report(message["position"], result, final=message["final"])
                    if self._last_call and message["final"] and not self._left:
                        self._held = report
                    else:
                        yield report
                case "call":
                    self._last_call = decode(CallIdentity, message["call"]).key
                    self._read_script_output()
                case "needs_calls":
                    self._progress.calls.makes_all_calls = True
                case "program_ended" if self._held:
                    self._add_script_report(message["warning"])
                case "finished":
                    return

    def _time_limit(self) -> tuple[float, str]:
        """Returns the seconds allowed until the next message, and the reason if they run out."""
        limit = self._batch.compile_timeout
        if self._last_event == "recording_code" and self._position is not None:
            wall_time = self._progress.halfway[self._position].metrics["wall_time"].value
            return _RECORDING_SECONDS + _RECORDING_SLOWDOWN * wall_time, "it did not return"
        if self._last_event in ("compiling", "imported", "calling"):
            return limit, f"set-up and the first call took over {limit:g} s, the compile_timeout"
        if self._batch.options.style and self._position is None:
            return limit, f"it ran for over {limit:g} s, the compile_timeout, without timing a call"
        return self._batch.timeout, f"still running after {self._batch.timeout:g} s, the timeout"

    def _blame(self, failure: ChildFailed) -> Iterator[Json]:
        reason, log = self._child.explain(failure, self._batch.directory)
        if self._last_event == "recording_code" and self._position is not None:
            # CUPTI's callback needs the GIL, so it hangs if an extension holds that while another
            # thread launches. The next child repeats the second pass, and records no code.
            first = self._progress.halfway[self._position]
            reason = f"the call that records it failed: {failure.reason}"
            self._progress.halfway[self._position] = replace(first, no_machine_code=reason)
        elif self._position is not None:
            yield self._report(self._position, Result(failure.status, reason, log=log), final=True)
        elif self._last_event == "calling" and self._last_call:
            self._progress.calls.avoided.add(self._last_call)
        elif not self._has_begun:
            when = "before this call" if self._batch.options.style == "script" else "on start-up"
            yield from self._fail_all(Result(failure.status, f"{when}: {reason}", log=log))

    def _fail_all(self, result: Result) -> Iterator[Json]:
        """A program's run in another mode or pass may still work, so those cells are left."""
        unfinished = self._progress.unfinished
        for position in [p for p in unfinished if p in self._left or not self._batch.options.style]:
            yield self._report(position, result, final=True)

    def _read_script_output(self) -> None:
        self._script_output = (self._script_output + self._child.take_output())[
            -_MAX_SCRIPT_OUTPUT:
        ]

    def _add_script_report(self, warning: str | None) -> None:
        self._read_script_output()
        result = self._held["result"]
        result = replace(result, log=result.log + self._script_output)
        self._held["result"] = with_warnings(result, warning) if warning else result

    def _environment_of(self, result: Result) -> dict[str, Json]:
        """A cell with ranks is recorded on the GPU of rank 0, whichever rank failed."""
        first_gpu = {key: value for key, value in self._environment.items() if key == "gpu_uuid"}
        return (result.environment or self._environment) | first_gpu

    def _report(self, position: int, result: Result, *, final: bool) -> Json:
        """Records a pass's result in the progress, and returns the event for the worker."""
        self._left.discard(position)
        if self._last_call and result.status in _UNSAFE_TO_REPEAT:
            self._progress.calls.avoided.add(self._last_call)
        first = self._progress.halfway.get(position)
        if first and first.status != "ok" and not result.capture_failure:
            result = first  # The second pass did not find a more precise cause.
        # Set-up runs in both passes and usually prints the same, so keep only one log.
        # That of the second pass is kept if only that pass failed.
        log = first.log if first and (result.status == "ok" or first.status != "ok") else result.log
        if final:
            result = apply_known_failures(result, self._known_failures.get(position, []))
        result = replace(result, log=log, environment=self._environment_of(result))
        self._progress.record(position, self._batch.cells[position], result, final=final)
        if not final:
            return {"event": "halfway", "position": position}
        return {"event": "result", "position": position, "result": result}
