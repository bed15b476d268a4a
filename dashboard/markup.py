"""Builds HTML in which every plain string is escaped.

Streamlit renders most labels and messages as Markdown, where a benchmark's name could become a link
or load an image. So text from users must reach a page only through these functions, or as an option
of a select box.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import Literal
from urllib.parse import urlencode

import streamlit as st
from markupsafe import Markup, escape

from warpwatch.model.labels import printable

Tone = Literal["worse", "better", "doubt", "quiet", "busy"]
"""A colour role. In order, they are red, green, amber, grey and blue."""
Content = str | int | None | Iterable["Content"]
"""Text, `Markup` or a nested iterable of them. None is left out."""

_VOID_ELEMENTS = ("img", "br")


def tag(selector: str, /, *content: Content, **attributes: object) -> Markup:
    """Returns an element. The selector `div.card` gives `<div class="ww-card">`.

    Underscores in an attribute's name become hyphens. Attributes that are None are left out.
    """
    name, start = _name_and_start(selector)
    for key, value in attributes.items():
        if value is not None:
            start += f' {key.replace("_", "-")}="{escape(printable(str(value)))}"'
    ending = "" if name in _VOID_ELEMENTS else f"{_html(content)}</{name}>"
    return Markup(f"{start}>{ending}")


@lru_cache(maxsize=1024)
def _name_and_start(selector: str) -> tuple[str, str]:
    """Returns the element's name, and its start tag up to the end of its classes."""
    name, *classes = selector.split(".")
    words = escape(printable(" ".join(f"ww-{word}" for word in classes)))
    return name, f'<{name} class="{words}"' if classes else f"<{name}"


def _html(content: Content) -> str:
    """Returns `content` with its plain strings escaped. Joining `Markup` would be slower."""
    if content is None or isinstance(content, Markup):
        return content or ""
    if isinstance(content, str | int):
        return escape(printable(str(content).expandtabs(4)))
    return "".join([_html(part) for part in content])


def show(*content: Content) -> None:
    """Adds `content` to the page."""
    st.html(tag("div.text", *content))


def link(text: Content, page: str, /, **query: object) -> Markup:
    """Returns a link to a page of the dashboard. It is relative, so it works behind a proxy too."""
    query_text = urlencode({k: v for k, v in query.items() if v is not None}, doseq=True)
    return tag("a.link", text, href=f"./{page}?{query_text}" if query_text else f"./{page}")


def badge(text: str, tone: Tone = "quiet") -> Markup:
    return tag(f"span.badge.{tone}", text)


def notice(tone: Tone, *content: Content) -> Markup:
    return tag(f"div.notice.{tone}", *content, role="alert" if tone == "worse" else "status")


def quiet(*content: Content) -> Markup:
    """Returns `content` in a faint colour."""
    return tag("span.faint", *content)


def dotted(*parts: Content) -> Markup:
    """Joins the parts that are not empty with a middle dot."""
    return Markup(" · ".join(_html(part) for part in parts if part))


def facts(*pairs: tuple[str, Content]) -> Markup:
    """Returns a list of names and values. Pairs without a value are left out."""
    return tag("dl.facts", ([tag("dt", name), tag("dd", value)] for name, value in pairs if value))


def copyable(command: str) -> Markup:
    """Returns a shell command with a Copy button."""
    return tag("div.command", tag("pre", command), tag("button.copy", "Copy", type="button"))


def title(text: str, *below: Content) -> None:
    """Shows the page's title, with a faint line of details below it."""
    show(tag("h1.title", text), tag("p.faint", dotted(*below)) if any(below) else None)


def heading(text: str, remark: Content = None) -> None:
    show(tag("h2.heading", text, tag("span.remark", " ", remark) if remark else None))
