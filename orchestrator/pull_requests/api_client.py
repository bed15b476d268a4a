"""HTTP requests to the API of GitHub or GitLab: redirects, paging, rate limits and errors.

The token is sent only to the scheme, host and port of the API's own URL.
"""

import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import httpx
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_incrementing

from warpwatch.client.transport import LOOPBACK_HOSTS
from warpwatch.model.errors import NoVerdict
from warpwatch.model.json_values import Json
from warpwatch.model.versions import WARPWATCH_VERSION
from warpwatch_orchestrator.render.comparison_text import one_line

_TIMEOUT_SECONDS = 20
_MAX_REDIRECTS = 5
_PAGE_SIZE = 100  # The largest that either site allows.
_MAX_PAGES = 100
_MAX_MESSAGE_LENGTH = 300
# GitHub asks for a pause of a minute if it does not say how long a rate limit lasts.
_DEFAULT_WAIT_SECONDS = 60
_MAX_WAIT_SECONDS = 120  # For all requests together.
# GitLab answers 409 while another job sets a status of the same commit.
_TEMPORARY_STATUSES = (409, 500, 502, 503, 504)


class ApiError(NoVerdict):
    """A request failed. The message never contains the token."""

    def __init__(self, message: str, status: int | None = None, *, is_temporary: bool = False):
        super().__init__(message)
        self.status = status
        """The HTTP status of a refusal. None for a rate limit, and for other failures."""
        self.is_temporary = is_temporary


with_retries = retry(
    retry=retry_if_exception(lambda error: isinstance(error, ApiError) and error.is_temporary),
    stop=stop_after_attempt(3),
    wait=wait_incrementing(start=0.5, increment=2),
    reraise=True,
)
"""Decorates an operation that is safe to repeat, even if a failed request has taken effect."""


class ApiClient:
    """A client for the API at `url`. `ca_file` has more certificates to trust."""

    def __init__(
        self, url: str, headers: Mapping[str, str], token: str, ca_file: str | None
    ) -> None:
        self._url, self._token = httpx.URL(url.rstrip("/") + "/"), token
        self._headers = {"User-Agent": f"warpwatch/{WARPWATCH_VERSION}", **headers}
        self._verify = _trusted_certificates(ca_file) if self._url.scheme == "https" else False
        self._seconds_to_wait: float = _MAX_WAIT_SECONDS

    def get(self, path: str, **query: str | int) -> Any:
        return self._json_of(self._request("GET", self._url_of(path, query)))

    def send(self, method: str, path: str, body: Json) -> Any:
        return self._json_of(self._request(method, self._url_of(path, {}), body))

    def items(self, path: str, **query: str | int) -> Iterator[Any]:
        """Yields the items of each page of a list. Pages are fetched on demand."""
        url = self._url_of(path, {"per_page": _PAGE_SIZE, **query})
        for _ in range(_MAX_PAGES):
            response = self._request("GET", url)
            yield from self._json_of(response)
            if "next" not in response.links:
                return
            link = response.url.join(response.links["next"]["url"])
            # Behind a proxy, a server may give its internal address. The query names the page.
            url = link if self._is_own(link) else url.copy_with(query=link.query)
        raise ApiError(f"{url.path} has more than {_MAX_PAGES} pages.")

    def _url_of(self, path: str, query: Mapping[str, str | int]) -> httpx.URL:
        return self._url.join(path).copy_merge_params(query)

    def _is_own(self, url: httpx.URL) -> bool:
        own = self._url
        return (url.scheme, url.host, url.port) == (own.scheme, own.host, own.port)

    def _request(self, method: str, url: httpx.URL, body: Json = None) -> httpx.Response:
        """Follows redirects within the API, with the same method, as for a renamed repository."""
        for _ in range(_MAX_REDIRECTS + 1):
            response = self._within_rate_limit(method, url, body)
            if response.is_success:
                return response
            if not response.has_redirect_location:
                status = response.status_code
                message = f"{method} {url.path} got {status}: {self._message_of(response)}"
                raise ApiError(message, status, is_temporary=status in _TEMPORARY_STATUSES)
            url = url.join(response.headers["Location"])
            if not self._is_own(url):
                raise ApiError(
                    f"{self._url} redirects to {url.scheme}://{url.netloc.decode()}, which must "
                    "not receive the token."
                )
        raise ApiError(f"{self._url} redirects more than {_MAX_REDIRECTS} times.")

    def _within_rate_limit(self, method: str, url: httpx.URL, body: Json) -> httpx.Response:
        while (seconds := _seconds_limited(response := self._once(method, url, body))) is not None:
            if seconds > self._seconds_to_wait:
                raise ApiError(f"the API's rate limit is used up for another {seconds:,.0f} s.")
            self._seconds_to_wait -= seconds
            time.sleep(seconds)
        return response

    def _once(self, method: str, url: httpx.URL, body: Json) -> httpx.Response:
        try:
            return httpx.request(
                method,
                url,
                json=body,
                headers=self._headers,
                timeout=_TIMEOUT_SECONDS,
                verify=self._verify,
                # A proxy cannot reach this machine's loopback.
                trust_env=url.host not in LOOPBACK_HOSTS,
            )
        except httpx.RequestError as error:
            cause = self._safe_to_print(str(error) or type(error).__name__)
            raise ApiError(f"{self._url} does not answer: {cause}", is_temporary=True) from None

    def _json_of(self, response: httpx.Response) -> Any:
        try:
            return response.json()
        except ValueError:
            raise ApiError(f"{self._url} answered with something that is not JSON.") from None

    def _message_of(self, response: httpx.Response) -> str:
        """The server's own explanation of a refusal, or else the name of the status."""
        with suppress(ValueError, AttributeError):
            answer = response.json()
            parts = (answer.get(key) for key in ("message", "error", "errors"))
            if message := " ".join(str(part) for part in parts if part):
                return self._safe_to_print(message)
        return httpx.codes.get_reason_phrase(response.status_code)

    def _safe_to_print(self, text: str) -> str:
        return one_line(text.replace(self._token, "***"), _MAX_MESSAGE_LENGTH)


def _seconds_limited(response: httpx.Response) -> float | None:
    """How long to wait if the response reports a rate limit, and otherwise None."""
    headers, status = response.headers, response.status_code
    if status not in (403, 429):
        return None
    if (seconds := headers.get("Retry-After", "")).isdecimal():
        return max(int(seconds), 1)
    for prefix in ("X-RateLimit", "RateLimit"):  # GitHub's headers, and GitLab's.
        reset = headers.get(f"{prefix}-Reset", "")
        if headers.get(f"{prefix}-Remaining") == "0" and reset.isdecimal():
            return max(int(reset) - time.time(), 0) + 1
    # GitHub also uses 403 for a missing permission.
    is_limited = status == 429 or "rate limit" in response.text.lower()
    return _DEFAULT_WAIT_SECONDS if is_limited else None


def _trusted_certificates(ca_file: str | None) -> ssl.SSLContext:
    """Adds the system's certificates to those of httpx, since a company's own CA is among them."""
    context = httpx.create_ssl_context()
    context.load_default_certs()
    if ca_file:
        try:
            context.load_verify_locations(ca_file)
        except OSError as error:
            raise ApiError(f"cannot read the certificates in {ca_file}: {error}") from None
    return context
