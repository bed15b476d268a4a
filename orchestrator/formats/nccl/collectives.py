"""Finds which collective a test ran. Versions before June 2025 do not print that."""

import re
from typing import NamedTuple

from .records import NcclTest


class _Traits(NamedTuple):
    """How a collective's table looks. None means that it may look either way."""

    has_redop: bool | None
    has_root: bool
    is_split: bool | None
    """True if a row's count is that of one rank's part, and its size is that of all parts."""
    checks_in_place: bool | None


_COLLECTIVES = {
    "all_reduce": _Traits(True, False, False, True),
    "reduce_scatter": _Traits(True, False, True, True),
    "reduce": _Traits(True, True, False, True),
    "broadcast": _Traits(False, True, False, True),
    "all_gather": _Traits(False, False, True, True),
    "alltoall": _Traits(False, False, True, False),
    "gather": _Traits(False, True, True, True),
    "scatter": _Traits(False, True, True, True),
    "sendrecv": _Traits(None, False, False, False),
}
# These look like others, and are rarely run. So only their names identify them.
_ONLY_BY_NAME = ("alltoallv", "hypercube")
_NAMES = {name.replace("_", ""): name for name in (*_COLLECTIVES, *_ONLY_BY_NAME)}
_ANY_NAME = re.compile("|".join(sorted(_NAMES, key=len, reverse=True)))
_ELEMENT_BYTES = {"char": 1, "half": 2, "int": 4, "float": 4, "double": 8, "f8e4m3": 1, "f8e5m2": 1}


def collective_of_program(program: str) -> str:
    """For example, `build/all_reduce_perf_mpi` is `all_reduce`."""
    return re.sub(r"^.*[/\\]|(_perf)?(_mpi)?(\.exe)?$", "", program)


def possible_collectives(test: NcclTest, file_name: str) -> list[str]:
    """The collectives whose tables look like this test's. The file's name may choose among them."""
    seen = _traits_of(test)
    fitting = [
        name
        for name, traits in _COLLECTIVES.items()
        if all(None in pair or pair[0] == pair[1] for pair in zip(traits, seen, strict=True))
    ]
    # Only for sendrecv are the two bandwidths equal with any number of ranks.
    if any(m.values.get("busbw") != m.values.get("algbw") for m in test.measurements):
        fitting = [name for name in fitting if name != "sendrecv"]
    named = {_NAMES[name] for name in _ANY_NAME.findall(re.sub("[-_]", "", file_name.lower()))}
    named &= {*fitting, *_ONLY_BY_NAME}
    return list(named) if len(named) == 1 else fitting


def _traits_of(test: NcclTest) -> _Traits:
    last = max(test.measurements, key=lambda measurement: measurement.size)
    is_split, element_bytes = None, _element_bytes(last.type)
    if element_bytes and test.has_total_sizes and test.rank_count != 1:
        is_split = last.size > last.elements * element_bytes
    checked = {m.in_place for m in test.measurements if m.wrong is not None}
    checks_in_place = True in checked if checked and test.has_total_sizes else None
    return _Traits(last.redop is not None, last.root is not None, is_split, checks_in_place)


def _element_bytes(type_name: str) -> int | None:
    bits = re.search(r"(8|16|32|64)$", type_name)
    return _ELEMENT_BYTES.get(type_name) or (int(bits[1]) // 8 if bits else None)
