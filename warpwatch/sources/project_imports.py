"""Makes a project that is not installed importable from its root or its `src/` folder."""

import importlib.metadata
import re
import sys
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from warpwatch.repository.project_root import import_roots


def allow_project_imports(file: Path, root: Path) -> None:
    """The project comes last in each search, so a copy that is installed is still preferred."""
    folders = import_roots(file, root, Path.cwd())
    sys.path += [str(folder) for folder in folders if str(folder) not in sys.path]
    for folder in folders:
        # pip would refuse a file that cannot be read, but the project may import without it.
        with suppress(OSError, ValueError, KeyError):
            project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
            version = project.get("version", "0")
            sys.meta_path.append(_UninstalledProject(folder, project["name"], version))


class _UninstalledProject(importlib.metadata.Distribution):
    """Answers `importlib.metadata.version(NAME)`, which many projects call when they are imported.

    It is both the distribution and the finder that finds it.
    """

    def __init__(self, folder: Path, name: str, version: str) -> None:
        self._folder, self._project_name, self._version = folder, name, version

    def read_text(self, filename: str) -> str | None:
        metadata = f"Metadata-Version: 2.1\nName: {self._project_name}\nVersion: {self._version}\n"
        return metadata if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        return self._folder / path

    def find_spec(self, *_: Any, **__: Any) -> None:
        return None

    def find_distributions(self, context: Any) -> Iterator["_UninstalledProject"]:
        if _normalized(context.name or "") == _normalized(self._project_name):
            yield self


def _normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
