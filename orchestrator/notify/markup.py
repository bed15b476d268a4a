"""Stops services from reading users' text as markup, where Apprise does not do so itself.

Apprise escapes a plain-text body for HTML, Markdown and Slack. It does not escape titles or
mentions, nor the body for services that accept "text" and then render it as Markdown.
"""

import re
from collections.abc import Callable, Sequence

_ZERO_WIDTH = "\N{ZERO WIDTH SPACE}"
# No service has an escape for these: @name, <!channel>, <#room>, <url|label> and :emoji:.
_MENTIONS = re.compile(r"@(?=\S)|<(?=[!@#]|[^<>\n]*\|)|(?<![\w:]):(?=[\w+-]+:)")
# An underscore between two letters or digits is not emphasis.
_MARKUP = r"[\\`*~|<>\[\]&]|(?<![^\W_])_|_(?![^\W_])"
_IN_A_TITLE = re.compile(rf"{_MARKUP}|^[#+-]")
_IN_MARKDOWN = re.compile(rf"{_MARKUP}|(?:^|(?<=^ )|(?<=^  )|(?<=^   ))[#+=-]", re.MULTILINE)
_TO_FULL_WIDTH = 0xFEE0  # Added to an ASCII code point, it gives the full-width form.


def without_mentions(text: str) -> str:
    """Breaks up mentions with a zero-width space. The text looks the same but notifies nobody."""
    return _MENTIONS.sub(rf"\g<0>{_ZERO_WIDTH}", text)


def escape_markdown(text: str) -> str:
    return _IN_MARKDOWN.sub(r"\\\g<0>", text)


def escape_title(title: str) -> str:
    """Replaces markup characters with full-width ones, since services render titles differently."""
    return without_mentions(_IN_A_TITLE.sub(lambda mark: chr(ord(mark[0]) + _TO_FULL_WIDTH), title))


def mail_subject(title: str) -> str:
    """Breaks up `=?utf-8?q?...?=`, which a mail reader would decode into arbitrary characters."""
    return title.replace("=?", f"={_ZERO_WIDTH}?")


def fit(lines: Sequence[str], fits: Callable[[str], bool], keep: str | None) -> str:
    """Keeps as many whole lines as fit, and at least the first and the line `keep`.

    An ellipsis marks the cut.
    """
    kept, cut = list(lines), "\n".join(lines)
    while len(kept) > 1 and not fits(cut):
        kept.pop()
        cut = "\n".join([*kept, *([keep] if keep and keep not in kept else []), "…"])
    return cut
