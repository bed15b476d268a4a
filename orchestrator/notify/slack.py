"""Formats a message for Slack, using only the public options of Apprise's Slack plugin.

Slack has no escape for *, _, ~ or `, so the body is sent as a block of plain text. Such a block
cannot hold links, so the links go in a second block, through a Slack template.
"""

import json
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from apprise import NotifyBase
from apprise.attachment.file import AttachFile
from apprise.plugins.slack import NotifySlack, SlackMode

PLAIN_TEXT_OPTIONS = {"format": "text", "use_blocks": True}
"""These override the options in a Slack URL."""

_MODES_WITHOUT_BLOCKS = (SlackMode.WORKFLOW, SlackMode.WORKFLOW_TRIGGER)


@contextmanager
def links_in_own_block(
    service: NotifyBase, title: str, body: str, links: Mapping[str, str]
) -> Iterator[str]:
    """Yields the body to send. For Slack, its links are moved into a template on `service`.

    `links` has their labels, by URL. Other services, Slack workflows and URLs with a template of
    their own are left unchanged.
    """
    lines = body.split("\n")
    labels = {line: links[line] for line in lines if line in links}
    if not (
        labels
        and isinstance(service, NotifySlack)
        and service.mode not in _MODES_WITHOUT_BLOCKS
        and not service.template
    ):
        yield body
        return
    linked = " · ".join(f"<{url}|{label}>" for url, label in labels.items())
    header = {"type": "plain_text", "text": "{{title}}", "emoji": True}
    blocks: list[object] = [
        {"type": "header", "text": header},
        {"type": "section", "text": {"type": "plain_text", "text": "{{app_body}}"}},
        {"type": "section", "text": {"type": "mrkdwn", "text": linked}},
    ]
    if service.include_footer:
        blocks.append(
            {"type": "context", "elements": [{"type": "plain_text", "text": "warpwatch"}]}
        )
    # Once a template is set, Apprise allows longer titles than a Slack header holds.
    service.tokens = {"title": title[: service.title_maxlen].rstrip()}
    with tempfile.NamedTemporaryFile("w", suffix=".json") as template:
        json.dump({"blocks": blocks, "color": "{{app_color}}"}, template)
        template.flush()
        service.template.add(AttachFile(template.name))  # type: ignore[no-untyped-call]
        yield "\n".join(line for line in lines if line not in labels).rstrip()
