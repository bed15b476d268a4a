import io
import re
from dataclasses import replace
from xml.etree import ElementTree

from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console

from warpwatch.model.api.alert import Alert, Explanation
from warpwatch.model.api.comparison import ComparisonRow, Side
from warpwatch_orchestrator.analysis.comparison.verdict import build_comparison
from warpwatch_orchestrator.render.comparison_junit import as_junit
from warpwatch_orchestrator.render.comparison_markdown import as_markdown
from warpwatch_orchestrator.render.comparison_table import print_table
from warpwatch_orchestrator.render.comparison_text import one_line

PIECES = [*"`|\\\n\r\0\x1b\ud800\uffff *_&", "```", "<b>", "@all", "#1", "[a](b)", "]]>", "\x1b[2J"]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=8).map("".join)


def holding(text, count=1):
    side = Side("job", text, [text], 1, "done", text, variant=text)
    row = ComparisonRow(
        text, {text: text}, "eager", "cold", text, text, "failed", "fail", note=f"<{text}>"
    )
    alert = Alert(
        *(1, "failure", "open", True, text, 1, False, [text], f"<{text}>", f"<{text}>", None, 1),
        *("", None, Explanation(reproduce=f"<{text}>"), [], []),
    )
    return build_comparison(side, side, [row] * count, [alert] * count)


def parsed(comparison):
    tokens = MarkdownIt().enable("table").parse(as_markdown(comparison, everything=False))
    return [token for block in tokens for token in [block, *(block.children or [])]]


@given(TEXTS)
@example("a\\|b` `` @all")
def test_users_text_stays_text_in_markdown(text):
    def outside_code(tokens):
        return [(t.type, t.content if t.type == "text" else "") for t in tokens]

    tokens = parsed(holding(text))
    assert outside_code(tokens) == outside_code(parsed(holding("plain")))
    spans = [t.content for t in tokens if t.type == "code_inline"]
    assert spans.count(f"<{one_line(text)}>") >= 4  # The note, and three lines of the alert.


@given(TEXTS)
def test_users_text_stays_text_in_xml_and_on_the_terminal(text):
    failure = ElementTree.fromstring(as_junit(holding(text))).findall(".//failure")[-1]
    assert failure.get("message") == f"failed: <{one_line(text)}>"
    print_table(Console(file=(output := io.StringIO())), holding(text), everything=False)
    lines = output.getvalue().split("\n")
    assert len(lines) == 13 and all(map(str.isprintable, lines))


def test_long_markdown_fits_a_comment_and_says_what_it_left_out():
    text = as_markdown(holding("😀" * 500, 300), everything=True)
    assert len(text.encode()) < 65_536
    assert f"{300 - text.count('| **failed** |')} more rows" in text
    assert f"{300 - text.count('**Alert 1')} more alerts" in text


def test_markdown_leads_with_the_worst_rows_and_folds_the_others():
    base = holding("mm")

    def parts(*kinds):
        rows = [
            replace(base.rows[0], benchmark=f"b{n}", outcome=outcome, verdict=verdict, change=n)
            for n, (outcome, verdict) in enumerate(kinds)
        ]
        text = as_markdown(build_comparison(base.a, base.b, rows), everything=True)
        return [re.findall(r"`(b\d) ", part) for part in text.split("<details>")]

    same, better, worse = ("same", "pass"), ("better", "pass"), ("worse", "fail")
    assert parts(same, better, *[worse] * 6) == [["b7", "b6", "b5", "b4", "b3"], ["b2", "b1", "b0"]]
    assert parts(same, better) == [["b1"], ["b0"]]
    assert parts(same) == [[], ["b0"]]


def test_junit_counts_no_verdict_as_an_error():
    base = holding("mm")
    kinds = [("worse", "fail"), ("missing", "no verdict"), ("new", "pass"), ("same", "pass")]
    rows = [replace(base.rows[0], outcome=outcome, verdict=verdict) for outcome, verdict in kinds]
    root = ElementTree.fromstring(as_junit(build_comparison(base.a, base.b, rows)))
    assert root.attrib == {"tests": "5", "failures": "2", "errors": "1", "skipped": "1"}
