"""Reads the line of git tags that may come before the file in the body of an import.

A repository's tags do not fit in a URL. A request of their own would store them even if the
import fails, and before its project is known.
"""

from collections.abc import AsyncIterator

from warpwatch.model.errors import BadInput, error_prefix
from warpwatch.repository.tags import TagTargets
from warpwatch_orchestrator.spec.fields import GitTags, Strict
from warpwatch_orchestrator.spec.schema import validate_as

from .strict_json import parse_json

_MAX_BYTES = 8 * 2**20


class _TagsLine(Strict):
    tags: GitTags


async def read_tags_line(chunks: AsyncIterator[bytes]) -> tuple[bytes, bytes]:
    """Returns the first line, and the bytes after it that have been read with it."""
    data = bytearray()
    async for chunk in chunks:
        data += chunk
        if b"\n" in chunk:
            line, _, rest = bytes(data).partition(b"\n")
            return line, rest
        if len(data) > _MAX_BYTES:
            break
    raise BadInput(
        f"git_tags_line: the body has no line break in its first {_MAX_BYTES >> 20} MiB."
    )


def parse_tags_line(line: bytes) -> TagTargets:
    with error_prefix("git_tags_line: "):
        return validate_as(_TagsLine, {"tags": parse_json(line)}, "").tags
