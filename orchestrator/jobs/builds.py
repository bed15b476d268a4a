"""Judging builds against cards, for `doctor`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from warpwatch import axes
from warpwatch.environment.arch_spellings import parse_archs, parse_capability
from warpwatch.environment.architectures import Arch, Capability, Verdict, judge
from warpwatch.environment.cuobjdump import architectures_in
from warpwatch.errors import BadInput
from warpwatch.records import Compatibility, Json

T = TypeVar("T")

_WORST_FIRST: tuple[Compatibility, ...] = ("none", "ptx", "native")


@dataclass(frozen=True)
class Question:
    """What the flags leave empty is taken from this machine."""

    builds: dict[str, list[Arch]]
    cards: list[Capability]

    @property
    def is_complete(self) -> bool:
        return bool(self.builds and self.cards)


def question_from(lists: Sequence[str], cards: Sequence[str], files: Sequence[Path]) -> Question:
    builds = {str(file): _read(f"--extension {file}", _archs_of, str(file)) for file in files}
    if archs := [code for text in lists for code in _read("--arch-list", parse_archs, text)]:
        builds = {"this build": list(dict.fromkeys(archs)), **builds}
    names = [name for text in cards for name in _read("--capability", axes.split, text) or [""]]
    return Question(builds, [_read("--capability", parse_capability, name) for name in names])


def verdicts(question: Question, environments: Sequence[Json]) -> list[tuple[str, Verdict]]:
    """Each build against each kind of card. `environments` may be empty for a complete question."""
    facts = environments[0] if environments else {"arch_list": [], "variables": {}}
    asked = question
    if not question.builds and facts["arch_list"]:
        torch = {f"torch {facts['torch']}": parse_archs(" ".join(facts["arch_list"]))}
        question = replace(question, builds=torch)
    if not question.cards:
        here = (found["compute_capability"] for found in environments if found["gpu"])
        question = replace(question, cards=list(map(parse_capability, here)))
    if asked.cards and not question.builds:
        raise BadInput("--capability: this torch is built without CUDA. Add --arch-list.")
    if asked.builds and not question.cards:
        raise BadInput("there is no GPU here to judge that against. Add, say, --capability 9.0.")
    return [
        (name, judge(archs, card, None if asked.cards else facts["variables"]))
        for name, archs in question.builds.items()
        for card in dict.fromkeys(question.cards)
    ]


def worst(found: Sequence[tuple[str, Verdict]]) -> Compatibility | None:
    return min((v.compatibility for _, v in found), key=_WORST_FIRST.index, default=None)


def _archs_of(path: str) -> list[Arch]:
    if not Path(path).is_file():
        raise BadInput("no such file.")
    return architectures_in(path)


def _read(flag: str, parse: Callable[[str], T], text: str) -> T:
    try:
        return parse(text)
    except BadInput as error:
        raise BadInput(f"{flag}: {error}") from None
