"""Finds the top folder of the project that a benchmark file belongs to."""

from pathlib import Path

from warpwatch.model.source_options import ProgramStyle

ROOT_MARKER = ".warpwatch-root"
"""An empty file that marks the top folder in an upload, which has no `.git`."""
PACKAGING_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
PYTEST_FILES = ("pytest.ini", ".pytest.ini", "pytest.toml", "tox.ini", "conftest.py")


def project_root(file: Path, directory: Path, style: ProgramStyle | None = None) -> Path:
    """Returns the top of the repository, or else the nearest folder with a packaging file.

    With neither, it is the file's folder. For a pytest file it is then the working directory
    `directory`, as in pytest's own node ids.
    """
    for names in ((".git", ROOT_MARKER), PACKAGING_FILES):
        if found := next((folder for folder in file.parents if _has_any(folder, names)), None):
            return found
    return directory if style == "pytest" and file.is_relative_to(directory) else file.parent


def folders_up_to(file: Path, root: Path) -> list[Path]:
    """Returns the file's folder and those above it, ending with `root`."""
    return [folder for folder in file.parents if folder.is_relative_to(root)]


def import_roots(file: Path, root: Path, directory: Path) -> list[Path]:
    """Returns the folders from which the project's packages import if it is not installed."""
    nested = [folder for folder in folders_up_to(file, root) if _has_any(folder, PACKAGING_FILES)]
    tops = [*nested, root, *([directory] if file.is_relative_to(directory) else [])]
    candidates = (path for top in dict.fromkeys(tops) for path in (top, top / "src"))
    return [path for path in candidates if path.is_dir()]


def _has_any(folder: Path, names: tuple[str, ...]) -> bool:
    return any((folder / name).exists() for name in names)
