"""Discovers the benchmarks of a script or a pytest file, by running it without measuring."""

import socket
import tempfile
import time
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from warpwatch.authoring.definition import registered_benchmarks
from warpwatch.authoring.source_locations import format_location, location_in_dump
from warpwatch.devices.cuda import has_gpu
from warpwatch.model.batch import SourceFile
from warpwatch.model.benchmark_info import BenchmarkInfo
from warpwatch.model.cell import Mode
from warpwatch.model.errors import BadInput
from warpwatch.model.json_encoding import decode
from warpwatch.model.result import Result
from warpwatch.model.units import show_count
from warpwatch.sources.adapters.registry import SUPPORTED_TIMERS
from warpwatch.sources.identity.call_identity import CallIdentity
from warpwatch.sources.identity.script_listing import (
    REPEATED,
    ScriptListing,
    check_option_names,
    list_calls,
)
from warpwatch.sources.loader import (
    enter_project,
    hash_contents,
    hash_imported_files,
    module_names,
    open_program,
)
from warpwatch.sources.program import listed_benchmark, name_prefix
from warpwatch.sources.slow_imports import ImportRecorder

from .batch_progress import CallPolicy
from .child_process import ChildFailed, ChildProcess, SendMessage
from .failures import diagnose_program, with_last_words
from .program_host import ReportingHost

_MAX_CALLS = 100_000
_POSITIONAL_IDS = (
    "only pytest's ids tell some of these cases apart. If pytest numbers them, reordering them "
    "mixes their histories: give them `ids` in `parametrize`"
)


class DeclaresBenchmarks(Exception):
    """The file is no script: it declares benchmarks through a function in another module."""


@dataclass
class _ScriptRun:
    """What one run of a script has shown."""

    source_hash: str
    calls: list[CallIdentity] = field(default_factory=list)
    failure: Result | None = None
    on_gpu: bool = False
    slow_imports: list[str] = field(default_factory=list)


class _DiscoveringHost(ReportingHost):
    def __init__(self, file: SourceFile, policy: CallPolicy, send: SendMessage) -> None:
        super().__init__(policy, send)
        self._recorder = ImportRecorder(file.preloaded)

    def imports_done(self) -> None:
        self._send({"event": "imported", "slow_imports": self._recorder.stop()})


def discover_script(
    file: SourceFile, timeout: float, channel: socket.socket
) -> list[BenchmarkInfo]:
    """Returns the script's benchmarks. Raises `BadInput` if it has none.

    If some calls have no cell, one more benchmark stands for the whole script, and always fails.
    """
    run = _run_script(file, timeout, channel)
    listing = list_calls(run.calls)
    problem = _problem_of(run, listing, file)
    if not listing.calls:
        raise BadInput(problem.reason or "" if problem else _describe_no_timer(file))
    if not run.failure:
        check_option_names(file.options, (n for call in run.calls for n in call.derived_names))
    whole_file = str(format_location((file.path, 1), file.directory))
    benchmarks = []
    for name, calls in listing.calls.items():
        place = format_location((calls[0].file or file.path, calls[0].line), file.directory)
        mode: Mode = "cudagraph" if run.on_gpu and all(c.uses_graphs for c in calls) else "eager"
        cells = [call.params for call in calls]
        benchmark = listed_benchmark(file, name, str(place), run.source_hash, cells, mode)
        note = REPEATED if name in listing.repeated else None
        benchmarks.append(replace(benchmark, note=note, slow_imports=run.slow_imports))
    if problem:
        script = listed_benchmark(file, name_prefix(file), whole_file, run.source_hash, [{}])
        benchmarks.append(replace(script, problem=problem.reason, slow_imports=run.slow_imports))
    return benchmarks


def check_script(file: SourceFile, timeout: float, channel: socket.socket) -> Result:
    """Returns the result of the cell that stands for a whole script."""
    run = _run_script(file, timeout, channel)
    problem = _problem_of(run, list_calls(run.calls), file)
    return problem or Result("skipped", "this time the script ran to its end")


def list_tests(file: SourceFile, scratch: Path) -> list[BenchmarkInfo]:
    """Collects a pytest file in this process, and returns a benchmark for each test function."""
    already_imported = module_names()
    try:
        enter_project(file)
        from warpwatch.sources.pytest_program import PytestProgram

        tests = PytestProgram(file, scratch).collect()
    except (Exception, SystemExit) as error:
        raise BadInput(str(diagnose_program(error, file).reason)) from error
    source_hash, benchmarks = hash_imported_files(already_imported, [file.path]), []
    for name, cells in tests.items():
        place = str(format_location(cells[0].location, file.directory))
        benchmark = listed_benchmark(file, name, place, source_hash, [c.params for c in cells])
        is_fragile = any(test.has_positional_id for test in cells)
        benchmarks.append(replace(benchmark, note=_POSITIONAL_IDS if is_fragile else None))
    if tests:
        check_option_names(file.options, (n for c in tests.values() for t in c for n in t.derived))
    return benchmarks


def _problem_of(run: _ScriptRun, listing: ScriptListing, file: SourceFile) -> Result | None:
    if run.failure and run.calls:
        count = show_count(len(run.calls), "timed call")
        reason = f"the script stopped after {count}: {run.failure.reason}"
        return replace(run.failure, reason=reason)
    ambiguity = listing.describe_ambiguity(file.directory)
    return run.failure or (Result("error", ambiguity) if ambiguity else None)


def _describe_no_timer(file: SourceFile) -> str:
    shown = str(format_location((file.path, 1), file.directory)).removesuffix(":1")
    own = [f"{timer.function}, which the spec names" for timer in file.options.timers]
    options = [
        f"call one of these timers: {'; '.join([*own, *SUPPORTED_TIMERS])}",
        "name its own timing function in a spec: "
        f"`benchmarks: [{{script: {shown}, timers: [{{function: NAME, callable: PARAMETER}}]}}]`",
        "use pytest's `benchmark` fixture, Triton's perf_report or @ww.benchmark",
        "run it under `commands` in a spec, if it writes a format that warpwatch can import",
    ]
    lines = [
        f"{shown}: it declares no benchmark, and ran without calling a timer that warpwatch knows."
    ]
    lines += ["If it needs arguments, give them after `--`. Otherwise, do one of these:"]
    return "\n".join([*lines, *(f"  - {option}" for option in options)])


def _run_script(file: SourceFile, timeout: float, channel: socket.socket) -> _ScriptRun:
    """Runs the script without making its timed calls. If it then fails, runs it again with them."""
    policy = CallPolicy()
    while True:
        avoided_before = len(policy.avoided)
        with tempfile.TemporaryDirectory() as scratch:
            work = partial(_run_in_child, file, Path(scratch), policy)
            with ChildProcess(work, channel) as child:
                run = _follow(child, file, timeout, policy)
        if len(policy.avoided) > avoided_before:
            continue
        is_worth_repeating = run.failure and run.failure.status != "timeout" and run.calls
        if policy.makes_all_calls or not is_worth_repeating:
            return run
        policy.makes_all_calls = True


def _follow(
    child: ChildProcess, file: SourceFile, timeout: float, policy: CallPolicy
) -> _ScriptRun:
    run, is_calling = _ScriptRun(hash_contents([Path(file.path).read_bytes()])), False
    reason = f"it ran for over {timeout:g} s, the compile_timeout, without timing a call"
    try:
        while len(run.calls) <= _MAX_CALLS:
            message = child.receive(time.monotonic() + timeout, reason)
            is_calling, output = message["event"] == "calling", child.take_output()
            if message["event"] == "call":
                run.calls.append(decode(CallIdentity, message["call"]))
            elif message["event"] == "imported":
                # A package could import one of the spec's own timers before it is replaced.
                run.slow_imports = [] if file.options.timers else message["slow_imports"]
            elif message["event"] == "declares_benchmarks":
                raise DeclaresBenchmarks
            elif message["event"] == "ended":
                failure = message["failure"] and decode(Result, message["failure"])
                if failure:
                    reason = with_last_words(str(failure.reason), output)
                    run.failure = replace(failure, reason=reason, log=output)
                return replace(run, source_hash=message["source_hash"], on_gpu=message["on_gpu"])
    except ChildFailed as failure:
        if is_calling:
            policy.avoided.add(run.calls[-1].key)
        log = child.take_output()
        location = format_location(location_in_dump(log) or (file.path, 1), file.directory)
        reason = f"{location}: {failure.reason}"
        return replace(run, failure=Result(failure.status, reason, log=log))
    raise BadInput(f"{file.path}: it makes more than {_MAX_CALLS:,} timed calls.")


def _run_in_child(file: SourceFile, scratch: Path, policy: CallPolicy, send: SendMessage) -> None:
    already_imported, failure = module_names(), None
    try:
        open_program(file, scratch).run(_DiscoveringHost(file, policy, send))
    except BaseException as error:
        failure = diagnose_program(error, file)
    if any(benchmark.file == file.path for benchmark in registered_benchmarks):
        send({"event": "declares_benchmarks"})
    source_hash = hash_imported_files(already_imported, [file.path])
    send({"event": "ended", "failure": failure, "source_hash": source_hash, "on_gpu": has_gpu()})
