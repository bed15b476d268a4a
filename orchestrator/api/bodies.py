"""Reads a request's body within size limits, and validates it with a pydantic model.

FastAPI's own body parameters are not used, because FastAPI reads and parses the whole body before
it checks the token. A route takes `Annotated[Model, body(Model)]` instead, after its role.
"""

import threading
from collections.abc import AsyncIterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastapi import Depends, HTTPException, Request
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema
from starlette.concurrency import run_in_threadpool

from warpwatch.model.errors import BadInput
from warpwatch.model.json_values import Json, canonical_json
from warpwatch.specs import documents
from warpwatch_orchestrator.spec.schema import validate_as
from warpwatch_orchestrator.store.projects.visibility import require_visible

from .access import Database
from .strict_json import parse_json

_MAX_BYTES_WITH_FILES = 32 * 2**20
_SCHEMA_REFERENCE = "#/components/schemas/{model}"
# Parsing takes several times a body's size in memory, and threads would not make it faster.
_ONE_LARGE_BODY_AT_A_TIME = threading.Lock()
_MODELS: dict[str, type[BaseModel]] = {}
"""By name, every model that `body` was called with."""


def body(model: type[BaseModel], spec_depth: int | None = None) -> Any:
    """Returns a dependency that gives the request's JSON or YAML body as an instance of `model`.

    `spec_depth` is the number of keys above the job specs in the body: 0 if the body is a spec,
    and 1 for `{"spec": {...}}`. None means that the body has no spec. Such a body carries no
    files, so its size limit is lower.
    """
    _MODELS[model.__name__] = model
    return Depends(BodyReader(model, spec_depth))


def schemas() -> dict[str, Json]:
    """Returns the JSON schemas of all request bodies, for the OpenAPI document."""
    _, schema = models_json_schema(
        [(model, "validation") for model in _MODELS.values()], ref_template=_SCHEMA_REFERENCE
    )
    return dict(schema["$defs"])


async def read_chunks(request: Request, limit: int, message: str) -> AsyncIterator[bytes]:
    """Yields the body. Responds with 413 and `message` once it is known to exceed `limit` bytes."""
    if int(request.headers.get("content-length", 0)) > limit:
        raise HTTPException(413, message)
    size = 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) > limit:
            raise HTTPException(413, message)
        yield chunk


@dataclass(frozen=True)
class BodyReader:
    """The dependency that `body` returns."""

    model: type[BaseModel]
    spec_depth: int | None

    async def __call__(self, request: Request, database: Database) -> BaseModel:
        limit = documents.MAX_BYTES if self.spec_depth is None else _MAX_BYTES_WITH_FILES
        shown = f"{limit >> 20} MiB" if limit >= 2**20 else f"{limit >> 10} KiB"
        data = bytearray()
        async for chunk in read_chunks(request, limit, f"this request may have at most {shown}."):
            data += chunk
        is_yaml = "yaml" in request.headers.get("content-type", "")
        parsed = await run_in_threadpool(self._parse, bytes(data), is_yaml)
        if "project" in parsed.model_fields_set and (project := vars(parsed)["project"]):
            require_visible(database, project)
        return parsed

    def describe(self) -> Json:
        """Returns the route's `requestBody` for the OpenAPI document."""
        schema = {"schema": {"$ref": _SCHEMA_REFERENCE.format(model=self.model.__name__)}}
        content = {"application/json": schema, "application/yaml": schema}
        return {"required": True, "content": content}

    def _parse(self, data: bytes, is_yaml: bool) -> BaseModel:
        with _ONE_LARGE_BODY_AT_A_TIME if len(data) > documents.MAX_BYTES else nullcontext():
            if is_yaml:
                document = documents.parse_document(data, Path("body"), self.spec_depth or 0)
            else:
                document = parse_json(data)
            if self.spec_depth is not None:
                _check_spec_sizes(document, self.spec_depth)
            return validate_as(self.model, document, "")


def _check_spec_sizes(value: Json, spec_depth: int) -> None:
    """Rejects an oversized spec before validation, which takes far more time and memory."""
    if isinstance(value, dict) and spec_depth:
        for inner in value.values():
            _check_spec_sizes(inner, spec_depth - 1)
    elif isinstance(value, dict):
        spec = {key: inner for key, inner in value.items() if key not in ("files", "git_tags")}
        if len(canonical_json(spec)) > documents.MAX_BYTES:
            limit = documents.MAX_BYTES >> 10
            raise BadInput(f"a spec may have at most {limit} KiB, not counting its files.")
