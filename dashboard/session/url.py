"""Controls whose state lives in the URL, so that a copied link shows the same page.

Each control reads its value from a query parameter, and records the value that it ended up with.
At the end of a run, `query` returns all the recorded values for the address bar. When the visitor
changes a control, `update` writes the URL, and Streamlit runs the page again.

A control's `resets` names the parameters that go back to their defaults when the control changes.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, TypeVar
from urllib.parse import urlencode

import streamlit as st

from warpwatch.model.errors import BadInput
from warpwatch.model.labels import printable
from warpwatch_dashboard.markup import notice

Options = Mapping[str, str] | Sequence[str]
"""Maps each option's value in the URL to its label. In a sequence, the value is the label."""

T = TypeVar("T")

ALL_LATER = ("*",)
"""A value for `resets` that means every control that comes later on the page."""

# Keys of `st.session_state`.
_RECORDED, _WARNINGS, _CACHE = "recorded values", "link warnings", "cache of this run"
_CHANGED_BY_CONTROL = "changed by a control"
_RESULT_PANEL = ("result", "details")
"""The parameters of the result panel. A change of any other parameter closes the panel."""


def start_run() -> None:
    """Clears what the previous run of the page recorded."""
    st.session_state.update({_RECORDED: {}, _WARNINGS: [], _CACHE: {}})


def cached_for_run(key: object, fetch: Callable[[], T]) -> T:
    """Calls `fetch` once in a run of the page, however many parts of the page ask for `key`."""
    cache: dict[object, T] = st.session_state[_CACHE]
    if key not in cache:
        cache[key] = fetch()
    return cache[key]


def warnings() -> list[str]:
    """Returns a notice for each value that the link asked for and that does not exist.

    After a control changed, there are no notices: a change often makes another value invalid.
    """
    if st.session_state.pop(_CHANGED_BY_CONTROL, False):
        return []
    return [notice("doubt", text) for text in st.session_state[_WARNINGS]]


def warn(text: str) -> None:
    """Says that the page differs from what the link asked for. See `warnings`."""
    st.session_state[_WARNINGS].append(text)


def recorded() -> dict[str, list[str]]:
    """Returns the values of the controls that this run has shown so far, in their order."""
    values: dict[str, list[str]] = st.session_state[_RECORDED]
    return values


def query() -> str:
    """Returns the query string. It includes defaults, so a link shows the same job tomorrow."""
    return urlencode(recorded(), doseq=True)


def get(name: str) -> str | None:
    """Returns a parameter as the URL has it, unchecked."""
    return st.query_params.get(name) or None


def get_ids(name: str) -> list[int]:
    """Returns the distinct ids in a repeated parameter. Raises `BadInput` for any other text."""
    texts = [text for text in st.query_params.get_all(name) if text]
    if invalid := [text for text in texts if not re.fullmatch(r"[1-9][0-9]{0,17}", text)]:
        raise BadInput(f'this link has {name}="{invalid[0][:40]}", which must be a number.')
    return list(dict.fromkeys(map(int, texts)))


def use_id(name: str) -> int | None:
    """Returns the id in a parameter, and records it so that it stays in the URL."""
    ids = get_ids(name)[-1:]
    _record(name, *ids)
    return ids[0] if ids else None


def selected(name: str) -> str | None:
    """Returns the value of a control that this run has already shown."""
    return next(iter(recorded().get(name, [])), None) or None


def open_result() -> int | None:
    """Returns the id of the result in the result panel, if the panel is open."""
    return next(reversed(get_ids("result")), None)


def update(name: str, *values: object, resets: Sequence[str] = ()) -> None:
    """Sets a parameter, or removes it if there are no `values`. Call this from a callback."""
    names = list(recorded())
    later = names[names.index(name) + 1 :] if resets == ALL_LATER and name in names else []
    dropped = {*later, *resets}
    keeps_panel_open = name in _RESULT_PANEL and values
    if not keeps_panel_open:
        dropped.update(_RESULT_PANEL)
    params = {key: texts for key, texts in recorded().items() if key not in dropped}
    params[name] = [str(value) for value in values]
    st.session_state[_CHANGED_BY_CONTROL] = True
    st.query_params.from_dict({key: texts for key, texts in params.items() if texts})


def select(
    label: str,
    name: str,
    options: Options,
    default: str | None = None,
    *,
    resets: Sequence[str] = (),
    width: int | Literal["stretch"] = 190,
    show_single: bool = False,
    aliases: Mapping[str, str] | None = None,
) -> str:
    """Shows a select box, and returns its value. Returns "" if there are no options.

    A box with only one option is hidden, unless `show_single` is true. `aliases` maps other
    values that a link may have to the options that they stand for.
    """
    labels = _unique_labels(options)
    value = _valid_value(label, name, labels, default, aliases)
    if len(labels) > 1 or (labels and show_single):
        key = _bind(name, value)
        st.selectbox(
            _without_markdown(label),
            list(labels),
            format_func=labels.__getitem__,
            width=width,
            key=key,
            on_change=lambda: update(name, st.session_state[key], resets=resets),
        )
    return value


def switch(
    label: str,
    name: str,
    options: Mapping[str, str],
    default: str | None = None,
    *,
    resets: Sequence[str] = (),
) -> str:
    """Shows a row of buttons, and returns the selected value.

    Streamlit renders the labels as Markdown, so they must not contain text from users.
    """
    value = _valid_value(label, name, options, default)
    key = _bind(name, value)
    st.segmented_control(
        label,
        list(options),
        format_func=options.__getitem__,
        required=True,
        size="large",
        key=key,
        on_change=lambda: update(name, st.session_state[key], resets=resets),
    )
    return value


def multiselect(
    label: str,
    name: str,
    options: Options,
    default: Sequence[str] = (),
    *,
    placeholder: str,
    limit: int | None = None,
    resets: Sequence[str] = (),
) -> list[str]:
    """Shows a box for several options. In the URL, an empty value means that none is selected."""
    labels, requested = _unique_labels(options), st.query_params.get_all(name)
    wanted = [text for text in dict.fromkeys(requested or default) if text]
    values = [text for text in wanted if text in labels][:limit]
    if requested and len(values) < len(wanted):
        why = f"at most {limit} can be shown" if len(values) == limit else "the rest are not here"
        warn(f"{label}: showing {len(values)} of the {len(wanted)} in this link, because {why}.")
    is_default_cleared = default and not values
    _record(name, *([""] if is_default_cleared else values))
    key = _bind(name, values)
    st.multiselect(
        _without_markdown(label),
        list(labels),
        format_func=labels.__getitem__,
        placeholder=placeholder,
        max_selections=limit,
        select_all=False,
        wrap=True,
        key=key,
        on_change=lambda: update(name, *(st.session_state[key] or [""]), resets=resets),
    )
    return values


def toggle(label: str, name: str) -> bool:
    """Shows an on/off switch. The URL has `name=1` when it is on."""
    is_on = get(name) == "1"
    _record(name, *_toggle_values(is_on))
    key = _bind(name, is_on)
    st.toggle(
        label, key=key, on_change=lambda: update(name, *_toggle_values(st.session_state[key]))
    )
    return is_on


def _toggle_values(is_on: bool) -> list[str]:
    return ["1"] if is_on else []


def _record(name: str, *values: object) -> None:
    recorded()[name] = [str(value) for value in values]


def _valid_value(
    label: str,
    name: str,
    labels: Mapping[str, str],
    default: str | None,
    aliases: Mapping[str, str] | None = None,
) -> str:
    """Records and returns the URL's value, or else the default, or else the first option."""
    requested = st.query_params.get(name)
    if aliases and requested and requested not in labels:
        requested = aliases.get(requested, requested)
    fallback = default if default is not None and default in labels else next(iter(labels), "")
    value = requested if requested is not None and requested in labels else fallback
    if requested and value != requested:
        instead = f" Showing {labels[value]} instead." if labels else ""
        warn(f'{label}: there is no "{requested[:80]}" here.{instead}')
    # An empty value, such as "All", is written to the URL only if it is not the default.
    _record(name, *([value] if value or fallback else []))
    return value


def _bind(name: str, value: object) -> str:
    """Sets a widget's value, and returns the widget's key."""
    st.session_state[f"control {name}"] = value
    return f"control {name}"


def _unique_labels(options: Options) -> dict[str, str]:
    """Numbers repeated labels, because Streamlit identifies an option by its label."""
    labels: dict[str, str] = {}
    taken: set[str] = set()
    for value in options:
        text = printable(options[value] if isinstance(options, Mapping) else value)
        while text in taken:
            text = f"{text} ({len(labels) + 1})"
        labels[value] = text
        taken.add(text)
    return labels


def _without_markdown(label: str) -> str:
    """Keeps only a label's words. It may be an axis name, and Streamlit renders it as Markdown."""
    return " ".join(word.strip("_") for word in re.split(r"\W+", label)).strip() or "Param"
