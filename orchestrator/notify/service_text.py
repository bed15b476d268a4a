"""Converts a message's plain text to what one service accepts: its format, and its length."""

import html
from collections.abc import Callable, Container

from apprise import NotifyBase, NotifyFormat
from apprise.conversion import convert_between

from warpwatch_orchestrator.model.message import Message

from . import markup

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


def render(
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
        if line in message.commands and text_format == NotifyFormat.HTML:
            return html.escape(line)  # Apprise would write no-break spaces, which a shell refuses.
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
        body = _fitted_body(message, fits)
    # For a service without titles, Apprise puts the title at the top of the body.
    return converted(title) if service.title_maxlen <= 0 else title, render_body(body)


def _fitted_body(message: Message, fits: Callable[[str], bool]) -> str:
    """Returns as much of the body as `fits`, for a service that needs its text escaped.

    A command must arrive unchanged. So its short form is sent if escaping would alter the command,
    or if the body is too long. A body that is cut keeps the first alert's command.
    """
    lines, commands = message.body.split("\n"), message.commands
    short = [commands.get(line, line) for line in lines]
    exact = (
        line if markup.without_mentions(line) == line else commands.get(line, line)
        for line in lines
    )
    if fits(body := "\n".join(exact)):
        return body
    return markup.fit(short, fits, keep=next(iter(commands.values()), None))
