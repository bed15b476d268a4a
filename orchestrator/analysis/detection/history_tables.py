"""Applies the marks of many histories at once, and gives the tables that `screen` computes on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from warpwatch_orchestrator.model.history import HISTORY_DEPTH, History

from .screen import OUTLIER_DEPTH, Flags, Floats, last_columns, table_of

_UNMARKED, _START, _OUTLIER, _LEFT_OUT = range(4)
_CODES = {"start": _START, "stray": _OUTLIER}


class HistoryTables(NamedTuple):
    """The fields of `Past`, with a row for each history. NaN is an empty entry."""

    values: Floats
    """The latest values that no mark excludes, aligned right."""
    is_start: Flags
    """For each entry of `values`."""
    outliers: Floats


def history_tables(histories: Sequence[History], offsets: Floats) -> HistoryTables:
    """Each history's offset is added to its values."""
    rows = [history.values for history in histories]
    width = max(HISTORY_DEPTH, *map(len, rows))
    values = table_of(rows, width) + offsets[:, None]
    codes = bytearray(values.size)
    for number, history in enumerate(histories, 1):
        for index, mark in history.marks.items():
            codes[number * width - len(history.values) + index] = _CODES.get(mark, _LEFT_OUT)
    marks = np.frombuffer(codes, np.uint8).reshape(values.shape)

    is_counted = (marks <= _START) & ~np.isnan(values)
    moved_right = last_columns(is_counted.sum(axis=1), width)
    counted, is_start = np.full(values.shape, np.nan), np.zeros(values.shape, dtype=bool)
    counted[moved_right], is_start[moved_right] = values[is_counted], marks[is_counted] == _START

    newest_first = marks[:, : -OUTLIER_DEPTH - 1 : -1]
    is_in_older_level = np.logical_or.accumulate(newest_first == _START, axis=1)
    is_outlier = ((newest_first == _OUTLIER) & ~is_in_older_level)[:, ::-1]
    outliers = np.where(is_outlier, values[:, -OUTLIER_DEPTH:], np.nan)
    return HistoryTables(counted[:, -HISTORY_DEPTH:], is_start[:, -HISTORY_DEPTH:], outliers)
