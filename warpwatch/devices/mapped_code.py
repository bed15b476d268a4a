"""Lists the files that this process has mapped as code, such as shared libraries."""

import re
from pathlib import Path

_LINE = re.compile(r"^(\w+)-(\w+) r-xp \S+ \S+ \d+ +(/.*)$", re.MULTILINE)


def mapped_code() -> list[tuple[range, str]]:
    """Returns the addresses and the path of each mapping.

    If a file has been removed or replaced since it was loaded, its path ends with " (deleted)".
    """
    lines = _LINE.findall(Path("/proc/self/maps").read_text(errors="replace"))
    return [(range(int(start, 16), int(end, 16)), path) for start, end, path in lines]
