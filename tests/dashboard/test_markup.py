from html.parser import HTMLParser
from urllib.parse import parse_qs, urlsplit

from hypothesis import given
from hypothesis import strategies as st

from warpwatch_dashboard.markup import dotted, link, tag


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)
        self.close()

    def handle_starttag(self, name, attributes):
        self.tags.append((name, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@given(st.text("<>&\"'/= aimg;#?%", min_size=1))
def test_text_stays_text_in_content_attributes_and_links(text):
    found = Parsed(tag("p", [text, [dotted(text, link(text, "series", name=text))]], title=text))
    (_, outer), (_, inner) = found.tags
    assert (found.text, outer["title"]) == (f"{text}{text} · {text}", text)
    assert parse_qs(urlsplit(inner["href"]).query) == {"name": [text]}


def test_characters_that_would_hide_or_turn_text_are_spelt_out():
    assert tag("b", "a\u202eb\0\ud800\n") == "<b>a\\u202eb\\x00\\ud800\n</b>"
