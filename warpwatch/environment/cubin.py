"""Extracts one kernel's machine code from a cubin, which may hold hundreds of kernels."""

import hashlib
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from .elf_sections import read_sections

_CODE = ".text."
_LITERALS = ".nv.constant2."  # Constants that the compiler has moved out of the instructions.
# The index of the symbol in each kind of relocation, and the index of a symbol's section.
_RELOCATIONS = {".rel": struct.Struct("<12xI"), ".rela": struct.Struct("<12xI8x")}
_SYMBOL = struct.Struct("<6xH16x")
_HASH_LENGTH = 16


@dataclass(frozen=True)
class KernelCode:
    instructions: bytes
    """The kernel's instructions, and then those of the functions that it calls."""
    hash: str
    """It does not depend on the kernel's name, its source path or its line information."""


class Cubin:
    """The index of a cubin's sections. It keeps no reference to the cubin's memory."""

    def __init__(self, contents: memoryview) -> None:
        self._sections = read_sections(contents)
        self._spans = {section.name: section.span for section in self._sections}

    def code_of(self, kernel: str, contents: memoryview) -> KernelCode | None:
        """Returns None if the cubin has no kernel with that mangled name."""
        if _CODE + kernel not in self._spans:
            return None
        functions = [kernel]
        for function in functions:  # The list grows during the loop.
            callees = dict.fromkeys(self._callees(function, contents))
            functions += [callee for callee in callees if callee not in functions]
        instructions, literals = (
            b"".join(self._read(prefix + function, contents) for function in functions)
            for prefix in (_CODE, _LITERALS)
        )
        digest = hashlib.sha256(instructions + literals).hexdigest()
        return KernelCode(instructions, digest[:_HASH_LENGTH])

    def _callees(self, function: str, contents: memoryview) -> Iterator[str]:
        """Yields the called functions that have their own sections, as they do with `-rdc`."""
        symbols = self._read(".symtab", contents)
        for prefix, layout in _RELOCATIONS.items():
            for (symbol,) in layout.iter_unpack(self._read(prefix + _CODE + function, contents)):
                (index,) = _SYMBOL.unpack_from(symbols, symbol * _SYMBOL.size)
                if index < len(self._sections) and self._sections[index].name.startswith(_CODE):
                    yield self._sections[index].name.removeprefix(_CODE)

    def _read(self, section: str, contents: memoryview) -> memoryview:
        return contents[self._spans.get(section, slice(0))]
