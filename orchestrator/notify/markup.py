"""Keeping text from being read as markup, where Apprise does not see to that itself.

Told that a body is plain text, Apprise escapes it for HTML, Markdown and Slack. It leaves titles
and mentions alone, and the bodies for services that take "text" and then render it as Markdown.
"""

import re
from collections.abc import Callable

_GAP = "\N{ZERO WIDTH SPACE}"
# No service has an escape for these: @name, <!channel>, <#room>, <url|label> and :emoji:.
_SUMMONS = re.compile(r"@(?=\S)|<(?=[!@#]|[^<>\n]*\|)|(?<![\w:]):(?=[\w+-]+:)")
# An underscore between two letters or digits emphasises nothing.
_MARKS = r"[\\`*~|<>\[\]&]|(?<![^\W_])_|_(?![^\W_])"
_IN_A_TITLE = re.compile(rf"{_MARKS}|^[#+-]")
_IN_MARKDOWN = re.compile(rf"{_MARKS}|(?:^|(?<=^ )|(?<=^  )|(?<=^   ))[#+=-]", re.MULTILINE)
_TO_FULL_WIDTH = 0xFEE0


def without_mentions(text: str) -> str:
    """It looks the same, and notifies nobody."""
    return _SUMMONS.sub(rf"\g<0>{_GAP}", text)


def escape_markdown(text: str) -> str:
    return _IN_MARKDOWN.sub(r"\\\g<0>", text)


def inert_title(title: str) -> str:
    """Services differ in what they render in a title, so its marks become their wide lookalikes."""
    return without_mentions(_IN_A_TITLE.sub(lambda mark: chr(ord(mark[0]) + _TO_FULL_WIDTH), title))


def mail_subject(title: str) -> str:
    """A mail reader would decode `=?utf-8?q?...?=`, into any character at all."""
    return title.replace("=?", f"={_GAP}?")


def fit(body: str, fits: Callable[[str], bool]) -> str:
    """As many whole lines as fit, and a sign that there were more. The first line always stays."""
    lines, cut = body.split("\n"), body
    while len(lines) > 1 and not fits(cut):
        lines.pop()
        cut = "\n".join([*lines, "…"])
    return cut
