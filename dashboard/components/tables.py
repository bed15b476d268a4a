"""An HTML table of records, with a button that downloads them as CSV."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

import streamlit as st

from warpwatch_dashboard.markup import Content, heading, quiet, show, tag
from warpwatch_dashboard.viewmodels.csv_export import to_csv

T = TypeVar("T", contravariant=True)

MAX_ROWS = 100
_MAX_FILE_NAME = 150


@dataclass(frozen=True)
class Column(Generic[T]):
    """One column of a table whose rows are records of type `T`."""

    title: str
    read: Callable[[T], Content]
    kind: Literal["long", "short", "number"] = "short"
    """Only `long` text wraps. A `number` is aligned to the right."""


def table(
    name: str,
    columns: Sequence[Column[T]],
    rows: Sequence[T],
    title: str | None = None,
    remark: str | None = None,
    *,
    total: int | None = None,
    has_more: bool = False,
    csv_rows: Callable[[], Iterable[object]] | None = None,
) -> None:
    """Shows the first `MAX_ROWS` rows, without empty columns. Shows nothing if there are no rows.

    `title` and `remark` make a heading above the table.
    If `rows` is only a part of the data, give the `total` count, or `has_more` if it is not known.
    The download has `csv_rows()`, or else `rows`. `name` is the file's name, and must be unique on
    the page.
    """
    if not rows:
        return
    if title:
        heading(title, remark)
    shown = [[column.read(row) for column in columns] for row in rows[:MAX_ROWS]]
    used = [i for i in range(len(columns)) if any(line[i] not in (None, "") for line in shown)]
    head = (tag(f"th.{columns[i].kind}", columns[i].title, scope="col") for i in used)
    body = (tag("tr", (tag(f"td.{columns[i].kind}", line[i]) for i in used)) for line in shown)
    html = tag("table.table", tag("thead", tag("tr", head)), tag("tbody", body), aria_label=name)
    with st.container(gap=None):
        show(tag("div.scroll", html, tabindex=0))
        footer = _footer(len(shown), total or len(rows), has_more)
        download(name, csv_rows or (lambda: rows), footer)


def _footer(shown: int, total: int, has_more: bool) -> str | None:
    if has_more:
        return f"Showing the first {shown:,}. The download has them all."
    if total > shown:
        return f"Showing the first {shown:,} of {total:,}. The download has them all."
    return None


def download(
    name: str,
    rows: Callable[[], Iterable[object]],
    remark: Content = None,
    fields: Sequence[str] = (),
    *,
    file: str | None = None,
) -> None:
    """Shows a button that downloads `rows()`, with only `fields` if those are given.

    `rows` is called after a click, in another thread, where it cannot use `st` or `api()`. The
    file is named after the words in `file`, or else `name`.
    """
    stem = "-".join(re.findall(r"[\w.]+", file or name, re.ASCII))[:_MAX_FILE_NAME]
    with st.container(horizontal=True, horizontal_alignment="right", vertical_alignment="center"):
        if remark:
            show(quiet(remark))
        st.download_button(
            "CSV",
            lambda: to_csv(rows(), fields),
            f"{stem}.csv",
            "text/csv",
            key=f"download-{name}",
            on_click="ignore",
            type="tertiary",
            icon=":material/download:",
        )
