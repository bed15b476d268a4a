"""Keeps the files that a script writes away from the user's own.

A script runs several times, and most of those runs give it made-up times for the calls that they
leave out. So its reports go to a scratch folder, where the script itself can read them back. This
covers files that Python opens, but not those that native code or another process writes.
"""

import builtins
import io
import os
import shutil
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from pathlib import Path
from typing import IO, Any
from weakref import WeakSet

import torch

from warpwatch.repository import git

from .output_rule import OutputRule, is_called_for_a_cache

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


class OutputFiles:
    """While it is entered, writes to outputs go to `scratch`. `OutputRule` says what is one."""

    def __init__(
        self, root: Path, directory: Path, scratch: Path, is_timing: Callable[[], bool] | None
    ) -> None:
        self._root, self._scratch = root.resolve(), scratch
        self._rule = OutputRule([self._root, directory.resolve()], scratch.resolve(), is_timing)
        self._open_files: WeakSet[IO[Any]] = WeakSet()
        self._created_links: list[Path] = []
        self._copies: dict[Path, Path] = {}
        """For each redirected file, its place in `scratch`. Nothing is there if it was deleted."""
        self._created_folders: list[Path] = []
        self._deleted_folders: set[Path] = set()
        self._originals: list[tuple[Any, str, Any]] = []
        self._busy_threads: set[int] = set()
        """The threads that are running this class's own file operations."""

    def __enter__(self) -> "OutputFiles":
        for owner in (builtins, io):
            self._replace(owner, "open", self._open)
        self._replace(os, "open", self._open_descriptor)
        for name in ("stat", "lstat", "access"):
            self._replace(os, name, self._read)
        self._replace(os, "listdir", self._list)
        for name in ("remove", "unlink", "truncate", "chmod", "utime"):
            self._replace(os, name, self._change)
        for name in ("rename", "replace"):
            self._replace(os, name, self._move)
        self._replace(os, "mkdir", self._make_folder)
        self._replace(os, "symlink", self._link)
        self._replace(subprocess.Popen, "__init__", self._start_process)
        self._replace(shutil, "rmtree", self._delete_folder)
        # These two write in native code.
        self._replace(torch, "save", self._save)
        self._replace(torch.profiler.profile, "export_chrome_trace", self._save)
        return self

    def __exit__(self, *_: object) -> None:
        for owner, name, original in self._originals:
            setattr(owner, name, original)
        for file in self._open_files:  # Python would do this when the script exits.
            with suppress(OSError, ValueError):
                file.flush()
        for link in filter(Path.is_symlink, self._created_links):
            link.unlink()
        for folder in reversed(self._created_folders):
            with suppress(OSError):  # It is not empty.
                os.rmdir(folder)

    def keep(self, in_project: bool) -> list[Path]:
        """Moves the files to their real places, except those that git would show as a change.

        Call it after the `with` block. Without `in_project`, no file in the project is kept.
        Returns the files that were not kept.
        """
        left_out = []
        for path, copy in self._copies.items():
            if not copy.is_file():
                continue
            folder = next(parent for parent in path.parents if parent.is_dir())
            is_ignored = git.query(folder, "check-ignore", "--", str(path))
            would_show = git.top_of(folder) is not None and not is_ignored
            if would_show or (path.is_relative_to(self._root) and not in_project):
                left_out.append(path)
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(copy, path)
        return left_out

    def _replace(self, owner: Any, name: str, replacement: Callable[..., Any]) -> None:
        real = getattr(owner, name)

        @wraps(real)
        def redirected(*args: Any, **kwargs: Any) -> Any:
            is_relative = any(key.endswith("dir_fd") and kwargs[key] is not None for key in kwargs)
            if threading.get_ident() in self._busy_threads or is_relative or not args:
                return real(*args, **kwargs)
            return replacement(real, *args, **kwargs)

        self._originals.append((owner, name, real))
        # A class that stores a built-in function does not bind it, and must not bind this either.
        is_built_in = type(real) is type(len)
        setattr(owner, name, wraps(real)(partial(redirected)) if is_built_in else redirected)
        for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            supported.update([getattr(owner, name)] if real in supported else [])

    def _open(self, real: Any, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if isinstance(file, int) or kwargs.get("opener"):
            return real(file, mode, *args, **kwargs)
        kwargs["opener"] = lambda path, flags: os.open(path, flags, 0o666)
        opened = real(file, mode, *args, **kwargs)
        if opened.writable():
            self._open_files.add(opened)
        return opened

    def _open_descriptor(self, real: Any, path: Any, flags: int, *args: Any, **kwargs: Any) -> Any:
        place = self._place_of(path, is_written=bool(flags & _WRITES))
        return real(place, flags, *args, **kwargs)

    def _read(self, real: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
        return real(self._place_of(path, is_written=False), *args, **kwargs)

    def _change(self, real: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
        return real(self._place_of(path, is_written=True), *args, **kwargs)

    def _link(self, real: Any, target: Any, link: Any, *args: Any, **kwargs: Any) -> None:
        real(target, link, *args, **kwargs)
        path = Path(os.path.realpath(os.path.dirname(link) or "."), os.path.basename(link))
        if self._rule.is_in_project(path) and not is_called_for_a_cache():
            self._created_links.append(path)

    def _start_process(self, real: Any, process: Any, *args: Any, **kwargs: Any) -> None:
        """Lets another program read a file that the script wrote, if its arguments name it."""
        if args and isinstance(args[0], list | tuple) and not kwargs.get("cwd"):
            args = ([self._place_of(word, is_written=False) for word in args[0]], *args[1:])
        real(process, *args, **kwargs)

    def _save(self, real: Any, saved: Any, *args: Any, **kwargs: Any) -> Any:
        places = [self._place_of(path, is_written=True) for path in args[:1]]
        return real(saved, *places, *args[1:], **kwargs)

    def _move(self, real: Any, source: Any, target: Any, **kwargs: Any) -> Any:
        if os.path.isdir(source):
            return real(source, target, **kwargs)
        places = [self._place_of(path, is_written=True) for path in (source, target)]
        if places == [source, target]:
            return real(source, target, **kwargs)
        shutil.copyfile(*places)  # The scratch folder may be on another file system.
        return os.remove(places[0])

    def _list(self, real: Any, folder: Any) -> Any:
        if not (self._copies and isinstance(folder, str | os.PathLike)):
            return real(folder)
        resolved = Path(os.path.realpath(folder))
        exists = {p.name: c.exists() for p, c in self._copies.items() if p.parent == resolved}
        return [name for name in dict.fromkeys([*real(folder), *exists]) if exists.get(name, True)]

    def _make_folder(self, real: Any, folder: Any, *args: Any, **kwargs: Any) -> None:
        """The folder is really created, because an empty one is no change to git."""
        path = Path(os.path.realpath(os.fsdecode(folder)))
        if path in self._deleted_folders:
            return self._deleted_folders.remove(path)
        real(folder, *args, **kwargs)
        if is_called_for_a_cache():
            self._rule.private_folders.add(path)
        elif self._rule.is_in_project(path):
            self._created_folders.append(path)
        return None

    def _delete_folder(self, real: Any, folder: Any, *args: Any, **kwargs: Any) -> None:
        path = Path(os.path.realpath(os.fsdecode(folder)))
        for copy in (copy for file, copy in self._copies.items() if file.is_relative_to(path)):
            copy.unlink(missing_ok=True)
        is_private = not self._rule.private_folders.isdisjoint([path, *path.parents])
        if is_private or not (path.is_dir() and self._rule.is_in_project(path / "file")):
            return real(folder, *args, **kwargs)  # type: ignore[no-any-return]
        for parent, _, names in os.walk(path):
            self._deleted_folders.add(Path(parent))
            for file in (Path(parent, name) for name in names):
                self._copies.setdefault(file, self._new_place(file))
        return None

    def _place_of(self, given: Any, *, is_written: bool) -> Any:
        """Returns where a file really is. The first write to an output copies it to `scratch`."""
        if not (isinstance(given, str | bytes | os.PathLike) and (is_written or self._copies)):
            return given
        self._busy_threads.add(threading.get_ident())
        try:
            path = Path(os.path.realpath(os.fsdecode(given)))
            if path not in self._copies and is_written and self._rule.is_output(path):
                self._copies[path] = self._new_place(path)
                if path.exists():
                    shutil.copyfile(path, self._copies[path])
            return str(self._copies[path]) if path in self._copies else given
        finally:
            self._busy_threads.discard(threading.get_ident())

    def _new_place(self, path: Path) -> Path:
        return self._scratch / f"{os.getpid()}-{len(self._copies)}{''.join(path.suffixes[-2:])}"
