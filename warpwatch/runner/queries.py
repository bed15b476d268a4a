"""The runner's requests that have a single answer. Each runs in a new child process."""

import os
import socket
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from warpwatch.authoring.source_locations import format_location, location_in_dump
from warpwatch.devices.cuda import CudaDevice
from warpwatch.devices.device import TimerUnavailable
from warpwatch.devices.nvml import Sensors
from warpwatch.engine.ceilings import measure_ceilings
from warpwatch.environment.flags import read_flags
from warpwatch.environment.machine import gpu_count, gpu_facts, host_facts
from warpwatch.environment.unusable_gpu import why_gpu_is_unusable
from warpwatch.environment.variables import recorded_variables
from warpwatch.model import builtin_suites
from warpwatch.model.batch import SourceFile
from warpwatch.model.errors import BadInput
from warpwatch.model.json_values import Json
from warpwatch.model.source_options import ProgramStyle
from warpwatch.sources.loader import describe_benchmarks
from warpwatch.specs.file_styles import style_of
from warpwatch.timers.cupti_timer import CuptiTimer

from .child_process import ChildFailed, ChildProcess, SendMessage
from .failures import with_last_words
from .preloading import CannotPreload, preload
from .program_discovery import DeclaresBenchmarks, discover_script, list_tests

_QUERY_TIMEOUT_SECONDS = 120
_CHECK_SIZE = 128


def discover_benchmarks(file: SourceFile, timeout: float, channel: socket.socket) -> Json:
    """Answers with a `BenchmarkInfo` for each benchmark of a file."""
    is_builtin, given = file.path.startswith(builtin_suites.PREFIX), file.options.style

    def in_style(style: ProgramStyle | None) -> SourceFile:
        return replace(file, options=replace(file.options, style=style))

    def import_file() -> Json:
        return _list_in_child(partial(describe_benchmarks, in_style(None)), file, timeout, channel)

    try:
        preload(file.preloaded, timeout)
        style = "decorated" if is_builtin else style_of(Path(file.path))
        if (given or style) == "pytest":
            with tempfile.TemporaryDirectory() as scratch:
                question = partial(list_tests, in_style("pytest"), Path(scratch))
                return _list_in_child(question, file, timeout, channel)
        if style == "decorated" and not given:
            return import_file()
        # A script may call `perf_report` only with some arguments, or in a comment.
        if style == "perf_report" and (answer := import_file()).get("answer") != []:
            return answer
        return {"event": "answer", "answer": discover_script(in_style("script"), timeout, channel)}
    except DeclaresBenchmarks:
        return import_file()
    except BadInput as error:
        return {"event": "refused", "reason": str(error)}
    except CannotPreload:
        return {"event": "failed", "reason": "its packages cannot be imported in advance"}


def _list_in_child(
    question: Callable[[], Json], file: SourceFile, timeout: float, channel: socket.socket
) -> Json:
    with ChildProcess(partial(_answer, question), channel) as child:
        try:
            answer = child.receive(time.monotonic() + timeout, f"it took over {timeout:g} s")
        except ChildFailed as failure:
            location = format_location(location_in_dump(child.take_output()), file.directory)
            advice = "Move that work into a benchmark's set-up."
            reason = f"{location or file.path}: importing it failed: {failure.reason}. {advice}"
            return {"event": "refused", "reason": reason}
        if answer["event"] == "refused":
            answer["reason"] = with_last_words(answer["reason"], child.take_output())
        return answer


def describe_machine(probe: bool, channel: socket.socket) -> Json:
    """Answers with the environment of each GPU, and with `probe` also tests each GPU."""
    return _query_in_child(partial(_describe, probe), channel)


def gpu_ceilings(channel: socket.socket) -> Json:
    return _query_in_child(_ceilings, channel)


def check_device(gpu: bool, channel: socket.socket) -> Json:
    """Answers only if the device still computes correctly."""
    return _query_in_child(partial(_check, "cuda" if gpu else "cpu"), channel)


def _ceilings() -> Json:
    sensors = Sensors(CudaDevice().uuid)
    others_before, rates = sensors.other_processes(), measure_ceilings()
    return {"rates": rates, "is_disturbed": bool(others_before or sensors.other_processes())}


def _check(device: str) -> None:
    """Computes a matrix product whose result is exact. No user code is involved."""
    ones = torch.ones(_CHECK_SIZE, _CHECK_SIZE, device=device)
    if not bool((torch.mm(ones, ones) == _CHECK_SIZE).all()):
        raise RuntimeError("a matrix product came out wrong")


def _query_in_child(question: Callable[[], Json], channel: socket.socket) -> Json:
    with ChildProcess(partial(_answer, question), channel) as child:
        try:
            return child.receive(time.monotonic() + _QUERY_TIMEOUT_SECONDS, "CUDA did not answer")
        except ChildFailed as failure:
            last_line = child.take_output().strip().rpartition("\n")[2]
            reason = f"cannot query the devices: {failure.reason}. {last_line}"
            return {"event": "failed", "reason": reason}


def _answer(question: Callable[[], Json], send: SendMessage) -> None:
    try:
        send({"event": "answer", "answer": question()})
    except BadInput as error:
        send({"event": "refused", "reason": str(error)})


def _describe(probe: bool) -> Json:
    gpus = [gpu_facts(index) for index in range(gpu_count())]
    shared = {
        **host_facts(),
        "flags": read_flags(),
        "variables": recorded_variables(os.environ, ()),
        "extensions": {},
    }
    return {
        "environments": [{**facts, **shared} for facts in gpus or [gpu_facts(None)]],
        "probes": [_probe(index) for index in range(len(gpus))] if probe else [],
        "unusable_gpu": why_gpu_is_unusable(),
    }


def _probe(index: int) -> Json:
    """Tests whether CUPTI and NVML work on one GPU, and reads its current state."""
    torch.cuda.set_device(index)
    gpu = CudaDevice()
    sensors = Sensors(gpu.uuid)
    try:
        CuptiTimer(gpu).close()
        cupti_problem = None
    except TimerUnavailable as error:
        cupti_problem = str(error)
    return {
        "cupti_problem": cupti_problem,
        "nvml": sensors.available,
        "sm_clock": gpu.measure_sm_hertz(),
        "throttles": sensors.throttles(),
        "other_processes": sensors.other_processes(),
    }
