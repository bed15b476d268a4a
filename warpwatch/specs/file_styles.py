"""Tells from a Python file's text, without running it, in which style it is written."""

import codecs
import re
from pathlib import Path
from typing import Literal

from warpwatch.model.errors import BadInput
from warpwatch.model.source_options import ProgramStyle

FileStyle = ProgramStyle | Literal["decorated", "perf_report"]

_IMPORT = re.compile(
    rb"(?:^|[;:])[ \t]*(?:import\s[^\n#]*\bwarpwatch\b|from\s+warpwatch\b)", re.MULTILINE
)
_DECORATOR = re.compile(rb"@(?!mark\.)\w+\.benchmark\b")
_PERF_REPORT = re.compile(rb"\bperf_report(\s*\(|\s+as\b)")
_TEST = re.compile(rb"^[ \t]*def test\w*\(", re.MULTILINE)
_TAKES_THE_FIXTURE = re.compile(rb"\bdef \w+\((?:[^()]{0,2000}[,\s])?benchmark\s*[,:)]")
_MAIN_GUARD = re.compile(rb"^if __name__\s*==", re.MULTILINE)


def style_of(path: Path) -> FileStyle:
    text = _read(path)
    if _PERF_REPORT.search(text):
        return "perf_report"
    if _DECORATOR.search(text):
        return "decorated"
    if _has_tests(path, text):
        return "pytest"
    return "decorated" if _IMPORT.search(text) else "script"


def uses_warpwatch(path: Path) -> bool:
    text = _read(path)
    return bool(_IMPORT.search(text) or _DECORATOR.search(text))


def is_pytest_file(path: Path) -> bool:
    return _has_tests(path, _read(path))


def _has_tests(path: Path, text: bytes) -> bool:
    """A test may get `benchmark` through a fixture in `conftest.py`, so its name counts too."""
    is_named_so = path.name.startswith("test_") or path.name.endswith("_test.py")
    is_only_for_pytest = is_named_so and not (_MAIN_GUARD.search(text) or _IMPORT.search(text))
    return bool(_TEST.search(text)) and (
        is_only_for_pytest or bool(_TAKES_THE_FIXTURE.search(text))
    )


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes().removeprefix(codecs.BOM_UTF8) if path.is_file() else b""
    except OSError as error:
        raise BadInput(f"{path}: cannot read it: {error.strerror}.") from None
