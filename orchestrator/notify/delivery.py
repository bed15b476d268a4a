"""Makes one attempt to send one message through Apprise.

The service's plugin is called directly, because `Apprise.notify` obeys URL options that are not
wanted here: emoji, backslash escapes, its own retries, and reporting a failure as a success.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from queue import Empty, SimpleQueue
from threading import Thread

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType, OverflowMode
from apprise.plugins import url_to_dict
from apprise.plugins.custom_json import NotifyJSON

from warpwatch.model.errors import BadInput
from warpwatch_orchestrator.model.message import Message
from warpwatch_orchestrator.render import links

from . import slack, target_rules
from .delivery_errors import APPRISE_DOCS, diagnose
from .service_text import render

SECONDS = 20.0
"""The limit for a whole attempt. Apprise's own timeouts apply only to each single read."""

_logged: ContextVar[list[str] | None] = ContextVar("logged", default=None)


def _capture_log(record: logging.LogRecord) -> bool:
    """A log filter. An attempt's logs may quote the URL, so they are kept only for diagnosis."""
    if (logged := _logged.get()) is None:
        return True
    text = record.getMessage()
    if record.levelno >= logging.WARNING or text.startswith("Socket Exception"):
        logged.append(text)
    return False


logging.getLogger("apprise").propagate = False
# Apprise logs the cause of a failure only at the level DEBUG.
logging.getLogger("apprise").setLevel(logging.DEBUG)
for _name in ("apprise", "urllib3.connection", "urllib3.connectionpool", "urllib3.poolmanager"):
    logging.getLogger(_name).addFilter(_capture_log)


@contextmanager
def _captured_log() -> Iterator[list[str]]:
    logged: list[str] = []
    token = _logged.set(logged)
    try:
        yield logged
    finally:
        _logged.reset(token)


def can_send_to(url: str) -> bool:
    """True if Apprise understands the URL. Nothing is sent."""
    # Each plugin parses its own URLs, and may raise any exception.
    with _captured_log(), suppress(Exception):
        _service(url)
        return True
    return False


def scheme_of_target(url: str) -> str:
    """Returns the Apprise scheme of a URL. Raises `BadInput` if a project may not use the URL."""
    parsed = None
    with _captured_log(), suppress(Exception):
        parsed = url_to_dict(url)  # type: ignore[no-untyped-call]
    if not parsed:
        raise BadInput(
            "url is not a URL that Apprise can use. For a webhook at https://HOST/PATH, write "
            f"jsons://HOST/PATH. Each service's form is at {APPRISE_DOCS}"
        )
    return target_rules.allowed_scheme(parsed)


def send(
    url: str, message: Message, dashboard: str | None = None, *, is_target: bool = False
) -> str | None:
    """Returns why the message was not delivered, or None if the service accepted it.

    `is_target` applies the rules for a project's target.
    """
    outcome: SimpleQueue[str | None] = SimpleQueue()
    attempt = _attempt_for_target if is_target else _attempt
    # A daemon thread, so that an attempt that hangs does not prevent the process from exiting.
    Thread(target=lambda: outcome.put(attempt(url, message, dashboard)), daemon=True).start()
    try:
        return outcome.get(timeout=SECONDS)
    except Empty:
        return diagnose(["timed out"])


def _attempt_for_target(url: str, message: Message, dashboard: str | None) -> str | None:
    try:
        scheme_of_target(url)  # Apprise may have been upgraded since the target was added.
    except BadInput as error:
        return str(error)
    with target_rules.without_netrc():
        return _attempt(url, message, dashboard)


def _attempt(url: str, message: Message, dashboard: str | None) -> str | None:
    try:
        with _captured_log() as logged:
            accepted = _notify(_service(url), message, dashboard)
    except Exception as error:  # The error's text may quote the URL, so only its type is reported.
        return f"Apprise failed with {type(error).__name__}. Try its URL with `apprise -vv`."
    return None if accepted else diagnose(logged)


def _notify(service: NotifyBase, message: Message, dashboard: str | None) -> bool:
    text_format = service.resolve_format(NotifyFormat.TEXT)
    labels = links.labels_in(message, dashboard)
    title, body = render(service, text_format, message, labels)
    if isinstance(service, NotifyJSON):
        # The URL's own fields win. As for Apprise's fields, `:NAME=` leaves one out.
        fields = message.data | service.payload_extras
        service.payload_extras = {
            name: value for name, value in fields.items() if value != "" or name not in message.data
        }
    with slack.links_in_own_block(service, title, body, labels) as body:
        return bool(
            service.notify(
                body=body,
                title=title,
                notify_type=NotifyType(message.tone),
                body_format=text_format,
                overflow=OverflowMode.TRUNCATE,
            )
        )


def _service(url: str) -> NotifyBase:
    """A new plugin instance for each attempt, so that a hung attempt cannot affect the next."""
    asset = AppriseAsset(
        app_id="warpwatch", app_desc="warpwatch", app_url="", image_url_mask="", image_url_logo=""
    )
    service = Apprise.instantiate(url, asset=asset, suppress_exceptions=False)
    if type(service).__name__ == "NotifySlack":
        options = url_to_dict(url) | slack.PLAIN_TEXT_OPTIONS  # type: ignore[no-untyped-call]
        service = Apprise.instantiate(options, asset=asset, suppress_exceptions=False)
    if service is None:
        raise ValueError
    return service
