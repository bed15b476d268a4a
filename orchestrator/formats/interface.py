"""The interface of a file format that can be imported.

To add a format called `my-tool`, write `readers/my_tool.py` with `READER = Reader(...)`, and add
"my-tool" to `Format` in model/file_formats.py.

A JSON reader passes `File.document` to `json_records.validate`, as `readers/pytest_benchmark.py`
does. A CSV reader uses `File.sheet`: its `header`, and `rows()` for each row's line number and
cells, as `readers/tritonbench.py` does. Any other reader can use `File.lines()`. To tell the user
what was assumed or left out, call `File.note`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from warpwatch_orchestrator.spec.hints import Hints

from .files import File
from .rows import ImportedRow


@dataclass(frozen=True)
class Reader:
    """How to recognize and read one file format."""

    recognizes: Callable[[File], bool]
    """True if the file has this format. Formats are tried in the order of `Format`.

    Look at `File.has_json_keys`, `File.column_names` or `File.head`, which work on any file.
    With `--format`, this is not called, so `read` must check the file by itself.
    """
    read: Callable[[File, Hints], Iterator[ImportedRow]]
    """Yields a row for each cell of each run. Raises `BadInput` with the place and the cause.

    It may be called twice for one file, and must yield the same rows both times.
    """
    is_sheet: bool = False
    """True for CSV. People edit its headers, so an import matches them in any letter case."""
    needs_device: bool = True
    """False to import rows that name no device as "unknown GPU", instead of requiring --device."""
    keeps_old_runs: bool = False
    """True if the tool adds to a file that has other machines' runs. A spec's command then reports
    only the file's latest run."""
