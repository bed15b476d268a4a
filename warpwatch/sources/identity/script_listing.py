"""Turns all the timed calls of one run of a script into benchmarks, each with its cells."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from warpwatch.authoring.source_locations import format_location
from warpwatch.model.axis_values import show_params
from warpwatch.model.errors import BadInput, describe_unknown
from warpwatch.model.json_values import canonical_json
from warpwatch.model.source_options import SourceOptions

from .call_identity import CallIdentity

_HOW_TO_NAME = (
    "To name them, loop over pairs of a name and a value, or assign their times to different "
    "variables. Or name a variable in which they differ, in a spec: "
    "`benchmarks: [{script: FILE, add: [VARIABLE]}]`"
)
REPEATED = (
    "equal timed calls cannot be told apart, so they share one cell. If they do differ, list a "
    "variable in which they differ under `add` in a spec"
)


@dataclass
class ScriptListing:
    calls: dict[str, list[CallIdentity]] = field(default_factory=dict)
    """For each benchmark, the first call of each of its cells."""
    ambiguous: list[list[CallIdentity]] = field(default_factory=list)
    """Groups of calls that cannot be told apart. They have no cells."""
    repeated: set[str] = field(default_factory=set)
    """The benchmarks with a cell that stands for several equal calls."""

    def describe_ambiguity(self, directory: str) -> str | None:
        """Says which calls have no cell, with one example for each place."""
        problems: dict[str, str] = {}
        for group in self.ambiguous:
            locations = (format_location((c.file, c.line), directory) for c in group if c.file)
            places, first = " and ".join(dict.fromkeys(map(str, locations))), group[0]
            params = f"all have {show_params(first.params)}" if first.params else "have no params"
            opaque = f', and "{first.opaque[0]}" has no stable name' if first.opaque else ""
            problem = f"{len(group)} timed calls cannot be told apart: they {params}{opaque}."
            problems.setdefault(places, f"{places}: {problem}")
        return "\n".join([*problems.values(), f"{_HOW_TO_NAME}."]) if problems else None


def list_calls(calls: Sequence[CallIdentity]) -> ScriptListing:
    """Gives each call site the shortest name under which no other site has the same params."""
    sites_by_cell: dict[tuple[str, str], set[str]] = defaultdict(set)
    by_site: dict[tuple[str, str], list[CallIdentity]] = defaultdict(list)
    for call in calls:
        by_site[call.site, call.names[0]].append(call)
        for name in call.names:
            sites_by_cell[name, canonical_json(call.params)].add(call.site)

    def is_free(name: str, call: CallIdentity) -> bool:
        return name in call.names and len(sites_by_cell[name, canonical_json(call.params)]) == 1

    cells: dict[tuple[str, str], list[CallIdentity]] = defaultdict(list)
    for own in by_site.values():
        for_all = next((n for n in own[0].names if all(is_free(n, call) for call in own)), None)
        for call in own:
            name = for_all or next((n for n in call.names if is_free(n, call)), call.names[0])
            cells[name, canonical_json(call.params)].append(call)
    listing = ScriptListing()
    for (name, params), group in cells.items():
        is_repeat = len({call.workload for call in group}) == 1 and not group[0].opaque
        if len(sites_by_cell[name, params]) == 1 and (len(group) == 1 or is_repeat):
            listing.calls.setdefault(name, []).append(group[0])
            listing.repeated.update([name] if len(group) > 1 else [])
        else:
            listing.ambiguous.append(group)
    return listing


def check_option_names(options: SourceOptions, derived_names: Iterable[str]) -> None:
    """Raises `BadInput` if the spec renames, drops or adds a param that the file does not have."""
    known = list(dict.fromkeys(derived_names))
    for key, names in (("rename", options.rename), ("drop", options.drop)):
        for name in (name for name in names if name not in known):
            raise BadInput(f"{key}: {describe_unknown('param', name, known)}")
    for path in options.add:
        if not {(name := path.rpartition(".")[2]), f"{name}_"} & set(known):
            raise BadInput(f'add: no timed call has a variable "{path}" with a simple value.')
    kept = set(known).difference(options.rename, options.drop)
    for name in kept.intersection(options.rename.values()):
        raise BadInput(f'rename: there is already a param "{name}". Drop or rename that one too.')
