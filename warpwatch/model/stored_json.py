"""The two forms in which the database holds JSON."""

import json
import zlib

from .json_values import Json


def json_text(value: Json) -> str:
    """Returns compact JSON, in ASCII. Dataclasses may appear anywhere inside `value`."""
    return json.dumps(value, default=vars, separators=(",", ":"), allow_nan=False)


def compressed_json(value: Json) -> bytes:
    return zlib.compress(json.dumps(value, separators=(",", ":")).encode(), level=1)


def decompressed_json(data: bytes) -> Json:
    return json.loads(zlib.decompress(data))
