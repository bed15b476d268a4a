"""The folders on a node that jobs' code runs from. Each is made once, and reused."""

import os
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from warpwatch import suites
from warpwatch.errors import NoVerdict
from warpwatch.home import state_folder
from warpwatch.provenance import Provenance
from warpwatch.records import digest
from warpwatch.specs import uploads
from warpwatch_workers.environ import of_this_node
from warpwatch_workers.sources.commands import locked
from warpwatch_workers.sources.interpreters import Interpreter, python_of
from warpwatch_workers.sources.mirrors import Mirror

_KEPT = 8
_SAFE_SECONDS = 86_400


@dataclass(frozen=True)
class Upload:
    files: uploads.Files


@dataclass(frozen=True)
class Checkout:
    url: str
    sha: str
    build: str | None
    build_seconds: float


Code = Upload | Checkout | None
"""None stands for files that are already on the node, at their absolute paths."""


@dataclass(frozen=True)
class Workspace:
    root: str | None
    python: str | None

    def path_of(self, relative: str) -> str:
        if not self.root or relative.startswith(suites.PREFIX):
            return relative
        return os.path.normpath(os.path.join(self.root, relative))

    def without_root(self, text: str) -> str:
        """With its paths as whoever sent the job knows them."""
        if not self.root:
            return text
        return text.replace(self.root + os.sep, "").replace(self.root, "the job's top folder")

    def touch(self) -> None:
        """Marks it as in use."""
        if self.root:
            with suppress(OSError):
                os.utime(Path(self.root).with_name("ready"))


Workspaces = dict[str | None, Workspace]
"""By the `python` that a variant names."""


def resolve(
    url: str, ref: str | None, tracked: str | None, environ: Mapping[str, str] | None
) -> Provenance:
    try:
        return Mirror(url, of_this_node(environ)).resolve(ref, tracked)
    except OSError as error:
        raise NoVerdict(f"cannot keep a copy of {url}: {error}") from None


def prepare(
    code: Code, pythons: Sequence[str | None], environ: Mapping[str, str] | None
) -> Workspaces:
    try:
        return {python: _prepare(code, python, of_this_node(environ)) for python in pythons}
    except OSError as error:
        raise NoVerdict(f"cannot write the job's files: {error}") from None


def _prepare(code: Code, python: str | None, environ: Mapping[str, str]) -> Workspace:
    shelf = state_folder(environ) / "sources" / "workspaces"
    if isinstance(code, Checkout) and code.build:
        interpreter = Interpreter(python, environ)
        # A build writes in its checkout, so each interpreter has one of its own.
        folder = shelf / digest([code.url, code.sha, code.build, interpreter.identity], 24)
        _make_once(folder, partial(_build, code, interpreter, environ))
        return Workspace(str(folder / "code"), python_of(folder / "layer"))
    if python:
        interpreter = Interpreter(python, environ)
        interpreter.require_torch()
        python = interpreter.path
    if code is None:
        return Workspace(None, python)
    if isinstance(code, Upload):
        folder = shelf / digest(code.files, 24)
        _make_once(folder, partial(_write, code.files))
    else:
        folder = shelf / digest([code.url, code.sha], 24)
        _make_once(folder, partial(Mirror(code.url, environ).check_out, code.sha))
    return Workspace(str(folder / "code"), python)


def _write(files: uploads.Files, root: Path) -> None:
    uploads.check(files)
    root.mkdir()
    for name, entry in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(uploads.contents(entry))
        if isinstance(entry, Mapping) and entry.get("executable"):
            path.chmod(0o755)


def _build(
    code: Checkout, interpreter: Interpreter, environ: Mapping[str, str], root: Path
) -> None:
    Mirror(code.url, environ).check_out(code.sha, root)
    interpreter.build(code.build or "", root, root.with_name("layer"), code.build_seconds)


def _make_once(folder: Path, make: Callable[[Path], None]) -> None:
    """In place, because builds write down absolute paths. `ready` comes last."""
    with locked(folder):
        if is_new := not (folder / "ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder / "code")
        (folder / "ready").touch()
    if is_new:
        _evict(folder.parent)


def _evict(shelf: Path) -> None:
    """Keeps the few that were used last, and all that were used within a day."""
    folders = sorted(filter(Path.is_dir, shelf.iterdir()), key=_last_used, reverse=True)
    for folder in folders[_KEPT:]:
        if time.time() - _last_used(folder) > _SAFE_SECONDS:
            with locked(folder):
                if time.time() - _last_used(folder) > _SAFE_SECONDS:
                    (folder / "ready").unlink(missing_ok=True)
                    shutil.rmtree(folder, ignore_errors=True)


def _last_used(folder: Path) -> float:
    for path in (folder / "ready", folder):
        with suppress(OSError):
            return path.stat().st_mtime
    return time.time()
