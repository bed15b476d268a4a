"""A temporary file that holds the checked lines of exports until they are stored.

Parsing and validating a line takes several times as long as reading it back from here.
"""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from warpwatch.model.json_values import Json, canonical_json
from warpwatch.model.result import Kernel
from warpwatch_orchestrator.formats.export_lines import ResultLine
from warpwatch_orchestrator.formats.export_reader import cell_identity, read_export
from warpwatch_orchestrator.formats.files import File
from warpwatch_orchestrator.store.imports.bulk_loader import ResultDetails, as_new_result
from warpwatch_orchestrator.store.sql.raw_inserts import time_as_text

Line = tuple[str, Any]
"""A line's key and its record."""

_DETAIL_KEYS = frozenset(ResultDetails.__dataclass_fields__)
_PLAIN_RESULTS_PER_BLOCK = 1000

_cached_time_as_text = lru_cache(maxsize=1024)(time_as_text)


class SpooledExport(NamedTuple):
    """One export in the spool."""

    name: str
    results: int
    start: int
    """The offset of its first block. `end` is the offset after its last."""
    end: int


class ExportSpool:
    """Call `add` for each export, then read its `lines`, then `close`."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (`close` closes it)
        self.exports: list[SpooledExport] = []

    def close(self) -> None:
        self._file.close()

    def add(self, file: File) -> None:
        """Raises `BadInput` unless the whole export can be stored."""
        start, results = self._file.tell(), 0
        for block in _blocks(read_export(file)):
            results += sum(kind == "result" for kind, _ in block)
            pickle.dump(block, self._file)
        self.exports.append(SpooledExport(file.name, results, start, self._file.tell()))

    def lines(self, export: SpooledExport) -> Iterator[Line]:
        """Yields the lines, without those of environments. A result's record is a `NewResult`."""
        offset = export.start
        while offset < export.end:
            self._file.seek(offset)
            block, offset = pickle.load(self._file), self._file.tell()
            for kind, record in block:
                yield kind, as_new_result(record) if kind == "result" else record


def _blocks(lines: Iterable[Line]) -> Iterator[list[Line]]:
    """Groups the lines. One that may be large ends its block, so that memory stays bounded."""
    block: list[Line] = []
    environments: dict[str, str] = {}
    for kind, record in lines:
        if kind == "environment":
            environments[record["id"]] = canonical_json(record["facts"])
            continue
        block.append((kind, _result_fields(record, environments) if kind == "result" else record))
        may_be_large = kind != "result" or "samples" in record or "log" in record
        if may_be_large or len(block) == _PLAIN_RESULTS_PER_BLOCK:
            yield block
            block = []
    yield block


def _result_fields(line: ResultLine, environments: dict[str, str]) -> tuple[Json, ...]:
    """The fields of a `NewResult`, as plain tuples, which are pickled much faster."""
    values = [
        (
            name,
            m["unit"],
            m.get("better"),
            float(m["value"]),
            m.get("margin"),
            m.get("method", ""),
            m.get("mark"),
            m.get("pin"),
        )
        for name, m in line.get("metrics", {}).items()
    ]
    return (
        tuple(cell_identity(line)),
        line.get("position"),
        line["status"],
        line.get("reason"),
        line.get("timer"),
        _cached_time_as_text(line["measured_at"]),
        environments[line["environment"]],
        values,
        None if _DETAIL_KEYS.isdisjoint(line) else _details(line),
        line["attempt"],
        line["purpose"],
    )


def _details(line: ResultLine) -> ResultDetails:
    details: Json = {name: line.get(name) for name in _DETAIL_KEYS.intersection(line)}
    if "history_in" in line:
        details["history_in"] = cell_identity(line["history_in"])
    if "kernels" in line:
        details["kernels"] = [Kernel.from_list(*item) for item in line["kernels"]]
    if "findings" in line:
        details["findings"] = {name: v for name, v in vars(line["findings"]).items() if v}
    return ResultDetails(**details)
