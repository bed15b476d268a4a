"""Finding the line of the user's own code in a traceback."""

import os
import re
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path

_PACKAGE = str(Path(__file__).parents[1])
_SUITES = os.path.join(_PACKAGE, "suites", "")
_LIBRARIES = (sysconfig.get_path("stdlib") + os.sep, _PACKAGE + os.sep, "<")
_DUMPED_FRAME = re.compile(r'^  File "(.+)", line (\d+) in ', re.MULTILINE)


def is_users(file: str) -> bool:
    if file.startswith(_SUITES):
        return True
    return not file.startswith(_LIBRARIES) and not re.search("/(site|dist)-packages/", file)


def show_place(file: str, line: int | str | None, directory: str) -> str:
    if file.startswith(_SUITES):
        file = f"warpwatch/suites/{file.removeprefix(_SUITES)}"
    return f"{file.removeprefix(os.path.join(directory, ''))}:{line or 1}"


def place_of_error(error: BaseException, directory: str) -> str | None:
    frames = [
        (frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    return _innermost(reversed(frames), directory)


def place_in_dump(log: str, directory: str) -> str | None:
    """From the stack that `faulthandler` prints when a process crashes or is found hanging."""
    return _innermost(_DUMPED_FRAME.findall(log), directory)


def _innermost(frames: Iterable[tuple[str, int | str]], directory: str) -> str | None:
    return next(
        (show_place(file, line, directory) for file, line in frames if is_users(file)), None
    )
