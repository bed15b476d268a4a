"""What a cell printed, kept within a bound."""

_KEPT_AT_EACH_END = 8 * 1024
FLOOD = 16 * 2**20
"""Bytes of output at which a cell is stopped."""


class Output:
    def __init__(self) -> None:
        self.size = 0
        self._head = self._tail = b""

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        room = _KEPT_AT_EACH_END - len(self._head)
        self._head += chunk[:room]
        self._tail = (self._tail + chunk[room:])[-_KEPT_AT_EACH_END:]

    def text(self) -> str:
        left_out = self.size - len(self._head) - len(self._tail)
        gap = f"\n[{left_out:,} bytes left out]\n".encode() if left_out else b""
        return (self._head + gap + self._tail).decode(errors="replace")
