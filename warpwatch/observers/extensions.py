"""Finds the CUDA extensions that this process has loaded, and the architectures in each."""

import ctypes
import mmap
import os
import re
import struct
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch

from warpwatch.devices.mapped_code import mapped_code
from warpwatch.environment.architectures import Arch
from warpwatch.environment.cuobjdump import architectures_in
from warpwatch.environment.elf_sections import read_sections
from warpwatch.model.errors import BadInput, NoVerdict

_TORCH = os.path.join(os.path.dirname(os.path.realpath(torch.__file__)), "")
_VENDOR_LIBRARIES = re.compile(
    r"/lib(cu(da(rt)?\b|blas|dnn|fft|rand|solver|sparse|pti|file|tensor)|nccl|npp|nv(idia|rtc|shmem|jpeg"
    r"|JitLink|perf)|triton\b)[\w.-]*\.so[.\d]*$"
)
_GPU_CODE_SECTION = ".nv_fatbin"

_LOADS_OFFSET = 32  # The offset of `dlpi_adds` in `dl_phdr_info`.
_Visitor = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p)


@dataclass(frozen=True)
class Extension:
    """A binary that contains GPU code, and is not part of torch or of NVIDIA's libraries."""

    path: str
    archs: list[Arch]
    _defines: dict[str, bool] = field(default_factory=dict)

    def defines_any(self, kernels: Iterable[str]) -> bool:
        """True if the binary defines any of these mangled kernel names.

        It searches the file for the names, which a binary keeps as text to register its kernels.
        """
        kernels = list(kernels)
        if new := [name for name in kernels if name not in self._defines]:
            with suppress(OSError), open(self.path, "rb") as file, _mapped(file) as contents:
                self._defines.update({n: contents.find(f"{n}\0".encode()) >= 0 for n in new})
        return any(map(self._defines.get, kernels))


class ExtensionScanner:
    """Inspects each loaded library once."""

    def __init__(self) -> None:
        self._by_path: dict[str, Extension | None] = {}
        self._loads = -1

    def loaded(self) -> list[Extension]:
        """Returns the extensions loaded so far. The list is empty if cuobjdump is missing."""
        if (loads := _count_loads()) != self._loads:
            self._loads = loads
            for _, path in mapped_code():
                if path not in self._by_path:
                    self._by_path[path] = inspect_binary(path)
        return [extension for extension in self._by_path.values() if extension]


def inspect_binary(path: str) -> Extension | None:
    """Returns the file as an `Extension`, or None if it is not one or cannot be read."""
    if path.startswith(_TORCH) or _VENDOR_LIBRARIES.search(path):
        return None
    with suppress(OSError, ValueError, IndexError, struct.error, BadInput, NoVerdict):
        if _has_gpu_code(path):
            return Extension(path, architectures_in(path))
    return None


def _has_gpu_code(path: str) -> bool:
    """A quick filter: running cuobjdump on every loaded library would take seconds."""
    with open(path, "rb") as file, _mapped(file) as contents:
        return any(section.name == _GPU_CODE_SECTION for section in read_sections(contents))


def _mapped(file: Any) -> mmap.mmap:
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _count_loads() -> int:
    """Counts the libraries ever loaded. This is much quicker than reading /proc/self/maps."""
    counts = []

    def visit(library: int, *_: int) -> int:
        counts.append(ctypes.c_uint64.from_address(library + _LOADS_OFFSET).value)
        return 1  # Stops the iteration, because every library reports the same count.

    ctypes.PyDLL(None).dl_iterate_phdr(_Visitor(visit), None)
    return counts[0]
