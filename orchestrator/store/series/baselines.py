"""Reads the values that a job measured, and the histories that baselines are computed from.

It also defines the order of history and the SQL conditions that other queries on values share.
"""

import re
import sys
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    LargeBinary,
    Select,
    Text,
    case,
    func,
    literal,
    select,
    tuple_,
)

from warpwatch.model.api.job import EXCLUDED
from warpwatch.model.api.series import Mark
from warpwatch_orchestrator.model.history import (
    HISTORY_DEPTH,
    History,
    MarkedValue,
    Place,
    SeriesKey,
    Value,
)
from warpwatch_orchestrator.model.metric_rules import RULES
from warpwatch_orchestrator.store.sql.bulk import among, chunks, join_by_id, rows_among
from warpwatch_orchestrator.store.sql.columns import UtcDateTime
from warpwatch_orchestrator.store.sql.tables import cells, commits, jobs, points, results, series

HISTORY_ORDER = (points.c.ordered_at, points.c.depth, points.c.measured_at)
"""The columns of a value's `Place`."""
_LATEST_PLACE_FIRST = tuple(column.desc() for column in HISTORY_ORDER)
LATEST_FIRST = (*_LATEST_PLACE_FIRST, points.c.result_id.desc())
"""Imported runs can have the same date. The result id keeps them in their order of arrival."""
JOB_PLACE = (
    func.coalesce(commits.c.ordered_at, commits.c.committed_at, jobs.c.created_at),
    func.coalesce(commits.c.depth, 0),
)
"""The `ordered_at` and `depth` of a job's values. Use it with `jobs` outer-joined to `commits`."""
IS_TRACKED = points.c.purpose == "tracked"
IS_NOT_EXCLUDED = points.c.purpose != EXCLUDED
IS_IN_BASELINE = points.c.mark.is_(None) | (points.c.mark == "start")

_IMPORTED_JOBS = select(jobs.c.project_id).where(jobs.c.imported.is_not(None)).limit(1)
# `_packed` writes each value's mark as one letter.
_MARKS: dict[str, Mark] = {"s": "start", "p": "pending", "x": "stray"}
_LETTERS = {mark: letter for letter, mark in _MARKS.items()}
_UNMARKED, _MARKED = "-", re.compile("[^-]")
_BYTES_PER_VALUE = 8


def is_before(place: Place) -> ColumnElement[bool]:
    """Selects the values that come before `place` in history."""
    ordered_at, depth, measured_at = place
    bound = tuple_(
        literal(ordered_at, UtcDateTime), literal(depth), literal(measured_at, UtcDateTime)
    )
    return tuple_(*HISTORY_ORDER) < bound


def is_of(value: Value | MarkedValue) -> ColumnElement[bool]:
    """Selects the values with the same series and method."""
    return (points.c.series_id == value.series) & (points.c.method == value.method)


def is_in_history(method: str) -> ColumnElement[bool]:
    """Selects the values of one method that belong in a `History`."""
    return IS_TRACKED & (points.c.method == method) & points.c.mark.is_distinct_from("machine")


def values_query(connection: Connection, *, watched_only: bool = True) -> Select[*tuple[Any, ...]]:
    """Selects the fields of `Value`, except the benchmark."""
    joined, on = join_by_id(connection, series, points.c.series_id)
    columns = (
        joined.c.id,
        joined.c.metric,
        joined.c.unit,
        points.c.method,
        points.c.value,
        joined.c.better,
    )
    query = select(points.c.result_id, *columns).select_from(points.join(joined, on))
    if watched_only:
        query = query.where(joined.c.metric.in_(list(RULES)) | joined.c.better.is_not(None))
    return query


def read_values(
    connection: Connection, result_ids: Collection[int], *, watched_only: bool = True
) -> list[Value]:
    """Returns those results' values: by default, only of the metrics that can raise alerts."""
    query = values_query(connection, watched_only=watched_only)
    # After a rename, the series' cell has another name than the one the result was measured under.
    named = select(results.c.id, cells.c.benchmark).join(cells)
    names = {
        row.id: row.benchmark for row in rows_among(connection, named, results.c.id, result_ids)
    }
    rows = rows_among(connection, query, points.c.result_id, result_ids)
    return [Value(result, series_id, names[result], *rest) for result, series_id, *rest in rows]


def read_histories(
    connection: Connection,
    wanted: Iterable[SeriesKey],
    before: Place | None,
    depth: int = HISTORY_DEPTH,
) -> dict[SeriesKey, History]:
    """Returns each series' latest `depth` tracked values. With `before`, only earlier ones."""
    by_method = defaultdict(set)
    for series_id, method in wanted:
        by_method[method].add(series_id)
    histories: dict[SeriesKey, History] = {}
    has_imports = bool(by_method) and connection.scalar(_IMPORTED_JOBS) is not None
    for method, series_ids in by_method.items():
        for ids in chunks(sorted(series_ids)):  # In the order of the index.
            # Break ties by `result_id` only if needed: that extra sort doubles the query's time.
            has_ties = has_imports and _may_have_ties(connection, ids)
            order = LATEST_FIRST if has_ties else _LATEST_PLACE_FIRST
            latest = select(points.c.mark, points.c.value).order_by(*order).limit(depth)
            latest = latest.where(points.c.series_id == series.c.id, is_in_history(method))
            packed = _packed(connection, latest.where(is_before(before)) if before else latest)
            query = select(series.c.id, packed).where(among(connection, series.c.id, ids))
            rows = connection.execute(query).all()
            histories |= {(series_id, method): _unpacked(history) for series_id, history in rows}
    return histories


def _may_have_ties(connection: Connection, series_ids: Sequence[int]) -> bool:
    """True if one of those series is in a project that has imported jobs."""
    projects = select(cells.c.project_id).join(series)
    projects = projects.where(among(connection, series.c.id, series_ids))
    return connection.scalar(_IMPORTED_JOBS.where(jobs.c.project_id.in_(projects))) is not None


def _packed(connection: Connection, latest: Select[Any, Any]) -> ColumnElement[Any]:
    """Packs a series' marks and values into one SQL value, because a row for each would be slow.

    The result is one letter for each mark, and then the values, newest first. On PostgreSQL the
    values are binary, which saves printing and parsing each number.
    """
    mark, value = latest.correlate(series).subquery().c
    # Nearly all values have no mark, and a test for NULL is quicker than the comparisons.
    letter = case((mark.is_(None), _UNMARKED), else_=case(_LETTERS, value=mark, else_=_UNMARKED))
    packed: ColumnElement[Any]
    if connection.dialect.name == "postgresql":
        values = func.string_agg(func.float8send(value), literal(b""))
        letters = func.convert_to(func.string_agg(letter, ""), "UTF8")
        packed = letters.op("||", return_type=LargeBinary)(values)
    else:
        numbers = func.group_concat(value, ",", type_=Text)
        packed = func.group_concat(letter, "", type_=Text) + " " + numbers
    return select(packed).scalar_subquery()


def _unpacked(packed: bytes | str | None) -> History:
    if not packed:
        return History(array("d"))
    if isinstance(packed, bytes):
        count = len(packed) // (1 + _BYTES_PER_VALUE)
        letters = packed[:count].decode()
        values = array("d", packed[count:])
        if sys.byteorder == "little":
            values.byteswap()
    else:
        letters, _, numbers = packed.partition(" ")
        values = array("d", map(float, numbers.split(",")))
    values.reverse()
    if not letters.strip(_UNMARKED):
        return History(values, {})
    marked = _MARKED.finditer(letters[::-1])
    return History(values, {match.start(): _MARKS[match[0]] for match in marked})
