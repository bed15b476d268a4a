"""Column types that hold the same values in SQLite and PostgreSQL."""

import json
from datetime import UTC, datetime

from sqlalchemy import BigInteger, DateTime, Dialect, Integer, LargeBinary, Text, TypeDecorator

from warpwatch.model.json_values import Json
from warpwatch.model.stored_json import compressed_json, decompressed_json, json_text
from warpwatch.model.unicode import to_bytes

from .encodings import storable_codec

# SQLite auto-increments only a key that is declared INTEGER, which it stores in 64 bits.
BigId = BigInteger().with_variant(Integer(), "sqlite")
LARGEST_ID = 2**63 - 1


def escape_text(text: str, codec: str = "utf-8") -> str:
    """Escapes NUL and any character that `codec` cannot encode."""
    return to_bytes(text, codec).decode(codec).replace("\0", "\\x00")


class EscapedText(TypeDecorator[str]):
    """Free text. NUL, lone surrogates and characters that the encoding lacks are escaped."""

    impl, cache_ok = Text, True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and escape_text(value, storable_codec(dialect))


class JsonText(TypeDecorator[Json]):
    """JSON stored as text. PostgreSQL's JSON types would refuse an escaped NUL, or reorder keys."""

    impl, cache_ok = Text, True

    def process_bind_param(self, value: Json, dialect: Dialect) -> str | None:
        return None if value is None else json_text(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Json:
        return None if value is None else json.loads(value)


class CompressedJson(TypeDecorator[Json]):
    """JSON, compressed with zlib."""

    impl, cache_ok = LargeBinary, True

    def process_bind_param(self, value: Json, dialect: Dialect) -> bytes:
        return compressed_json(value)

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> Json:
        return None if value is None else decompressed_json(value)


class UtcDateTime(TypeDecorator[datetime]):
    """A time in UTC."""

    impl, cache_ok = DateTime, True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)
