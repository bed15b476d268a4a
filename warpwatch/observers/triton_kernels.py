"""What each Triton kernel was compiled for, and what it asks of the card."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from warpwatch.observers.patching import after_each
from warpwatch.records import TritonKernel

_BYTES_A_WORD = 4


@contextmanager
def triton_kernels() -> Iterator[list[TritonKernel]]:
    """Lists those launched in the block, Inductor's too. Autotuning must be over by then."""
    found: list[TritonKernel] = []

    def add(name: str, capability: int, launched: Any, shared_memory: int, tf32: bool) -> None:
        target = sys.modules["triton.backends.nvidia.compiler"].sm_arch_from_capability(capability)
        spills = launched.n_spills * _BYTES_A_WORD
        kernel = TritonKernel(name, target, launched.n_regs, spills, shared_memory, tf32)
        if kernel not in found:
            found.append(kernel)

    def note_own(_: Any, compiled: Any) -> None:
        built = compiled.metadata
        add(
            compiled.name, built.target.arch, compiled, built.shared, ".tf32" in compiled.asm["ptx"]
        )

    def note_inductors(tuner: Any, _: Any) -> None:
        (chosen,) = tuner.launchers
        name = tuner.inductor_meta["kernel_name"]
        add(name, tuner.device_props.cc, chosen, chosen.shared, tf32=False)

    with ExitStack() as stack:
        if jit := sys.modules.get("triton.runtime.jit"):
            stack.enter_context(after_each(jit.JITFunction, "run", note_own))
        if inductor := sys.modules.get("torch._inductor.runtime.triton_heuristics"):
            stack.enter_context(after_each(inductor.CachingAutotuner, "run", note_inductors))
        yield found
