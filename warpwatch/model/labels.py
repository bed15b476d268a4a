"""Short texts that name cells, commits, devices, kernels and causes in reports."""

import re
from collections.abc import Mapping, Sequence
from typing import Protocol

from .axis_values import show_params
from .findings import RankValues
from .json_values import Json
from .units import show_quantity

TAG_PREFIX = "refs/tags/"
"""A name that starts with this is a git tag, whatever else has the same name."""
MIN_HASH_LENGTH = 7
"""A commit that is stored under a shorter name is not taken as an abbreviated hash."""

TagsByCommit = Mapping[str | None, list[str]]

_TAGS_SHOWN, _MAX_TAG_LENGTH = 3, 60
_MAX_KERNEL_LENGTH = 110
_BLAMES = {
    "code": "the code is to blame",
    "packages": "the packages are to blame",
    "variant": "the variant is to blame",
    "both": "the code and the variant are each to blame",
    "together": "the change appears only with both the new code and the new variant",
    "partly": "the new code or variant causes this much, but the old ones are slower today too",
    "neither": "the old code and variant are as slow today, so the cause is something else",
    None: "the code and the variant both changed, and could not be measured separately",
}


class CellLike(Protocol):
    """Any record that has the fields of a cell."""

    @property
    def benchmark(self) -> str: ...
    @property
    def params(self) -> dict[str, Json]: ...
    @property
    def mode(self) -> str | None: ...
    @property
    def cache(self) -> str | None: ...
    @property
    def variant(self) -> str: ...


def cell_label(cell: CellLike) -> str:
    """Returns text such as `gemm n=1024 eager`.

    The default cache state and variant are left out.
    """
    unusual = (text for text in (cell.cache, cell.variant) if text not in ("cold", "default"))
    return " ".join(filter(None, [cell.benchmark, show_params(cell.params), cell.mode, *unusual]))


def commit_label(sha: str | None, tags: Sequence[str] = (), length: int = 10) -> str:
    """Returns text such as `4f1c09a2b3 (v1.2, stable)`. It is not escaped for any markup."""
    short = (sha or "")[:length]
    names = sorted(set(tags) - {short}, key=lambda name: (len(name), name))
    shown = [_shortened(name, _MAX_TAG_LENGTH) for name in names[:_TAGS_SHOWN]]
    if len(names) > _TAGS_SHOWN:
        shown.append(f"+{len(names) - _TAGS_SHOWN} more")
    return f"{short} ({', '.join(shown)})" if shown else short


def with_commit_labels(sentence: str, tags: TagsByCommit) -> str:
    """Adds their tags to the commits in a sentence that was written without tags."""
    labels = {
        commit_label(sha): commit_label(sha, names)
        for sha, names in tags.items()
        if sha and names and len(sha) >= MIN_HASH_LENGTH
    }
    return re.sub(r"\w+", lambda word: labels.get(word[0], word[0]), sentence)


def show_blame(blame: str | None, measured: int | None, cells: int) -> str:
    """Describes what caused an alert. A control showed this for `measured` of its `cells`."""
    if measured is not None and measured < cells:
        return f"{_BLAMES[blame]} (measured in {measured} of its {cells:,} cells)"
    return _BLAMES[blame]


def ranks_label(ranks: Sequence[int]) -> str:
    """Returns text such as `rank 1` or `ranks 0, 2 and 3`."""
    *others, last = ranks
    return f"ranks {', '.join(map(str, others))} and {last}" if others else f"rank {last}"


def show_rank(values: RankValues) -> str:
    """Returns text such as `rank 1: gpu_time 21.0 µs, wall_time 48.2 µs, on GPU-5c3e…`."""
    names = [name for name in ("gpu_time", "wall_time") if name in values.metrics]
    parts = [f"{name} {show_quantity(values.metrics[name], 's')}" for name in names]
    if values.gpu_uuid:
        parts.append(f"on {values.gpu_uuid}")
    return f"{ranks_label([values.rank])}: {', '.join(parts)}"


def short_device(model: str) -> str:
    return "the CPU" if model.startswith("CPU (") else model.removeprefix("NVIDIA ")


def short_kernel(name: str) -> str:
    name = name.removeprefix("void ").replace("(anonymous namespace)::", "")
    return _shortened(name, _MAX_KERNEL_LENGTH)


def _shortened(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def printable(text: str) -> str:
    """Returns the text with control and invisible characters escaped, except for line breaks."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
