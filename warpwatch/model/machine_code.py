"""`MachineCode`, the instructions of one kernel in the form in which they are sent and stored."""

import base64
import zlib
from dataclasses import dataclass

MAX_CODE_BYTES = 2 * 2**20
"""A kernel with more code than this is hashed, but its code is not stored."""


@dataclass(frozen=True)
class MachineCode:
    architecture: str
    """That of the GPU that ran it, such as `sm_90`."""
    compressed: str
    """The instructions, compressed with zlib and encoded as base64."""

    @staticmethod
    def of(architecture: str, instructions: bytes) -> "MachineCode":
        return MachineCode(architecture, base64.b64encode(zlib.compress(instructions)).decode())

    def instructions(self) -> bytes:
        """Raises `ValueError` if the data is damaged, or larger than `MAX_CODE_BYTES`."""
        decompressor = zlib.decompressobj()
        try:
            data = decompressor.decompress(base64.b64decode(self.compressed), MAX_CODE_BYTES + 1)
        except zlib.error as error:
            raise ValueError(error) from None
        if not decompressor.eof or len(data) > MAX_CODE_BYTES:
            raise ValueError(f"it is cut short, or has over {MAX_CODE_BYTES:,} bytes")
        return data
