"""Disassembles stored machine code with nvdisasm."""

import subprocess
import tempfile
from collections.abc import Mapping
from functools import lru_cache

from warpwatch.environment.cuda_tools import find_cuda_tool
from warpwatch.model.machine_code import MachineCode
from warpwatch_orchestrator.analysis.kernels.sass import Listing, split_listings

# An alert is explained while its job is judged, during which the dispatcher does nothing else.
_TIMEOUT_SECONDS = 5


class CannotDisassemble(Exception):
    """Its message says why."""


def disassemble(by_hash: Mapping[str, MachineCode]) -> dict[str, Listing]:
    listings: dict[str, Listing] = {}
    for architecture in {code.architecture for code in by_hash.values()}:
        hashes = sorted(h for h, code in by_hash.items() if code.architecture == architecture)
        listings |= zip(hashes, _run_nvdisasm(*map(by_hash.__getitem__, hashes)), strict=True)
    return listings


@lru_cache(maxsize=32)
def _run_nvdisasm(*codes: MachineCode) -> list[Listing]:
    """Runs it once for all the kernels, because its start takes far longer than one kernel does."""
    if not (program := find_cuda_tool("nvdisasm")):
        raise CannotDisassemble("nvdisasm is not installed. It comes with Triton")
    instructions = [code.instructions() for code in codes]
    architecture = codes[0].architecture.replace("sm_", "SM")
    with tempfile.NamedTemporaryFile() as file:
        file.write(b"".join(instructions))
        file.flush()
        try:
            process = subprocess.run(
                [program, "--binary", architecture, file.name],
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise CannotDisassemble(f"nvdisasm took over {_TIMEOUT_SECONDS} s") from None
        except OSError as error:
            raise CannotDisassemble(f"nvdisasm did not start: {error.strerror}") from None
    if process.returncode:
        raise CannotDisassemble(f"nvdisasm cannot read this code for {codes[0].architecture}")
    return split_listings(process.stdout, list(map(len, instructions)))
