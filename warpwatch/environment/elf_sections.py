"""Reads the sections of a 64-bit ELF file, such as a shared library or a cubin.

A truncated file raises `struct.error`, `IndexError` or `ValueError`.
"""

import struct
from dataclasses import dataclass
from mmap import mmap

_FILE_HEADER = struct.Struct("<40xQ12xHH")  # `e_shoff`, `e_shnum` and `e_shstrndx`.
_SECTION_HEADER = struct.Struct("<I20xQQ24x")  # `sh_name`, `sh_offset` and `sh_size`.


@dataclass(frozen=True)
class Section:
    name: str
    span: slice
    """The section's bytes in the file."""


def read_sections(file: memoryview | mmap) -> list[Section]:
    """Returns the sections in the order of their indices."""
    start, count, names_index = _FILE_HEADER.unpack_from(file)
    headers = list(_SECTION_HEADER.iter_unpack(file[start : start + count * _SECTION_HEADER.size]))
    _, names_start, names_size = headers[names_index]
    names = bytes(file[names_start : names_start + names_size]).decode("latin-1")
    return [
        Section(names[name : names.index("\0", name)], slice(offset, offset + size))
        for name, offset, size in headers
    ]
