"""Lists the architectures in a compiled CUDA binary by running cuobjdump."""

import os
import re
import subprocess

from warpwatch.environment.architectures import Arch
from warpwatch.model.errors import BadInput, NoVerdict

from .arch_parser import parse_archs
from .cuda_tools import find_cuda_tool

_ENTRY = re.compile(r"^(ELF|PTX) file +\d+:.*\bsm_(\d+[af]?)\.(?:cubin|ptx)\s*$", re.MULTILINE)
_TIMEOUT_SECONDS = 60


def architectures_in(path: str) -> list[Arch]:
    """Raises `NoVerdict` if cuobjdump is missing, and `BadInput` if the file has no GPU code."""
    if not (program := find_cuda_tool("cuobjdump")):
        raise NoVerdict(
            "cuobjdump is not installed. It comes with the CUDA toolkit, and with Triton."
        )
    command = [program, "--list-elf", "--list-ptx", os.path.abspath(path)]
    try:
        process = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_TIMEOUT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NoVerdict(f"cuobjdump did not run: {error}") from None
    if archs := parse_listing(process.stdout):
        return archs
    last_line = " ".join(process.stderr.strip().rpartition("\n")[2].split())
    raise BadInput(f"cuobjdump finds no GPU code in it. {last_line}".strip())


def parse_listing(listing: str) -> list[Arch]:
    names = [f"{'sm' if kind == 'ELF' else 'compute'}_{n}" for kind, n in _ENTRY.findall(listing)]
    return parse_archs(" ".join(set(names))) if names else []
