"""Reading a request's body, within limits, and only once its sender is known."""

import json
import math
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from fastapi import HTTPException, Request
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from warpwatch.errors import BadInput
from warpwatch.records import Json
from warpwatch.specs.documents import MAX_DEPTH, parse_document
from warpwatch_orchestrator.spec.schema import Model, validate_as

MAX_BYTES = 32 * 2**20
_MAX_VALUES = 200_000
_TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep."

MODELS: set[type[BaseModel]] = set()
"""Those that `described` has promised to the OpenAPI document."""


def body_of(model: type[Model], spec_depth: int = 0) -> Callable[[Request], Awaitable[Model]]:
    """A dependency. FastAPI's own would read the body before it had looked at the token."""

    def parse(data: bytes, is_yaml: bool) -> Model:
        document = parse_document(data, Path("body"), spec_depth) if is_yaml else _from_json(data)
        return validate_as(model, document, "")

    async def read(request: Request) -> Model:
        too_large = HTTPException(413, f"a request may have {MAX_BYTES >> 20} MiB.")
        if int(request.headers.get("content-length", 0)) > MAX_BYTES:
            raise too_large
        data = bytearray()
        async for chunk in request.stream():
            data += chunk
            if len(data) > MAX_BYTES:
                raise too_large
        return await run_in_threadpool(
            parse, bytes(data), "yaml" in request.headers.get("content-type", "")
        )

    return read


def described(model: type[BaseModel]) -> dict[str, Any]:
    """For a route's `openapi_extra`."""
    MODELS.add(model)
    schema = {"schema": {"$ref": f"#/components/schemas/{model.__name__}"}}
    content = dict.fromkeys(("application/json", "application/yaml"), schema)
    return {"requestBody": {"required": True, "content": content}}


def _from_json(data: bytes) -> Json:
    try:
        document = json.loads(
            data, object_pairs_hook=_mapping, parse_float=_finite, parse_constant=_finite
        )
    except RecursionError:
        raise BadInput(_TOO_DEEP) from None
    except BadInput:
        raise
    except ValueError as error:
        raise BadInput(f"the body is not JSON: {error}. Send YAML as application/yaml.") from None
    level, count = [document], 0
    for _ in range(MAX_DEPTH + 1):
        nested = [value for value in level if isinstance(value, dict | list)]
        if (count := count + sum(map(len, nested))) > _MAX_VALUES:
            raise BadInput(f"the body has more than {_MAX_VALUES:,} values.")
        level = [item for v in nested for item in (v.values() if isinstance(v, dict) else v)]
    if level:
        raise BadInput(_TOO_DEEP)
    try:
        json.dumps(document, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise BadInput("the body has half of a surrogate pair, which is no text.") from None
    return document


def _mapping(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    mapping: dict[str, Json] = {}
    for key, value in pairs:
        if key in mapping:
            raise BadInput(f'"{key}" is given twice. Keep one.')
        mapping[key] = value
    return mapping


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise BadInput(f"{text[:40]} is not a finite number.")
    return number
