"""Turns the exception that a cell raised into a result with a status and a reason."""

import re
from dataclasses import replace

import torch

from warpwatch.authoring.case import Skip
from warpwatch.authoring.source_locations import Location, format_location, location_of_error
from warpwatch.checks.tolerance import Implausible, WrongResult
from warpwatch.devices.cuda import has_gpu
from warpwatch.graphs.capture import CaptureFailed, capture_problem_of
from warpwatch.graphs.capture_failures import REMEDIES, TITLES, CaptureProblem
from warpwatch.model.batch import SourceFile
from warpwatch.model.errors import BadInput, Unsupported
from warpwatch.model.findings import CaptureFailure
from warpwatch.model.result import Result, Status
from warpwatch.sources.loader import describe_load_error

NO_CODE = "the build has no code for this GPU"

_MAX_REASON_LENGTH = 600
_SUMMARY = re.compile(r"(?:.*:\n)*.*")  # The first line, and the next while one ends in a colon.
_EXITED = re.compile(r"it exits with status \d+\.$")
_NO_MEMORY = re.compile(r"out of memory|can't allocate memory|_ALLOC_FAILED|bad_alloc")
_GPU_STATISTICS = re.compile(r" GPU \d+ ")
_NO_KERNEL_IMAGE = re.compile("no kernel image is available|PTX JIT compilation was disabled")
_NO_CUDA = re.compile(
    r"not compiled with CUDA|Found no NVIDIA driver|No CUDA GPUs are available|0 active drivers"
    r"|Cannot access accelerator device|Cannot initialize CUDA|libcuda\.so|No CUDA runtime"
    r"|with arguments from the 'CUDA' backend|not linked with support for cuda|dummy base class"
)


def diagnose(
    error: BaseException,
    directory: str,
    *,
    on_gpu: bool,
    context_error: str | None,
    declared_at: Location | None = None,
) -> Result:
    """Returns the result for a cell that raised `error`.

    Args:
        directory: File names in the reason are given relative to this folder.
        context_error: The error that the CUDA context now returns, if the cell has broken it.
        declared_at: Where the benchmark is declared, for a failed capture with no better line.
    """
    if not context_error and (problem := capture_problem_of(error)):
        return _failed_capture(problem, format_location(problem.location or declared_at, directory))
    if _NO_KERNEL_IMAGE.search(str(error)):
        return Result("unsupported", NO_CODE, compatibility="none")
    message = " ".join(_SUMMARY.findall(str(error).strip())[0].split())
    status: Status = "error"
    reason = f"{type(error).__name__}: {message}" if message else type(error).__name__
    location = format_location(location_of_error(error), directory)
    if context_error:
        status, reason = "crashed", context_error
    elif isinstance(error, Skip):
        status, reason, location = "skipped", str(error).strip() or "no reason given", None
    elif isinstance(error, Unsupported):
        status, reason, location = "unsupported", message, None
    elif isinstance(error, WrongResult):
        status, reason, location = "wrong_result", message, None
    elif isinstance(error, Implausible):
        status, reason, location = "implausible", message, None
    elif isinstance(error, BadInput):
        reason, location = message, None
    elif isinstance(error, torch.OutOfMemoryError | MemoryError) or (
        isinstance(error, RuntimeError) and _NO_MEMORY.search(message)
    ):
        # torch's message goes on with " GPU 0 has a total capacity of ...". Drop those statistics:
        # they differ for every cell, so a report could not merge equal reasons.
        status, reason = "out_of_memory", _GPU_STATISTICS.split(message)[0] or "out of host memory"
    elif not on_gpu and _NO_CUDA.search(message):
        needs = "Triton kernels need" if "active drivers" in message else "it needs"
        status, reason, location = "unsupported", f"{needs} a GPU", None
    elif isinstance(error, SystemExit):
        reason = f"it called sys.exit({error.code!r})"
    elif type(error).__name__ == "BdbQuit":
        reason = "it stopped at a breakpoint. To debug a cell, use `warpwatch profile`"
    elif explanation := re.search(r"^ *Explanation: (.+)", str(error), re.MULTILINE):
        reason = f"{reason}: {explanation[1]}"  # Dynamo's first line is only a title.
    elif "CompilationError" in type(error).__name__:
        # Triton's message opens with an excerpt of the kernel, and ends with the cause.
        reason = f"CompilationError: {str(error).strip().splitlines()[-1]}"
    return Result(status, with_location(reason[:_MAX_REASON_LENGTH], location))


def diagnose_program(error: BaseException, file: SourceFile) -> Result:
    """Returns the result for an exception that ended a script or pytest, outside any cell."""
    location = location_of_error(error) or (file.path, 1)
    place = format_location(location, file.directory)
    if isinstance(error, SyntaxError | ImportError):
        return Result("error", describe_load_error(error, file))
    if isinstance(error, SystemExit):
        if not isinstance(error.code, int):
            return Result("error", f"{place}: it exits with the message: {error.code}")
        return Result("error", f"{place}: it exits with status {error.code}.")
    result = diagnose(error, file.directory, on_gpu=has_gpu(), context_error=None)
    reason = str(result.reason).removesuffix(f" (at {place})")
    return replace(result, reason=f"{place}: {reason}")


def with_last_words(reason: str, output: str) -> str:
    """Adds a program's own error message, such as argparse's, to the news that it has exited."""
    lines = output.strip().splitlines() or [""]
    last = next((line for line in reversed(lines) if "error" in line.lower()), lines[-1])
    return f"{reason} {last[:_MAX_REASON_LENGTH]}".strip() if _EXITED.search(reason) else reason


def leaves_capture_open(error: BaseException) -> bool:
    """True if torch may still be inside a capture. That is assumed for captures by other code."""
    if isinstance(error, CaptureFailed):
        return error.capture_left_open
    return capture_problem_of(error) is not None


def _failed_capture(problem: CaptureProblem, location: str | None) -> Result:
    remedy = REMEDIES[problem.kind]
    cause = with_location(
        f"{TITLES[problem.kind]}: {problem.detail[:_MAX_REASON_LENGTH]}", location
    )
    failure = CaptureFailure(problem.kind, location, remedy)
    return Result("capture_failed", f"{cause}. {remedy}", capture_failure=failure)


def with_location(reason: str, location: str | None) -> str:
    return f"{reason.rstrip('.')} (at {location})" if location else reason
