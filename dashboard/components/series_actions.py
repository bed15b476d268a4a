"""The controls that retire, restore, join and unjoin series, and the notes about those."""

from collections.abc import Sequence
from functools import partial

import streamlit as st

from warpwatch.client.typed_client import TypedClient
from warpwatch.model.api.alert import Alert
from warpwatch.model.api.series import Series
from warpwatch.model.api.series_changes import retire_command
from warpwatch.model.api.series_history import SeriesHistory
from warpwatch.model.axis_values import show_params
from warpwatch.model.json_values import Json
from warpwatch.model.labels import cell_label
from warpwatch.model.series_phrases import describe_joins, describe_retirement
from warpwatch_dashboard.markup import copyable, heading, link, notice, quiet, show, tag
from warpwatch_dashboard.session import actions, url
from warpwatch_dashboard.session.visitor import api
from warpwatch_dashboard.viewmodels.series_query import join_change, param_set

from . import badges, pickers

_MAX_OLD_SERIES = 200


def series_notes(histories: Sequence[SeriesHistory]) -> None:
    """Says which of the series are retired, and which continue other names."""
    for history in histories:
        series = history.series
        if series.retired_at:
            by = [f" by {series.retired_by}, ", badges.when(series.retired_at)]
            show(
                notice("doubt", tag("b", "Retired: "), cell_label(series), " was retired", by, ".")
            )
        if names := [cell_label(name) for name in history.previous_names]:
            show(quiet(f"{cell_label(series)} continues {', '.join(names)}."))


def series_controls(histories: Sequence[SeriesHistory]) -> None:
    """Shows the controls for the series that are drawn."""
    heading("Retire or join")
    if not url.toggle("Show the controls", "edit"):
        return
    _retire_controls([history.series for history in histories])
    if len(histories) == 1:
        _join_controls(histories[0])
    else:
        show(quiet("To join series, draw only the new one."))


def retire_silent_cells(alert: Alert) -> None:
    """For a silence alert: says how to retire what has stopped."""
    if not (command := retire_command(alert)):
        return
    heading("Removed on purpose?", "Retire it, to close this alert and raise no more.")
    if alert.cells:
        perform = partial(_retire, (), {"alert": alert.id}, retires=True)
        actions.button("Retire its series", "report", perform)
        show(
            quiet(
                "If it was renamed, ", link("join the series", "series", project=alert.project), "."
            )
        )
    show(copyable(command))


def _retire_controls(drawn: Sequence[Series]) -> None:
    first, ids = drawn[0], [series.id for series in drawn]
    scopes: dict[str, tuple[str, Sequence[int], Json]] = {
        "cells": ("The drawn cells, with all metrics", ids, {"all_metrics": True}),
        "series": ("Only the drawn series", ids, {}),
    }
    if all((s.project, s.benchmark) == (first.project, first.benchmark) for s in drawn):
        benchmark = {"project": first.project, "benchmark": first.benchmark}
        for name, value in first.params.items():
            if all(name in s.params and s.params[name] == value for s in drawn):
                text = show_params({name: value})
                of_param = benchmark | {"params": {name: value}}
                scopes[f"param {name}"] = (f"All of {first.benchmark} with {text}", (), of_param)
        scopes["benchmark"] = (f"All of {first.benchmark}", (), benchmark)
    with pickers.controls():
        labels = {key: label for key, (label, _, _) in scopes.items()}
        _, chosen_ids, options = scopes[url.select("Which series", "scope", labels, width=320)]
        change = partial(_retire, chosen_ids, options)
        if not all(series.retired_at for series in drawn):
            meaning = "They leave the lists, and their alerts close. Their values are kept."
            actions.button("Retire", "report", partial(change, retires=True), meaning)
        if any(series.retired_at for series in drawn):
            meaning = "They return to the lists, and their alerts reopen."
            actions.button("Restore", "report", partial(change, retires=False), meaning)


def _retire(ids: Sequence[int], options: Json, client: TypedClient, *, retires: bool) -> str:
    done = (client.retire_series if retires else client.restore_series)(*ids, **options)
    return " ".join(describe_retirement(done, retires=retires))


def _join_controls(history: SeriesHistory) -> None:
    new = history.series
    if joined := [name for name in history.previous_names if name.joined_at]:
        last = max(joined, key=lambda name: name.joined_at or "")
        with pickers.controls():
            actions.button("Unjoin", "report", partial(_unjoin, new.id))
            show(quiet(f"Gives {cell_label(last)} its own history again."))
    names = api().facets(new.project, status="all").benchmarks
    with pickers.controls():
        benchmark = url.select(
            "Old benchmark", "old_benchmark", names, new.benchmark, resets=["old"]
        )
        filters = {"project": new.project, "benchmark": benchmark, "metric": new.metric}
        same_kind = api().series(**filters, device=new.device, status="all")
        found = [s for s in same_kind if s.id != new.id and s.device == new.device]
        # The likeliest come first: those with the same mode, and the most params in common.
        found.sort(key=lambda s: (s.mode != new.mode, -len(param_set(s) & param_set(new))))
        offered = {str(series.id): series for series in found[:_MAX_OLD_SERIES]}
        options = {"": "Choose one"} | {key: cell_label(s) for key, s in offered.items()}
        old = offered.get(url.select("Old series", "old", options, width=320, show_single=True))
        if old:
            meaning = "The drawn series continues the old one's history, for all metrics."
            actions.button(
                "Join", "report", partial(_join, {"old": old.id, "new": new.id}), meaning
            )
    if len(found) > len(offered):
        show(quiet(f"The menu has the {len(offered)} most similar of {len(found):,} series."))
    if old and (change := join_change(old, new)):
        _join_all_controls(change)


def _join_all_controls(change: Json) -> None:
    """Offers to join all the cells that have changed in the same way, after a dry run."""
    with pickers.controls():
        meaning = "Says how many cells of the benchmark have changed in the same way."
        actions.button(
            "Count similar", "report", partial(_join, change | {"dry_run": True}), meaning
        )
        meaning = "Joins all cells of the benchmark that have changed in the same way."
        actions.button("Join all similar", "report", partial(_join, change), meaning)


def _join(request: Json, client: TypedClient) -> actions.Done:
    done = client.join_series(**request)
    message = " ".join(describe_joins(done, joins=True))
    return actions.Done(message) if done.dry_run else actions.Done(message, _forget_old_series)


def _unjoin(series_id: int, client: TypedClient) -> str:
    return " ".join(describe_joins(client.unjoin_series(series_id), joins=False))


def _forget_old_series() -> None:
    for name in ("old", "old_benchmark"):
        st.query_params.pop(name, None)
