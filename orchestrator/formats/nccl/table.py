"""Parses the rows of nccl-tests' table, whose columns depend on the version and the options."""

import re
from datetime import datetime

from ..dates import parse_date_or_none
from .records import Measurement, redop_and_root

_TIMES = ("time", "cputime")
_CHECKS = ("#wrong", "error", "res")
_NUMBER = r"-?(\d+(\.\d*)?(e[-+]?\d+)?|nan|inf)"
_VALUE = re.compile(rf"{_NUMBER}|N/A|\d{{4}}-\d\d-\d\d|\d\d:\d\d:\d\d", re.ASCII)
_ROW_START = re.compile(r"\d{1,19} \d{1,19} [a-z]\w*( |$)", re.ASCII)


def starts_row(words: list[str]) -> bool:
    return bool(_ROW_START.match(" ".join(words[:3])))


def are_values(words: list[str]) -> bool:
    return all(map(_VALUE.fullmatch, words))


class Table:
    """The columns that a header names: the case, then a group of values for each placement."""

    def __init__(self, header: list[str]) -> None:
        self._has_timestamps = header[-1] == "timestamp"
        self._columns = header[:-1] if self._has_timestamps else header
        self._group_starts = [i for i, name in enumerate(self._columns) if name in _TIMES]
        self._has_root = "root" in header
        self.is_oldest_layout = header[0] == "bytes"
        """True for versions before 2019, whose times are in milliseconds."""
        self.has_deltas = "#wrong" not in header

    def parse_row(self, words: list[str]) -> list[Measurement] | None:
        """The row's measurements, or None if it is incomplete or damaged."""
        case, texts = self._split(words)
        names = self._columns[self._group_starts[0] :]
        at = parse_date_or_none(" ".join(texts[-2:])) if self._has_timestamps else None
        if self._has_timestamps:
            texts = texts[:-2] if at else []
        if not case or len(texts) != len(names):
            return None
        if not all(re.fullmatch(f"{_NUMBER}|N/A", text, re.ASCII) for text in texts):
            return None
        width, cells = len(names) // len(self._group_starts), list(zip(names, texts, strict=True))
        return [
            self._measurement(case, index > 0, dict(cells[index * width :][:width]), at)
            for index in range(len(self._group_starts))
        ]

    def parse_failed_row(self, words: list[str]) -> list[Measurement]:
        """Measurements without values, for a row during which the program failed."""
        case, _ = self._split(words)
        placements = range(len(self._group_starts))
        return [case._replace(in_place=index > 0) for index in placements] if case else []

    def _split(self, words: list[str]) -> tuple[Measurement | None, list[str]]:
        """Returns the row's case, and the words after it. Some programs leave `redop` blank."""
        size, count, type_name, *rest = words
        redop = rest.pop(0) if rest and rest[0].isalpha() and not are_values(rest[:1]) else ""
        root = rest.pop(0) if rest and self._has_root else "-1"
        if not re.fullmatch(r"-?[0-9]{1,9}", root):
            return None, []
        case = int(size), int(count), type_name, *redop_and_root(redop, int(root))
        return Measurement(*case, in_place=False, values={}, wrong=None), rest

    def _measurement(
        self, case: Measurement, in_place: bool, cells: dict[str, str], at: datetime | None
    ) -> Measurement:
        values = {name: float(text) for name, text in cells.items() if text != "N/A"}
        wrong = next((values.pop(name) for name in _CHECKS if name in values), None)
        if self.is_oldest_layout and "time" in values:
            values["time"] *= 1000
        return case._replace(in_place=in_place, values=values, wrong=wrong, at=at)
