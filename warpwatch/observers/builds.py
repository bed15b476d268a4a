"""Checks whether torch and each loaded CUDA extension contain native code for this GPU."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence

from warpwatch.environment.arch_parser import parse_archs, parse_capability
from warpwatch.environment.architectures import Arch, BuildFit, build_warning, check_build
from warpwatch.model.findings import Compatibility
from warpwatch.model.json_values import Json
from warpwatch.model.result import Kernel
from warpwatch.ranks.agreement import on_any_rank

from .extensions import Extension, ExtensionScanner

Origins = dict[str, set[str]]
"""For each kernel, the files on the native stack when it was launched."""


class BuildInspector:
    """Reports on the builds loaded in this process. `machine` is `current_machine()`."""

    def __init__(self, machine: Mapping[str, Json]) -> None:
        self._capability = parse_capability(machine["compute_capability"])
        self._torch_name = f"torch {machine['torch']}"
        self._cuda = machine["cuda"]
        self._torch_fit: BuildFit | None = None
        if archs := " ".join(machine["arch_list"]):  # A torch built from source may list none.
            self._torch_fit = self._fit_of(parse_archs(archs))
        self._extensions = ExtensionScanner()

    @property
    def torch_runs(self) -> bool:
        return not self._torch_fit or self._torch_fit.compatibility != "none"

    def extensions(self) -> dict[str, list[str]]:
        """Returns the architectures in each loaded extension, for a result's environment."""
        return {self._name_of(e): list(map(str, e.archs)) for e in self._extensions.loaded()}

    def unusable_warnings(self) -> list[str]:
        """Returns a warning for each build that has no code for this GPU."""
        return self._warnings("none", self._extensions.loaded())

    def compatibility_of(
        self, kernels: Iterable[Kernel] | None, find_origins: Callable[[], Origins] = dict
    ) -> tuple[Compatibility | None, list[str]]:
        """Returns whether a call ran natively, and a warning for each build that ran from PTX.

        `kernels` are those that the call launched. If they are None, all extensions count.
        `find_origins` is called only if a build that runs from PTX has a kernel of such a name.
        """
        used = self._extensions.loaded()
        if kernels is not None:
            # Every extension has the words Memcpy and Memset, in the names of CUDA's functions.
            names = [kernel.name for kernel in kernels if not kernel.is_copy]
            from_ptx = (e for e in used if self._fit_of(e.archs).compatibility == "ptx")
            used = [extension for extension in from_ptx if extension.defines_any(names)]
            origins = find_origins() if on_any_rank(used) else {}
            used = [e for e in used if e.defines_any(self._may_be_from(e, names, origins))]
        if warnings := self._warnings("ptx", used):
            return "ptx", warnings
        return ("native" if self._torch_fit else None), []

    def _may_be_from(self, extension: Extension, kernels: list[str], origins: Origins) -> list[str]:
        """Leaves out the kernels that another binary with GPU code has launched."""
        with_gpu_code = {other.path for other in self._extensions.loaded()}

        def is_foreign(files: set[str]) -> bool:
            has_other = any(f in with_gpu_code or f.endswith("/libtorch_cuda.so") for f in files)
            return has_other and extension.path not in files

        return [name for name in kernels if not is_foreign(origins.get(name, set()))]

    def _name_of(self, extension: Extension) -> str:
        """Returns the shortest ending of the path that is unique. Many extensions are `_C.so`."""
        others = [other.path for other in self._extensions.loaded() if other is not extension]
        parts = extension.path.split(os.sep)
        endings = (os.sep.join(parts[-count:]) for count in range(1, len(parts) + 1))
        return next(e for e in endings if not any(other.endswith(os.sep + e) for other in others))

    def _fit_of(self, archs: Sequence[Arch]) -> BuildFit:
        return check_build(archs, self._capability, os.environ, self._cuda)

    def _warnings(self, kind: Compatibility, extensions: Iterable[Extension]) -> list[str]:
        """Returns a warning for each build, of torch or an extension, that fits in this way."""
        fits = {self._torch_name: self._torch_fit} if self._torch_fit else {}
        fits |= {self._name_of(e): self._fit_of(e.archs) for e in extensions}
        return [build_warning(name, fit) for name, fit in fits.items() if fit.compatibility == kind]
