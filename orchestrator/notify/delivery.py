"""Makes one attempt to send one message through Apprise.

The service's plugin is called directly, because `Apprise.notify` obeys URL options that are not
wanted here: emoji, backslash escapes, its own retries, and reporting a failure as a success.
"""

import logging
from collections.abc import Container
from contextvars import ContextVar
from queue import Empty, SimpleQueue
from threading import Thread

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType, OverflowMode
from apprise.conversion import convert_between
from apprise.plugins import url_to_dict

from warpwatch_orchestrator.model.message import Message
from warpwatch_orchestrator.render import links

from . import markup, slack
from .delivery_errors import diagnose

SECONDS = 20.0
"""The limit for a whole attempt. Apprise's own timeouts apply only to each single read."""

# The next three sets hold names of Apprise's plugin classes. Programs and mail get the text
# unchanged, because they render no markup and have no @mentions.
_FOR_PROGRAMS = {"NotifyJSON", "NotifyForm", "NotifyXML", "NotifyMQTT", "NotifyAMQP"}
_MAIL = {
    *("NotifyEmail", "NotifyBrevo", "NotifyMailgun", "NotifyOffice365", "NotifyPostmark"),
    *("NotifyResend", "NotifySendGrid", "NotifySES", "NotifySMTP2Go", "NotifySparkPost"),
}
_RENDER_TEXT_AS_MARKDOWN = {
    *("NotifyDiscord", "NotifyFluxer", "NotifyGuilded", "NotifyMattermost"),
    *("NotifyNextcloudTalk", "NotifyRevolt", "NotifyRyver", "NotifyZulip"),
}
_LINK_TEMPLATES = {
    NotifyFormat.TEXT: "{0}",
    NotifyFormat.MARKDOWN: "<{0}>",
    NotifyFormat.HTML: '<a href="{0}">{0}</a>',
}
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


def can_send_to(url: str) -> bool:
    """True if Apprise understands the URL. Nothing is sent."""
    token = _logged.set([])
    try:
        _service(url)
    except Exception:  # Each plugin parses its own URLs, and may raise any exception.
        return False
    finally:
        _logged.reset(token)
    return True


def send(url: str, message: Message, dashboard: str | None = None) -> str | None:
    """Returns why the message was not delivered, or None if the service accepted it."""
    outcome: SimpleQueue[str | None] = SimpleQueue()
    # A daemon thread, so that an attempt that hangs does not prevent the process from exiting.
    Thread(target=lambda: outcome.put(_attempt(url, message, dashboard)), daemon=True).start()
    try:
        return outcome.get(timeout=SECONDS)
    except Empty:
        return diagnose(["timed out"])


def _attempt(url: str, message: Message, dashboard: str | None) -> str | None:
    logged: list[str] = []
    _logged.set(logged)
    try:
        service = _service(url)
        text_format = service.resolve_format(NotifyFormat.TEXT)
        labels = links.labels_in(message, dashboard)
        title, body = _render(service, text_format, message, labels)
        with slack.links_in_own_block(service, title, body, labels) as body:
            accepted = service.notify(
                body=body,
                title=title,
                notify_type=NotifyType(message.tone),
                body_format=text_format,
                overflow=OverflowMode.TRUNCATE,
            )
    except Exception as error:  # The error's text may quote the URL, so only its type is reported.
        return f"Apprise failed with {type(error).__name__}. Try its URL with `apprise -vv`."
    return None if accepted else diagnose(logged)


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


def _render(
    service: NotifyBase, text_format: NotifyFormat, message: Message, urls: Container[str]
) -> tuple[str, str]:
    """The title and body in `text_format`. Everything but the lines in `urls` is escaped."""
    kind = type(service).__name__
    is_unescaped = kind in _MAIL or (kind in _FOR_PROGRAMS and text_format == NotifyFormat.TEXT)
    text_is_markdown = kind in _RENDER_TEXT_AS_MARKDOWN and text_format == NotifyFormat.TEXT

    def converted(text: str) -> str:
        return str(convert_between(NotifyFormat.TEXT, text_format, text))  # type: ignore[no-untyped-call]

    def render_line(line: str) -> str:
        if line in urls:
            return _LINK_TEMPLATES[
                NotifyFormat.MARKDOWN if text_is_markdown else text_format
            ].format(line)
        line = line if is_unescaped else markup.without_mentions(line)
        return markup.escape_markdown(line) if text_is_markdown else converted(line)

    def render_body(text: str) -> str:
        return converted("\n").join(map(render_line, text.split("\n")))

    def fits(text: str) -> bool:
        # Some services count the title towards the body's maximum length.
        title_counts = service.title_maxlen <= 0 or service.overflow_amalgamate_title
        opening = converted(f"{title}\r\n") if title_counts else ""
        sent = service.dialect_convert(opening + render_body(text), text_format)
        return len(sent) <= service.body_maxlen - service.overflow_max_display_count_width

    if is_unescaped:
        title = markup.mail_subject(message.title) if kind in _MAIL else message.title
        body = message.body
    else:
        title = markup.escape_title(message.title)
        body = markup.fit(message.body, fits)
    # For a service without titles, Apprise puts the title at the top of the body.
    return converted(title) if service.title_maxlen <= 0 else title, render_body(body)
