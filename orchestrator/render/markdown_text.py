"""Puts users' text into Markdown for GitHub and GitLab, and keeps a document within a size.

Users' text must be in a code span. Everywhere else, these sites turn @names, #numbers and addresses
into mentions and links, even when they are escaped.
"""

import itertools
import re
from collections.abc import Iterable

from .comparison_text import one_line

_MAX_TEXT_LENGTH = 400


def code(text: str, max_length: int = _MAX_TEXT_LENGTH) -> str:
    """The text as a code span, fenced by a run of backticks that the text does not contain.

    The span is one line, so the text cannot start a line with a GitLab quick action like `/merge`.
    """
    if not (line := one_line(text, max_length).strip()):
        return ""
    runs = set(map(len, re.findall("`+", line)))
    fence = "`" * next(length for length in itertools.count(1) if length not in runs)
    return f"{fence} {line} {fence}" if runs else f"`{line}`"


def table_line(cells: Iterable[str]) -> str:
    # Markdown splits a table at its pipes before it reads code spans.
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def folded(summary: str, blocks: Iterable[str]) -> str:
    """A section that is closed until the reader opens it. `summary` must not be users' text."""
    return join([f"<details><summary>{summary}</summary>", *blocks, "</details>"])


def join(blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, blocks))


def fitting(texts: Iterable[str], room: int) -> list[str]:
    """The first texts, as many as fit in `room` bytes."""
    kept = []
    for text in texts:
        room -= size(text)
        if room < 0:
            break
        kept.append(text)
    return kept


def size(text: str) -> int:
    """The bytes that a block takes, with the blank line after it."""
    return len(text.encode()) + len("\n\n")
