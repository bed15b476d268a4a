"""Reads nvdisasm's output, counts its kinds of instruction, and compares two kernels' code."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

Listing = Sequence[str]
"""A kernel's instructions, without addresses and register numbers."""

TOTAL, TENSOR_CORE, LOCAL_MEMORY = "instructions", "tensor-core", "local memory"
BARRIERS, ATOMICS, FP64, TMA = "barrier", "atomic", "float64", "TMA copy"

_LINE = re.compile(r"^\s*/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;", re.MULTILINE)
_REGISTER = re.compile(r"\b(U?[RP]|B)\d+\b(\.reuse)?")
_CONSTANT_OFFSET = re.compile(r"\b(c\[0x[0-9a-f]+\])\[0x[0-9a-f]+\]")
_NUMBER = re.compile(r"-?\b0x[0-9a-f]+\b")
_JUMPS = {"BRA", "BRX", "BSSY", "CALL", "JMP", "JMX", "LEPC", "RET", "WARPSYNC"}
_OPCODES = {
    TMA: {"UTMALDG", "UTMASTG", "UTMAREDG", "UBLKCP"},
    "shared memory": {"LDS", "LDSM", "STS", "STSM"},
    LOCAL_MEMORY: {"LDL", "STL"},
    BARRIERS: {"BAR", "SYNCS", "MEMBAR"},
    ATOMICS: {"ATOM", "ATOMG", "ATOMS", "RED", "REDG"},
    "shuffle": {"SHFL"},
    FP64: {"DADD", "DMUL", "DFMA"},
}
_KIND_OF_OPCODE = {opcode: kind for kind, opcodes in _OPCODES.items() for opcode in opcodes}
_GLOBAL_ACCESSES = {"LD": "load", "LDG": "load", "LDGSTS": "load", "ST": "store", "STG": "store"}
_BITS = {"U8": 8, "S8": 8, "U16": 16, "S16": 16, "64": 64, "128": 128, "256": 256}
_WIDTHS = (8, 16, 32, 64, 128, 256)
_MAX_DIFF_LINES = 2000
# Above this length, difflib must skip common lines as starting points, or it would take minutes.
_MAX_EXACT_LENGTH = 1500


def split_listings(output: str, sizes: Sequence[int]) -> list[Listing]:
    """Parses the disassembly of several kernels, whose code was joined and had these sizes."""
    lines = [(int(address, 16), text) for address, text in _LINE.findall(output)]
    listings: list[Listing] = []
    start = 0
    for size in sizes:
        texts = (text for address, text in lines if start <= address < start + size)
        listings.append([_normalised(text) for text in texts if text != "NOP"])
        start += size
    return listings


def instruction_mix(listing: Listing) -> Counter[str]:
    """Counts the instructions of each kind. Global accesses have kinds such as `128-bit load`."""
    mix = Counter({TOTAL: len(listing)})
    for opcode, *modifiers in map(_opcode_parts, listing):
        if opcode.endswith("MMA"):
            mix[TENSOR_CORE] += 1
        elif opcode in _GLOBAL_ACCESSES:
            bits = next((_BITS[modifier] for modifier in modifiers if modifier in _BITS), 32)
            mix[f"{bits}-bit {_GLOBAL_ACCESSES[opcode]}"] += 1
        elif opcode in _KIND_OF_OPCODE:
            mix[_KIND_OF_OPCODE[opcode]] += 1
    return mix


def main_width(mix: Counter[str], access: str) -> int | None:
    """Returns the bits of the global `load`s or `store`s that move the most data, if it has any."""
    moved = {bits: bits * mix[f"{bits}-bit {access}"] for bits in _WIDTHS}
    return max(moved, key=moved.__getitem__) if any(moved.values()) else None


def unified_diff(before: Listing, after: Listing) -> str:
    """Returns an empty text if the code differs only in addresses and register numbers."""
    lines = list(islice(_diff_lines(before, after), _MAX_DIFF_LINES + 1))
    if len(lines) > _MAX_DIFF_LINES:
        lines[-1] = f"@@ cut after {_MAX_DIFF_LINES:,} lines @@"
    return "\n".join(lines)


def _diff_lines(before: Listing, after: Listing) -> Iterator[str]:
    is_long = max(len(before), len(after)) > _MAX_EXACT_LENGTH
    for hunk in difflib.SequenceMatcher(None, before, after, is_long).get_grouped_opcodes():
        yield f"@@ instruction {hunk[0][1] + 1:,} @@"
        for action, old_start, old_end, new_start, new_end in hunk:
            mark = " " if action == "equal" else "-"
            yield from (mark + line for line in before[old_start:old_end])
            if action != "equal":
                yield from (f"+{line}" for line in after[new_start:new_end])


def _normalised(instruction: str) -> str:
    text = _CONSTANT_OFFSET.sub(r"\1[…]", _REGISTER.sub(r"\1", " ".join(instruction.split())))
    return _NUMBER.sub("…", text) if _opcode_parts(text)[0] in _JUMPS else text


def _opcode_parts(instruction: str) -> list[str]:
    """Returns `["LDG", "E", "128"]` for `@P LDG.E.128 R, [R]`."""
    words = (word for word in instruction.split() if not word.startswith("@"))
    return next(words, "").split(".")
