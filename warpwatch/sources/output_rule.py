"""Tells the reports that a script writes from the caches and build files that it needs."""

import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType

from warpwatch.authoring.source_locations import is_user_file

_REPORT = re.compile(r"\.(csv|tsv|jsonl?|txt|md|html|xlsx|parquet|png|jpg|svg|pdf|pkl|np[yz]|yaml)")
# A compiler in another process has to find these where they were written.
_BUILD_FILE = re.compile(r"\.(py|c|cc|cpp|cu|cuh|h|hpp|ninja|so|lock)")
_CACHE_FOLDER = re.compile(r"\..*|build|__pycache__")
_NEVER_OUTPUTS = re.compile(r"^/(dev|proc|sys)/|/(site-packages|\.git)/")
_CACHE_WRITERS = re.compile(
    r"torch\.(_inductor|_dynamo(?!\.eval_frame)|_functorch|utils\.cpp_extension)"
    r"|triton\.(runtime|compiler|backends)|tempfile|filelock|_pytest\.pathlib"
)


class OutputRule:
    def __init__(
        self, project_folders: list[Path], scratch: Path, is_timing: Callable[[], bool] | None
    ) -> None:
        """`is_timing` is true during a timed call. If it is None, only the project has outputs."""
        self._project_folders, self._is_timing = project_folders, is_timing
        self.private_folders = {scratch}
        """Temporary folders and caches that this run has created."""

    def is_output(self, path: Path) -> bool:
        """True if the file that the calling code is about to write is an output."""
        if not self.private_folders.isdisjoint(path.parents) or _NEVER_OUTPUTS.search(str(path)):
            return False
        is_a_file = path.parent.is_dir() and (path.is_file() or not path.exists())
        if not is_a_file or _BUILD_FILE.fullmatch(path.suffix) or is_called_for_a_cache():
            return False
        is_report = bool(_REPORT.fullmatch(path.suffix.lower()))
        if any(map(path.is_relative_to, self._project_folders)):
            return is_report or self.is_in_project(path)
        # What a timed call writes elsewhere is its work, and holds no time that was made up.
        if not self._is_timing or self._is_timing() or _is_in_a_cache(path):
            return False
        return is_report or _is_called_by_the_user()

    def is_in_project(self, path: Path) -> bool:
        """True for a path in the project, other than in a hidden folder or a build folder."""
        tops = filter(path.is_relative_to, self._project_folders)
        return any(not _is_in_a_cache(path.relative_to(top)) for top in tops)


def is_called_for_a_cache() -> bool:
    """True if a library is writing to its own cache or temporary files."""
    return any(_CACHE_WRITERS.match(_module_of(frame)) for frame in _callers())


def _is_called_by_the_user() -> bool:
    """True if the nearest caller outside the standard library and warpwatch is the user's code."""
    for frame in _callers():
        package = _module_of(frame).partition(".")[0]
        if package != "warpwatch" and package not in sys.stdlib_module_names:
            return is_user_file(frame.f_code.co_filename)
    return False


def _is_in_a_cache(path: Path) -> bool:
    return any(map(_CACHE_FOLDER.fullmatch, path.parent.parts))


def _callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
