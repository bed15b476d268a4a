"""A project's thresholds, and the controls that set and remove them."""

from functools import partial

import streamlit as st

from warpwatch.client.typed_client import TypedClient
from warpwatch.model.api.threshold import Threshold
from warpwatch.model.errors import BadInput
from warpwatch_dashboard.markup import heading, quiet, show
from warpwatch_dashboard.session import actions
from warpwatch_dashboard.session.visitor import api

from . import pickers
from .tables import Column, table

_ALL_BENCHMARKS, _TIMES = "all benchmarks", "gpu_time and wall_time"
_COLUMNS: list[Column[Threshold]] = [
    Column("Benchmark", lambda threshold: threshold.benchmark or _ALL_BENCHMARKS, "long"),
    Column("Metric", lambda threshold: threshold.metric or _TIMES),
    Column("Threshold", lambda threshold: f"{threshold.percent:g}%", "number"),
]
# Keys of `st.session_state`.
_BENCHMARK, _METRIC, _PERCENT = "threshold benchmark", "threshold metric", "threshold percent"


def thresholds(project: str) -> None:
    heading(f"Thresholds of {project}", "The smallest changes that raise an alert.")
    if stored := api().thresholds(project=project):
        table("thresholds", _COLUMNS, stored)
    else:
        show(quiet("None is set, so the defaults apply."))
    with pickers.controls():
        st.text_input("Benchmark or glob", placeholder=_ALL_BENCHMARKS, key=_BENCHMARK, width=220)
        st.text_input("Metric", placeholder=_TIMES, key=_METRIC, width=220)
        st.text_input("Percent", key=_PERCENT, width=90)
        actions.button("Set", "report", partial(_set, project))
        tooltip = "Remove the threshold for this benchmark and metric."
        actions.button("Remove", "report", partial(_remove, project), tooltip)


def _set(project: str, client: TypedClient) -> str:
    text = st.session_state.get(_PERCENT, "").strip().removesuffix("%")
    try:
        percent = float(text)
    except ValueError:
        raise BadInput("give the threshold as a number of percent, such as 3 or 2.5.") from None
    client.set_threshold(percent, project=project, **_scope())
    return f"The threshold is now {percent:g}%."


def _remove(project: str, client: TypedClient) -> str:
    client.set_threshold(None, project=project, **_scope())
    return "The threshold has been removed."


def _scope() -> dict[str, str | None]:
    keys = {"benchmark": _BENCHMARK, "metric": _METRIC}
    return {name: st.session_state.get(key, "").strip() or None for name, key in keys.items()}
