"""Refuses a file that is too large or is mostly padding, before a reader parses it.

A gzip of 5 MiB can hold 5 GiB of blank lines. Counting its bytes is hundreds of times faster than
parsing them.
"""

from warpwatch.model.errors import BadInput

MAX_BYTES = 4 * 2**30
TOO_LARGE = f"the file has more than {MAX_BYTES >> 30} GiB. Split it."

# White space, the punctuation of CSV and JSON, UTF-16's zero bytes, and UTF-8's no-break space.
_PADDING = b' \t\r\n\v\f,;|:"[]{}\0\xc2\xa0'
_NOT_ITEM_MARKS = bytes(range(256)).translate(None, b"\n\r{[")
# Each limit is a fixed allowance, plus an amount in proportion to the bytes that are not padding.
_FREE_PADDING, _PADDING_PER_DATA_BYTE = 32 * 2**20, 20
# A spreadsheet may save all of its 2**20 rows, although most are empty.
_FREE_ITEMS, _DATA_BYTES_PER_ITEM = 2**20 + 2**16, 2


class SizeLimits:
    """Running totals for one file, or for all the files of one zip."""

    def __init__(self) -> None:
        self._bytes = self._data_bytes = 0
        self._items = 0
        """Lines, JSON objects and JSON arrays. Each costs a reader time, even if it is empty."""

    def count(self, chunk: bytes) -> None:
        """Adds uncompressed bytes to the totals. Raises `BadInput` if that exceeds a limit."""
        self._bytes += len(chunk)
        self._data_bytes += len(chunk.translate(None, _PADDING))
        marks = chunk.translate(None, _NOT_ITEM_MARKS)  # It saves three passes over the chunk.
        self._items += max(marks.count(b"\n"), marks.count(b"\r"))
        self._items += marks.count(b"{") + marks.count(b"[")
        if self._bytes > MAX_BYTES:
            raise BadInput(TOO_LARGE)
        max_padding = _FREE_PADDING + self._data_bytes * _PADDING_PER_DATA_BYTE
        max_items = _FREE_ITEMS + self._data_bytes // _DATA_BYTES_PER_ITEM
        if self._bytes - self._data_bytes > max_padding or self._items > max_items:
            raise BadInput(
                "the file is almost all blank lines, empty rows, spaces or empty brackets. "
                "Remove those."
            )
