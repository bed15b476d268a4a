"""What the client's methods share: the transport, and the checks of their arguments."""

import re
import secrets
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from warpwatch.client.submissions import Draft, SpecInput, draft_of
from warpwatch.client.transport import Record, Transport, is_local_server
from warpwatch.model.axis_values import to_json
from warpwatch.model.errors import BadInput
from warpwatch.model.json_values import Json


class ClientBase:
    _http: Transport

    @property
    def url(self) -> str:
        """The server's URL."""
        return self._http.url

    def _queue_job(
        self, path: str, body: Json, key: str | None = None, priority: str | None = None
    ) -> Record:
        """Posts a request that creates a job. The idempotency `key` makes a retry safe."""
        if key is not None and not re.fullmatch(r"[!-~]{1,200}", key):
            raise BadInput("an idempotency key must have 1 to 200 ASCII characters, and no space.")
        key = key or secrets.token_hex(16)
        query = {"priority": priority}
        return self._http.request_json("POST", path, body=body, idempotency_key=key, query=query)

    def _submission_body(self, spec: SpecInput, keys: Mapping[str, Json]) -> Json:
        return draft_with_keys(spec, keys).body(shares_disk=is_local_server(self.url))


def draft_with_keys(spec: SpecInput, keys: Mapping[str, Json]) -> Draft:
    """Like `draft_of`, but also converts axis values such as dtypes and tuples to JSON."""
    draft = draft_of(spec, Path(), keys)
    if isinstance(axes := draft.spec.get("axes"), Mapping):
        draft.spec["axes"] = {name: to_json(values) for name, values in axes.items()}
    return draft


def checked_id(value: int) -> int:
    """Returns `value`, after checking that it is an id and not, for example, a whole job."""
    if not isinstance(value, int):
        raise TypeError(f'expected an id, such as job["id"], not a {type(value).__name__}')
    return value


def path_segment(name: str) -> str:
    """Quotes `name` as one segment of a URL path."""
    if not name.strip(".") or "/" in name or not name.isprintable():
        raise BadInput(f'"{name}" is not a valid name. Use letters, digits and `_.-`.')
    return quote(name, safe="")
