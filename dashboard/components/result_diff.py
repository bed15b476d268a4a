"""Shows what differs between two results' kernels: the sentences, the figures and the SASS."""

from collections.abc import Sequence
from functools import partial

import streamlit as st

from warpwatch.model.api.result_diff import KernelDiff, ResultDiff
from warpwatch.model.kernel_traits import trait_rows
from warpwatch.model.labels import short_kernel
from warpwatch_dashboard.markup import Content, quiet, show, tag
from warpwatch_dashboard.session.visitor import api

from .tables import Column, table

_COLUMNS: list[Column[dict[str, str]]] = [
    Column("What", lambda row: row["what"], "long"),
    Column("Before", lambda row: row["before"], "number"),
    Column("After", lambda row: row["after"], "number"),
]
_SASS_CLASSES = {"+": "span.added", "-": "span.removed", "@": "span.faint"}


def sentences(texts: Sequence[str]) -> Content:
    """Returns them as one paragraph, with the names between backticks set as code."""
    parts = " ".join(texts).split("`")
    return tag("p", (tag("code", part) if index % 2 else part for index, part in enumerate(parts)))


def show_result_diff(diff: ResultDiff) -> None:
    show(sentences(diff.sentences), (tag("div", quiet(note)) for note in diff.notes))
    for index, pair in enumerate(diff.kernels):
        _show_kernel(index, pair)
    with st.container(horizontal=True):
        for side in diff.reports:
            assert diff.after is not None
            st.download_button(
                f"Nsight Compute report, {side}",
                partial(api().profile_report, diff.after, side),
                f"result-{diff.after}-{side}.ncu-rep",
                on_click="ignore",
                icon=":material/download:",
            )


def _show_kernel(index: int, pair: KernelDiff) -> None:
    names = dict.fromkeys(kernel.name for kernel in (pair.before, pair.after) if kernel)
    codes = [tag("code", short_kernel(name), title=name) for name in names]
    show(codes[0], [" → ", codes[1]] if codes[1:] else None)
    rows = [dict(zip(("what", "before", "after"), row, strict=True)) for row in trait_rows(pair)]
    table(f"kernel-{index + 1}", _COLUMNS, rows)
    if pair.sass:
        lines = (
            tag(_SASS_CLASSES.get(line[0], "span"), line, "\n") for line in pair.sass.split("\n")
        )
        summary = tag("summary", "SASS diff, without addresses and register numbers")
        show(tag("details", summary, tag("pre", lines)))
