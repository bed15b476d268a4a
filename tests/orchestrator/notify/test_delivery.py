"""Names and notes stay text, in what each kind of service is really sent."""

import html
import re
import socket
from dataclasses import replace
from urllib.parse import parse_qs
from xml.etree import ElementTree

import pytest
from apprise.plugins.discord import NotifyDiscord
from apprise.plugins.slack import NotifySlack
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from notification_servers import MailServer, Webhook

from warpwatch.model.api.alert import AlertEvent, Bisection, Change, CommitRange, Explanation
from warpwatch_orchestrator.analysis.explanation.phrases import show_culprit
from warpwatch_orchestrator.notify.delivery import send
from warpwatch_orchestrator.notify.digest import compose

GAP = "\N{ZERO WIDTH SPACE}"
SLACK = "slack://T0/B0/secret"
MARKUP = [
    *("<!channel>", "<@U1>", "<http://127.0.0.1|here>", "@everyone", "<@&1>", ":smile:", "&lt;"),
    *("*a*", "_a_", "~a~", "`a`", "[a](b)", "# a", "- a", "<b>", "]]>", "\\n", "{{CORE}}", "${a}"),
    *("\r\nBcc: x@example.com", "=?utf-8?q?a=0Ab?=", "\0", "\ud800", "µs → ", "%s", "a_b"),
]
texts = st.lists(st.sampled_from(MARKUP) | st.text(max_size=3), min_size=1, max_size=6).map("".join)


def for_any_text(test):
    fixed = example(text=" ".join(MARKUP[:7]))(example(text=" ".join(MARKUP[7:]))(test))
    return settings(max_examples=20)(given(text=texts)(fixed))


@pytest.fixture(scope="module")
def hook():
    """Slack and Discord are this server too, and no other host can be looked up."""
    look_up = socket.getaddrinfo

    def only_loopback(host, *arguments, **options):
        assert host == "127.0.0.1"
        return look_up(host, *arguments, **options)

    with Webhook() as server, pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", only_loopback)
        patch.setattr(NotifySlack, "webhook_url", f"http://{server.address}")
        patch.setattr(NotifySlack, "workflow_url", f"http://{server.address}")
        patch.setattr(NotifyDiscord, "notify_url", f"http://{server.address}")
        yield server


@pytest.fixture(scope="module")
def mail():
    with MailServer() as server:
        yield server


@pytest.fixture(scope="module")
def sent(alert):
    """Sends a digest that has `text` wherever people's words go, and gives that digest."""

    def sent(url, text):
        news = alert(summary=f"{text}.", events=[AlertEvent("", text, "muted", f"{text}.")])
        digest = compose(f"p{text}", None, [news])
        assert send(url, digest) is None
        return digest

    return sent


def rendered(markdown):
    """The words that a reader sees, having checked that nothing in them is marked up."""
    blocks = MarkdownIt().enable("strikethrough").parse(markdown)
    assert {block.type for block in blocks} <= {"paragraph_open", "inline", "paragraph_close"}
    spans = [span for block in blocks for span in block.children or []]
    assert {span.type for span in spans} <= {"text", "softbreak"}
    return " ".join(span.content for span in spans).replace(GAP, "").split()


@for_any_text
def test_programs_get_the_exact_text_whatever_features_the_url_asks_for(hook, sent, text):
    digest = sent(f"{hook.url}?emojis=yes&overflow=split", text)
    assert [hook.received[-1][key] for key in ("title", "message")] == [digest.title, digest.body]
    sent(f"form://{hook.address}", text)
    form = parse_qs(hook.bodies.pop().decode())
    assert form["title"] + form["message"] == [digest.title, digest.body]
    sent(f"xml://{hook.address}", text)
    xml = ElementTree.fromstring(hook.bodies.pop())
    assert [xml.findtext(f".//{{*}}{tag}") for tag in ("Subject", "Message")] == [
        digest.title,
        digest.body,
    ]


@for_any_text
def test_slack_gets_plain_text_that_links_and_mentions_nothing(hook, sent, text):
    digest = sent(f"{SLACK}?format=markdown", text)
    header, section, *_ = hook.received[-1]["attachments"][0]["blocks"]
    assert header["text"]["type"] == section["text"]["type"] == "plain_text"
    assert not re.search(r"[<>]|@\w|\s:smile:", header["text"]["text"] + section["text"]["text"])
    assert html.unescape(section["text"]["text"]).replace(GAP, "") == digest.body


def test_a_slack_workflow_has_its_title_made_harmless_too(hook, sent):
    sent("slack://T0/A0/1/secret?mode=workflow", "<!channel>")
    assert "<" not in hook.received[-1]["text"]


@for_any_text
def test_discord_renders_the_text_and_pings_nobody(hook, sent, text):
    digest = sent("discord://1/secret", text)
    title, _, body = hook.received[-1]["content"].partition("\r\n")
    assert not re.search(r"@[\w&]", title + body)
    assert rendered(title) and rendered(body) == digest.body.split()


@for_any_text
def test_markdown_renders_as_the_text(hook, sent, text):
    digest = sent(f"{hook.url}?format=markdown", text)
    assert rendered(hook.received[-1]["title"])
    assert rendered(hook.received[-1]["message"]) == digest.body.split()


@for_any_text
def test_a_mail_has_the_text_and_no_header_or_tag_from_it(mail, sent, text):
    digest = sent(mail.url, text)
    letter = mail.received.pop()
    assert letter["Subject"].replace(GAP, "").split() == digest.title.split()
    assert "Bcc" not in letter and letter["To"] == "team@example.com"
    assert letter.get_content_type() == "text/plain"
    assert letter.get_content().splitlines() == digest.body.splitlines()
    sent(f"{mail.url}&format=html", text)
    page = mail.received.pop().get_body(["html"]).get_content().replace("<br/>", "\n")
    assert "<" not in page and html.unescape(page).split() == digest.body.split()


def test_links_to_the_dashboard_are_links_in_each_format_and_no_others_are(hook, mail, alert):
    dashboard, forged = "https://my-bench_1.test:8741", "https://other.test/alert?id=7"
    urls = [f"{dashboard}/alert?id=7", f"{dashboard}/jobs?job=12"]
    digest = compose("k", 12, [alert(summary=forged, cause=f"<{forged}>")], dashboard)
    for url in (hook.url, f"{hook.url}?format=markdown", "discord://1/secret", SLACK):
        assert send(url, digest, dashboard) is None
    text, markdown, discord, slack = hook.received[-4:]
    assert text["message"].endswith(f"alerts show 7\n{urls[0]}\n\n{urls[1]}")

    assert send(f"{mail.url}&format=html", digest, dashboard) is None
    page = mail.received.pop().get_body(["html"]).get_content()
    for shown in (page, *map(MarkdownIt().render, (markdown["message"], discord["content"]))):
        assert re.findall(r'<a href="(.*?)">(.*?)</a>', shown) == [(url, url) for url in urls]

    _, words, linked, *_ = slack["attachments"][0]["blocks"]
    assert words["text"]["type"] == "plain_text" and words["text"]["text"].endswith("show 7")
    assert linked["text"] == {"type": "mrkdwn", "text": f"<{urls[0]}|Alert 7> · <{urls[1]}|Job 12>"}


def test_a_culprits_commit_and_pull_request_are_links_and_its_author_is_named(hook, alert):
    urls = ["https://git.test/a_b/k/commit/" + "c" * 40, "https://git.test/a_b/k/pull/12"]
    found = Bisection(3, "culprit", "slower", "c" * 40, "long " * 40, "Ann Lee" + "e" * 30)
    found = replace(found, commit_url=urls[0], pull_request_url=urls[1])
    why = {"cause": show_culprit(found), "explanation": Explanation(bisection=found)}
    digest = compose("k", 12, [alert(summary="https://git.test/a_b/k/pull/13", **why)])
    assert found.author in digest.body
    assert send(f"{hook.url}?format=markdown", digest) is send(SLACK, digest) is None
    markdown, slack = hook.received[-2:]
    assert re.findall(r'<a href="(.*?)">', MarkdownIt().render(markdown["message"])) == urls
    linked = slack["attachments"][0]["blocks"][2]["text"]["text"]
    assert linked == f"<{urls[0]}|Commit cccccccccc> · <{urls[1]}|Pull request 12>"


def test_links_change_nothing_else_in_a_slack_message(hook, alert):
    dashboard, text = "https://bench.test", " ".join([*MARKUP, "{{title}}", '"\\'])
    digest = compose("k", 12, [alert(summary=text)], dashboard)
    digest = replace(digest, title=f"{{{{app_body}}}} {text * 2}")
    assert send(SLACK, digest) is send(SLACK, digest, dashboard) is None
    (plain,), (linked,) = (payload["attachments"] for payload in hook.received[-2:])
    header, words, _, footer = linked["blocks"]
    assert [header, footer] == plain["blocks"][::2] and linked["color"] == plain["color"]
    assert plain["blocks"][1]["text"]["text"].startswith(f"{words['text']['text']}\n{dashboard}")


def test_a_service_with_little_room_gets_one_message_of_whole_lines(hook, alert):
    digest = compose("k", 12, [alert(id=n, summary="*&" * 60) for n in range(99)])
    hook.bodies.clear()
    assert send("discord://1/secret?overflow=split", digest) is send(SLACK, digest) is None
    discord, slack = hook.received
    section = slack["attachments"][0]["blocks"][1]["text"]["text"]
    for text, room in ((discord["content"], 2000), (section, 3000)):
        assert len(text) <= room and text.endswith("\n…")


def test_a_json_webhook_gets_the_alerts_as_data_beside_the_text(hook, alert):
    cell = ("mm", {"n": 8}, "eager", "cold", "default", "H100")
    change = Change(*cell, 3, "gpu_time", "s", 1.0, 1.08, 0.08, [], None, True, False, 5, 4)
    why = Explanation(CommitRange("a" * 40, "b" * 40, 3), reproduce="warpwatch run bench.py::mm")
    news = [alert(changes=[change], explanation=why), *(alert(id=n) for n in range(8, 120))]
    digest = compose("k", 12, news, "https://bench.test")
    assert send(hook.url, digest) is send(f"{hook.url}?:alerts=&:project=mine", digest) is None
    whole, customised = hook.received[-2:]
    assert (whole["title"], whole["message"], whole["type"]) == (
        digest.title,
        digest.body,
        "failure",
    )
    assert (whole["project"], whole["job"], whole["alert_count"]) == ("k", 12, 113)
    first, *others = whole["alerts"]
    assert (first["id"], first["cells"], first["change"], len(others)) == (7, 4, 0.08, 99)
    assert (first["changes"], first["commits"]) == ([vars(change)], vars(why.commits))
    assert (first["link"], first["reproduce"]) == ("https://bench.test/alert?id=7", why.reproduce)
    assert "alerts" not in customised and customised["project"] == "mine"


def test_a_command_arrives_exactly_or_else_in_its_short_form(hook, mail, alert):
    def digest_with(command, **fields):
        return compose("k", 12, [alert(explanation=Explanation(reproduce=command), **fields)])

    def command_in_discord(command, **fields):
        assert send("discord://1/secret", digest_with(command, **fields)) is None
        content = hook.received[-1]["content"]
        assert len(content) <= 2000
        return " ".join(rendered(re.search("reproduce: (.*)", content)[1]))

    piped = f"""printf %s '{{"benchmarks": ["{"a_" * 200}.py::mm"]}}' | warpwatch run -"""
    short = "warpwatch alerts reproduce 7"
    assert command_in_discord(piped) == piped
    assert command_in_discord("warpwatch run git@host") == command_in_discord("*" * 1400) == short
    assert send(f"{mail.url}&format=html", digest_with(piped)) is None
    assert piped in html.unescape(mail.received.pop().get_body(["html"]).get_content())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(NotifyDiscord, "body_maxlen", 200)
        assert command_in_discord(piped, summary="long " * 40) == short
