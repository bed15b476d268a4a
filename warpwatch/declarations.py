"""What a benchmark declares about some or all of its cells: their needs, and known failures."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from warpwatch.axes import show, to_json
from warpwatch.errors import BadInput, unknown
from warpwatch.needs import Need, parse_need
from warpwatch.records import CACHES, FAILURES, MODES, Json, KnownFailure, Result, canonical

Values = Mapping[str, Any]
"""One cell's axis values, `mode`, `cache` and `variant`."""
When = Callable[[Values], bool]


@dataclass(frozen=True)
class Requirement:
    when: When
    needs: list[Need]
    reason: str | None


@dataclass(frozen=True)
class Xfail:
    when: When
    failure: KnownFailure


def parse_requires(given: object, axes: Mapping[str, list[Any]]) -> list[Requirement]:
    found = []
    for rule in _rules(given, '{"capability": "9.0"}'):
        when, reason = _when(rule.pop("when", None), axes), _reason(rule.pop("reason", None))
        if not rule:
            raise BadInput('a rule names nothing that is needed, such as "driver": "12.6".')
        found.append(Requirement(when, [parse_need(*item) for item in rule.items()], reason))
    return found


def parse_xfail(given: object, axes: Mapping[str, list[Any]]) -> list[Xfail]:
    found = []
    rules = {"reason": given} if isinstance(given, str) else given
    for rule in _rules(rules, '{"when": {"mode": "cudagraph"}, "reason": "it synchronises"}'):
        if extra := rule.keys() - (keys := ["when", "reason", "status"]):
            raise BadInput(f'{unknown("key", min(extra), keys)} Axes and modes go under "when".')
        if not (reason := _reason(rule.get("reason"))):
            raise BadInput('a known failure needs a "reason".')
        if (status := rule.get("status")) is not None and str(status) not in FAILURES:
            raise BadInput(unknown("failing status", status, sorted(FAILURES)))
        found.append(Xfail(_when(rule.get("when"), axes), KnownFailure(reason, status)))
    return found


def unmet(rules: Sequence[Requirement], cell: Values, machine: Mapping[str, Json]) -> str | None:
    """Why this machine cannot run the cell, if it cannot."""
    for rule in rules:
        for need in rule.needs if rule.when(cell) else ():
            if lack := need.unmet(machine):
                return f"{rule.reason}: {lack}" if rule.reason else lack
    return None


def known_failure(rules: Sequence[Xfail], cell: Values) -> KnownFailure | None:
    return next((rule.failure for rule in rules if rule.when(cell)), None)


def against_declaration(result: Result, known: KnownFailure | None) -> Result:
    """Marks the failure that was declared, and warns when the cell has stopped failing."""
    if known and result.status == "ok":
        passes = f"it passes now, so remove its xfail: {known.reason}"
        return replace(result, warnings=[*result.warnings, passes])
    if known and result.status in FAILURES and known.status in (None, result.status):
        return replace(result, xfail=known.reason)
    return result


def _rules(given: object, example: str) -> list[dict[str, Any]]:
    rules: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    rules = [] if given is None else rules
    if not all(isinstance(rule, Mapping) for rule in rules):
        raise BadInput(f"expected a dict such as {example}, or a list of them.")
    return [{str(key): value for key, value in rule.items()} for rule in rules]


def _reason(given: object) -> str | None:
    if not isinstance(given, str | None):
        raise BadInput('"reason" must be text.')
    return given and " ".join(given.split())


def _when(given: object, axes: Mapping[str, list[Any]]) -> When:
    known: dict[str, Sequence[Any]] = {**axes, "mode": MODES, "cache": CACHES, "variant": ()}
    if callable(given):
        parameters = inspect.signature(given).parameters.values()
        names = [p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    elif isinstance(given, Mapping | None):
        names = list(given or ())
    else:
        raise BadInput('"when" must be a dict such as {"mode": "cudagraph"}, or a function.')
    for name in names:
        if name not in known:
            raise BadInput(f"when: {unknown('axis', name, known)}")
    if callable(given):
        takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters)
        return lambda cell: bool(given(**(cell if takes_all else {n: cell[n] for n in names})))
    wanted = {name: _spellings(name, value, known[name]) for name, value in (given or {}).items()}
    return lambda cell: all(canonical(to_json(cell[name])) in wanted[name] for name in wanted)


def _spellings(axis: str, given: object, declared: Sequence[Any]) -> set[str]:
    """A list that is no value of the axis stands for any of its items."""
    known = {canonical(value): value for value in map(to_json, declared)}
    whole = to_json(list(given) if isinstance(given, set | range) else given)
    values = whole if isinstance(whole, list) and canonical(whole) not in known else [whole]
    for value in values:
        if known and canonical(value) not in known:
            raise BadInput(f"when: {unknown(axis, show(value), map(show, known.values()))}")
    return set(map(canonical, values))
