"""From what a cell raised to its status and reason."""

import re

import torch

from warpwatch.checks.tolerance import WrongResult
from warpwatch.definition import Skip
from warpwatch.engine.graphs import CaptureFailed
from warpwatch.engine.passes import Unsupported
from warpwatch.errors import BadInput
from warpwatch.records import Result, Status
from warpwatch.runner.places import place_of_error

_MAX_REASON = 600
_OPENING = re.compile(r"(?:.*:\n)*.*")  # The first line, and the next while one ends in a colon.
_NO_MEMORY = re.compile(r"out of memory|can't allocate memory|_ALLOC_FAILED|bad_alloc")
_NO_CUDA = re.compile(
    r"not compiled with CUDA|Found no NVIDIA driver|No CUDA GPUs are available|0 active drivers"
    r"|Cannot access accelerator device|Cannot initialize CUDA|libcuda\.so|No CUDA runtime"
    r"|with arguments from the 'CUDA' backend|not linked with support for cuda|dummy base class"
)


def diagnose(
    error: BaseException, directory: str, *, on_gpu: bool, context_error: str | None
) -> Result:
    """`context_error` is what the CUDA context answers now, if the cell has broken it."""
    message = " ".join(_OPENING.findall(str(error).strip())[0].split())
    status: Status = "error"
    reason = f"{type(error).__name__}: {message}" if message else type(error).__name__
    located: BaseException | None = error
    if context_error:
        status, reason = "crashed", context_error
    elif isinstance(error, Skip):
        status, reason, located = "skipped", str(error).strip() or "no reason given", None
    elif isinstance(error, Unsupported):
        status, reason, located = "unsupported", message, None
    elif isinstance(error, WrongResult):
        status, reason, located = "wrong_result", message, None
    elif isinstance(error, CaptureFailed):
        status, reason, located = "capture_failed", message, error.__cause__
    elif isinstance(error, BadInput):
        reason, located = message, None
    elif isinstance(error, torch.OutOfMemoryError | MemoryError) or (
        isinstance(error, RuntimeError) and _NO_MEMORY.search(message)
    ):
        # The rest of torch's message is this moment's statistics, which would stop reasons folding.
        status, reason = "out_of_memory", message.partition(" GPU 0 ")[0] or "out of host memory"
    elif not on_gpu and _NO_CUDA.search(message):
        needs = "Triton kernels need" if "active drivers" in message else "it needs"
        status, reason, located = "unsupported", f"{needs} a GPU", None
    elif isinstance(error, SystemExit):
        reason = f"it called sys.exit({error.code!r})"
    elif type(error).__name__ == "BdbQuit":
        reason = "it stopped at a breakpoint. To debug a cell, use `warpwatch profile`"
    elif "CompilationError" in type(error).__name__:
        # Triton's message opens with an excerpt of the kernel, and ends with the cause.
        reason = f"CompilationError: {str(error).strip().splitlines()[-1]}"
    place = place_of_error(located, directory) if located else None
    return Result(status, at_place(reason[:_MAX_REASON], place))


def at_place(reason: str, place: str | None) -> str:
    return f"{reason.rstrip('.')} (at {place})" if place else reason
