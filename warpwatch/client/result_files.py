"""Local result files: finding and zipping those to import, and writing or reading an export."""

import gzip
import io
import json
import os
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from warpwatch.model.errors import BadInput
from warpwatch.repository import codebase, git
from warpwatch.repository.tags import TagTargets, read_tags
from warpwatch.specs.targets import files_under

if TYPE_CHECKING:
    import pandas

Paths = Sequence[str | os.PathLike[str]]

_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv", "data.js", ".gz", ".zip")
_FORMATS = {".csv": "csv", ".parquet": "parquet"}
_GZIP_LEVEL = 4


def result_files(paths: Paths) -> list[Path]:
    """Returns the files in `paths`. A folder is replaced by the result files under it."""
    files = []
    for path in map(Path, paths):
        if not path.exists():
            raise BadInput(f"{path}: no such file or folder.")
        files += _result_files_under(path) if path.is_dir() else [path]
    return files


def _result_files_under(folder: Path) -> list[Path]:
    files = [file for file in files_under(str(folder)) if file.name.lower().endswith(_SUFFIXES)]
    if not files:
        raise BadInput(f"{folder}: no file here ends in {', '.join(_SUFFIXES)}.")
    return files


def codebase_of_import(paths: Paths) -> codebase.Codebase:
    """Returns the codebase that selects the project of an import.

    It is the working directory's git repository, or else the first file's. Outside git it is the
    working directory, without the result files. They are often written to a new folder each night,
    and that must not start a new project.
    """
    files = result_files(paths)
    if folder := _folder_in_git(files):
        return codebase.of_folders([folder], map(str, files))
    return codebase.of_working_directory()


def tags_of_import(paths: Paths) -> TagTargets:
    """Returns the tags of the repository that `codebase_of_import` describes."""
    folder = _folder_in_git(result_files(paths))
    return read_tags(folder) if folder else {}


def _folder_in_git(files: Sequence[Path]) -> Path | None:
    return next(filter(git.top_of, (Path.cwd(), *(file.parent for file in files[:1]))), None)


@contextmanager
def as_one_file(paths: Paths) -> Iterator[tuple[Path, str]]:
    """Yields one file to upload, and its name. Several files are put in a temporary zip.

    The zip includes the `.bin` files in which nvbench stores its samples.
    """
    files = result_files(paths)
    samples = {file: sorted(Path(f"{file}-bin").glob("*.bin")) for file in files}
    if len(files) == 1 and not samples[files[0]]:
        yield files[0], files[0].name
        return
    with tempfile.TemporaryDirectory() as folder:
        zipped = Path(folder, "results.zip")
        with zipfile.ZipFile(zipped, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            top = os.path.commonpath([file.absolute().parent for file in files])
            for path in dict.fromkeys(p for file in files for p in (file, *samples[file])):
                if path.suffix.lower() == ".zip":
                    raise BadInput(f"{path}: a zip cannot be sent together with other files.")
                archive.write(path, os.path.relpath(path, top))
        yield zipped, zipped.name


def format_for(path: Path | None) -> str:
    """Returns the export format that a file's suffix implies. The default is jsonl."""
    suffix = Path(path.name.removesuffix(".gz")).suffix.lower() if path else ""
    return _FORMATS.get(suffix, "jsonl")


def write_atomically(path: Path, chunks: Iterable[bytes]) -> None:
    """Writes a file under a temporary name, and then renames it. A `.gz` file is gzipped."""
    try:
        if path.exists() and not path.is_file():  # A pipe or a device must not be replaced.
            _write(path, chunks)
            return
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            partial = Path(folder, path.name)
            _write(partial, chunks)
            partial.replace(path)
    except OSError as error:
        raise BadInput(f"{path}: cannot write it: {error.strerror}.") from None


def _write(path: Path, chunks: Iterable[bytes]) -> None:
    with gzip.open(path, "wb", _GZIP_LEVEL) if path.suffix == ".gz" else path.open("wb") as file:
        file.writelines(chunks)


def as_dataframe(parquet: bytes) -> "pandas.DataFrame":
    """Reads a Parquet export, and expands its `params` column into one column for each axis."""
    import pandas

    table = pandas.read_parquet(io.BytesIO(parquet))
    parsed = {text: json.loads(text) for text in table["params"].unique()}
    axes = pandas.DataFrame([parsed[text] for text in table.pop("params")], table.index)
    return table.join(axes.convert_dtypes().add_prefix("params."))
