"""HTTP requests to a warpwatch server: its URL, the token, retries, paging and errors.

httpx and tenacity are imported where they are used, because `import warpwatch` must need only the
standard library.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from warpwatch.model.axis_values import to_json
from warpwatch.model.errors import BadInput
from warpwatch.model.json_encoding import encode
from warpwatch.model.json_values import Json, canonical_json

from . import state_folder

if TYPE_CHECKING:
    import httpx

Record = dict[str, Any]
"""A JSON object that the server returned."""

LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
# No response at all, bad gateway, service unavailable, and gateway timeout.
_TEMPORARY_STATUSES = (None, 502, 503, 504)
_SECONDS_BETWEEN_TRIES = 0.5
_CHUNK_BYTES = 2**16
_PAGE_SIZE = 1000
# The server closes a connection after 5 idle seconds. A request that is sent just then is lost, so
# the client must give the connection up well before that.
_MAX_IDLE_SECONDS = 3


class ClientError(Exception):
    """The server refused a request, or could not be reached."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status. None if there was no response."""


class Transport:
    """A connection to one server. Paths are relative to `/api/v1/`. See `Client` for arguments."""

    def __init__(self, url: str | None, token: str | None, timeout: float, patience: float) -> None:
        import httpx

        default_url = f"http://127.0.0.1:{state_folder.DEFAULT_PORT}"
        local_url = state_folder.read_state_file(state_folder.URL_FILE) or default_url
        url = url or os.environ.get("WARPWATCH_URL") or local_url
        self.url = url.rstrip("/").removesuffix("/api/v1")
        host, _ = _host_and_port(self.url)
        token = (token or os.environ.get("WARPWATCH_TOKEN") or "").strip()
        # The token in the state folder is an admin's, so only that folder's server may receive it.
        if not token and _is_same_server(self.url, local_url):
            token = state_folder.read_state_file(state_folder.TOKEN_FILE) or ""
        if not re.fullmatch(r"[!-~]*", token):
            raise BadInput("the token contains a space or a character that is not printable ASCII.")
        self._http = httpx.Client(
            base_url=f"{self.url}/api/v1/",
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=timeout,
            limits=httpx.Limits(keepalive_expiry=_MAX_IDLE_SECONDS),
            trust_env=host not in LOOPBACK_HOSTS,  # A proxy cannot reach this machine's loopback.
        )
        self._timeout = timeout
        self._patience = patience
        self._has_responded = False

    def close(self) -> None:
        self._http.close()

    def request_json(self, method: str, path: str, **options: Any) -> Record:
        """Sends a request, and returns the JSON object in the response. See `request`."""
        response = self.request(method, path, **options)
        try:
            return dict(response.json())
        except (ValueError, TypeError):
            raise ClientError(f"{self.url} does not respond like a warpwatch server.") from None

    def get(self, path: str, /, **query: Json) -> Record:
        return self.request_json("GET", path, query=query)

    def post(self, path: str, /, **query: Json) -> Record:
        """Sends a POST request that has no body."""
        return self.request_json("POST", path, query=query)

    def items(self, path: str, field: str, filters: Mapping[str, Json]) -> Iterator[Record]:
        """Yields the items in `field` of each page of a list. Pages are fetched on demand."""
        query = {"limit": _PAGE_SIZE, **filters}
        params = query.pop("params", None) or {}
        query["param"] = [*(query.get("param") or ()), *param_filters(params)]
        while True:
            page = self.get(path, **query)
            yield from page[field]
            if page["next"] is None:
                return
            query["cursor"] = page["next"]

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        body: Json = None,
        idempotency_key: str | None = None,
        file: Path | None = None,
        is_slow: bool = False,
    ) -> "httpx.Response":
        """Sends `body` as a line of JSON, and then the bytes of `file`. Each is optional.

        `is_slow` removes the time limit.

        A request that is safe to repeat is retried while the server restarts. Nothing is retried
        before the server's first response, so that a wrong URL is reported at once.
        """
        headers = {"Content-Type": "application/json"}
        if idempotency_key:
            headers["Idempotency-Key"] = idempotency_key
        options: dict[str, Any] = {"params": without_none(query or {}), "headers": headers}
        encoded = None if body is None else encode(body)
        if file:
            headers["Content-Type"] = "application/octet-stream"
        if file or is_slow:
            options["timeout"] = None  # The server can take minutes to store or delete much data.

        def send() -> "httpx.Response":
            with self._connection_errors(), file.open("rb") if file else nullcontext() as stream:
                data: Any = stream or encoded
                if stream and encoded:
                    data = chain([encoded], iter(partial(stream.read, _CHUNK_BYTES), b""))
                response = self._http.request(method, path, content=data, **options)
            self._check_status(response)
            self._has_responded = True
            return response

        is_safe_to_repeat = method in ("GET", "PUT") or idempotency_key
        if not (self._has_responded and is_safe_to_repeat):
            return send()
        import tenacity

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_temporary),
            stop=tenacity.stop_after_delay(self._patience),
            wait=tenacity.wait_fixed(_SECONDS_BETWEEN_TRIES),
            reraise=True,
        )(send)

    def download(self, path: str, query: Mapping[str, Any]) -> Iterator[bytes]:
        """Yields the response in chunks, as they arrive."""
        params = without_none(query)
        with self._connection_errors(), self._http.stream("GET", path, params=params) as response:
            self._check_status(response)
            yield from response.iter_bytes()

    @contextmanager
    def _connection_errors(self) -> Iterator[None]:
        """Turns httpx's network errors into `ClientError`."""
        import httpx

        try:
            yield
        except (httpx.ReadTimeout, httpx.WriteTimeout):
            raise ClientError(
                f"the server at {self.url} did not respond within {self._timeout:g} s. It may be "
                "busy, so try again later."
            ) from None
        except httpx.TransportError as error:
            cause = str(error) or type(error).__name__
            raise ClientError(
                f"no server answers at {self.url}: {cause}. Start one with `warpwatch serve`, or "
                "check WARPWATCH_URL."
            ) from None

    def _check_status(self, response: "httpx.Response") -> None:
        """Raises `ClientError` for a refusal, with the server's own message if there is one."""
        if not response.is_success:
            response.read()
            message = f"{self.url} answered {response.status_code} {response.reason_phrase}."
            with suppress(ValueError, KeyError, TypeError):
                message = str(response.json()["error"])
            raise ClientError(message, response.status_code)


def _is_temporary(error: BaseException) -> bool:
    return isinstance(error, ClientError) and error.status in _TEMPORARY_STATUSES


def param_filters(params: Mapping[str, Json]) -> list[str]:
    """Returns each param as NAME=VALUE, as the API takes it."""
    return [f"{axis}={canonical_json(to_json(value))}" for axis, value in params.items()]


def without_none(values: Mapping[str, Json]) -> dict[str, Json]:
    return {name: value for name, value in values.items() if value is not None}


def is_local_server(url: str | None = None) -> bool:
    """True if the server at `url`, or else the default server, is on this machine."""
    url = url or os.environ.get("WARPWATCH_URL")
    return not url or _host_and_port(url)[0] in LOOPBACK_HOSTS


def _is_same_server(url: str, local_url: str) -> bool:
    """True if `url` is the local server's URL, or its port on a loopback address."""
    host, port = _host_and_port(url)
    return url == local_url or (host in LOOPBACK_HOSTS and port == _host_and_port(local_url)[1])


def _host_and_port(url: str) -> tuple[str, int | None]:
    """Raises `BadInput` unless `url` is an HTTP URL without credentials, query or fragment."""
    with suppress(ValueError):
        parts = urlsplit(url)
        is_plain = url.isprintable() and not re.search(r"[@?#\s]", url)
        if parts.scheme in ("http", "https") and parts.hostname and is_plain:
            return parts.hostname, parts.port
    example = f"http://host:{state_folder.DEFAULT_PORT}"
    raise BadInput(f"a server's URL must look like {example}, with no credentials.")
