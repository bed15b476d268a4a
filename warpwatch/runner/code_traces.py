"""Records which modules, libraries and programs a cell or a command loaded, as its `CodeUsed`.

Only backfills and A/B rounds need this. `code_origins.py` says why.
"""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from warpwatch.devices.mapped_code import mapped_code
from warpwatch.model.batch import CODE_USED, Batch
from warpwatch.model.json_encoding import encode
from warpwatch.model.json_values import Json
from warpwatch.repository.elf import is_elf
from warpwatch.sources.loader import module_files
from warpwatch.specs.commands import named_paths

from .code_origins import CodeOrigins

# The lines that LD_DEBUG=files prints for each library and each program.
_LOADED = re.compile(r"\t(calling init|initialize program): (.+)")
_LIBRARY = re.compile(r"\.so[.\d]*$")
_QUOTED_PATH = re.compile(r"""["'](/[\w./+-]+)["' ]""")


class CommandTrace:
    """Sets a shell command's environment so that its processes can be traced.

    Its Python processes import from the checkout, as a benchmark file does. If traced, they also
    list their modules, and the dynamic loader lists every program and library. The lists are
    written to `folder`, which must be temporary.
    """

    def __init__(self, batch: Batch, environ: Mapping[str, str], folder: Path) -> None:
        self._batch, self._folder = batch, folder
        self._origins = CodeOrigins(batch) if batch.traces_code else None
        self.environ = dict(environ)
        """The variables to run the command with."""
        if batch.redirect or batch.traces_code:
            start_up = Path(__file__).with_name("command_start_up.py")
            (folder / "sitecustomize.py").symlink_to(start_up)
            (folder / "redirect.json").write_bytes(encode(batch.redirect))
            paths = filter(None, [str(folder), environ.get("PYTHONPATH")])
            self.environ["PYTHONPATH"] = os.pathsep.join(paths)
        if batch.traces_code:
            self.environ |= {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(folder / "loader")}

    def facts(self) -> dict[str, Json]:
        """Returns the entry for the result's environment. Call it after the command has ended."""
        if not self._origins:
            return {}
        line, directory = self._batch.command or "", self._batch.directory
        loaded = set(_LOADED.findall(self._read("loader.*")))
        inputs = self._existing_files([*named_paths(line, directory)])
        started = [name for event, name in loaded if event == "initialize program"]
        with suppress(ValueError):  # The loader does not see scripts and static programs.
            started += shlex.split(line)[:1]
        programs = self._existing_files([self._find_on_path(name) for name in started])
        programs |= {path for path in inputs if os.access(path, os.X_OK) and not Path(path).suffix}
        libraries = self._existing_files(
            [name for event, name in loaded if event == "calling init"]
        )
        lines = self._read("modules.*").splitlines()
        modules = {path for path in lines if not Path(path).is_relative_to(self._folder)}
        return {CODE_USED: vars(self._origins.describe(modules, libraries, programs, inputs))}

    def _read(self, pattern: str) -> str:
        return "\n".join(file.read_text(errors="replace") for file in self._folder.glob(pattern))

    def _find_on_path(self, name: str) -> str:
        return name if "/" in name else shutil.which(name, path=self.environ["PATH"]) or name

    def _existing_files(self, names: list[str]) -> set[str]:
        paths = (os.path.realpath(os.path.join(self._batch.directory, name)) for name in names)
        return set(filter(os.path.isfile, paths))


class CellTrace:
    """Traces the cells that run in this process. Create it before their file is imported."""

    def __init__(self, batch: Batch) -> None:
        self._origins, self._source = CodeOrigins(batch), batch.source
        self._loaded: tuple[int, set[str]] | None = None
        self._facts: dict[str, Json] = {}

    def facts(self) -> dict[str, Json]:
        """Returns the entry for a result's environment, recomputed only if more was loaded."""
        paths = (path.removesuffix(" (deleted)") for _, path in mapped_code())
        libraries = set(filter(_LIBRARY.search, paths))
        loaded = (len(sys.modules), libraries)
        if loaded != self._loaded:
            used = self._origins.describe(module_files(), libraries, self._named_programs())
            self._loaded, self._facts = loaded, {CODE_USED: vars(used)}
        return self._facts

    def _named_programs(self) -> list[str]:
        """Returns the programs that the benchmark file names by absolute path, and so may run."""
        with suppress(OSError):  # A built-in suite has no path.
            paths = _QUOTED_PATH.findall(Path(self._source).read_text(errors="replace"))
            programs = (path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK))
            return [os.path.realpath(path) for path in programs if is_elf(path)]
        return []
