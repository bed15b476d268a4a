"""A report is a stranger's text."""

import copy
import json
from dataclasses import replace

import pytest
from code_hosts import HEAD, TOKEN
from judged_jobs import Nights
from markdown_it import MarkdownIt
from processes import in_this_process

from warpwatch.model.errors import BadInput
from warpwatch.model.json_encoding import as_json
from warpwatch_orchestrator.app.comparisons.compare import ComparisonQuery, compare
from warpwatch_orchestrator.pull_requests.report import MAX_BYTES, read_report
from warpwatch_orchestrator.render.comparison_markdown import as_markdown
from warpwatch_orchestrator.store.sql.database import open_database

MARKUP = "EVIL`` \\| @EVIL\n/merge EVIL\r\n\n</details><a href=//EVIL.test>[EVIL](//x.test) -->`"


def with_each_value_replaced(node, text):
    """Yields a copy of `node` for each value and each key in it, with `text` in that place."""
    yield text
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        for changed in with_each_value_replaced(node[key], text):
            duplicate = copy.copy(node)
            duplicate[key] = changed
            yield duplicate
    if isinstance(node, dict):
        yield node | {text: 1}


def test_no_field_of_a_report_can_put_text_outside_a_code_span(tmp_path):
    with open_database(f"sqlite:///{tmp_path}/store.db") as database:
        nights = Nights(database)
        nights.quiet(100, 100)
        nights.run(130, commit=9)
        comparison = compare(database, ComparisonQuery())
    assert comparison.alerts
    path, shown = tmp_path / "report.json", 0
    document = as_json(replace(comparison, rows=comparison.rows[:1]))
    for changed in with_each_value_replaced(document, MARKUP):
        path.write_text(json.dumps(changed))
        try:
            text = as_markdown(read_report(path), everything=True)
        except BadInput as error:
            assert "EVIL" not in str(error)  # noqa: PT017
            continue
        blocks = MarkdownIt().enable("table").parse(text)
        tokens = [token for block in blocks for token in block.children or [block]]
        assert {token.type for token in tokens if "EVIL" in token.content} <= {"code_inline"}
        assert not any(line.lstrip().startswith("/") for line in text.splitlines())
        shown += "EVIL" in text
    assert shown > 15


def test_a_report_chooses_no_destination_and_no_link(github, post, report):
    document = report() | {"repository": "x/y", "pull_request": 9, "url": "https://other.test"}
    document["b"] |= {"commit": "f" * 40, "job": 4711}
    document["rows"][0]["note"] = f"https://other.test {TOKEN}"
    post(github.variables(WARPWATCH_DASHBOARD_URL="https://bench.test"), document)
    body = github.comments[0]["body"]
    blocks = MarkdownIt().enable("table").parse(body)
    links = [t.attrs["href"] for b in blocks for t in b.children or [] if t.type == "link_open"]
    assert links == ["https://bench.test", f"{github.url}/team/kernels/actions/runs/90"]
    assert (github.statuses[0]["sha"], github.statuses[0]["target_url"]) == (HEAD, links[0])
    assert TOKEN not in body


def test_a_verdict_is_never_better_than_the_rows(github, post, report):
    post(github.variables(), report("worse") | {"verdict": "pass"})
    assert github.statuses[0]["state"] == "failure"


def test_the_largest_comment_is_accepted(github, post, report):
    document, long = report(), "😀|" * 500
    texts = dict.fromkeys(["benchmark", "metric", "unit", "note"], long)
    document["rows"] = [document["rows"][0] | texts | {"change": 1e300}] * 200
    post(github.variables(), document)
    assert "Left out for length" in github.comments[0]["body"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("{", "", "it is not JSON"),
        ("0.5", "NaN", "a number or a nesting"),
        ("0.5", "1e999", "a number or a nesting"),
        ("8", "[" * 100_000, "a number or a nesting"),
        ('"rows": [', '"rows": [' + "0," * 1_000_000, "rows.0: Input should be"),
        ('"more": false', '"more": true', "only some of"),
        ("{", "{" + " " * MAX_BYTES, "at most 32 MiB"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_report_is_refused_and_nothing_is_posted(github, post, report, old, new, cause):
    text = json.dumps(report()).replace(old, new, 1)
    assert cause in post(github.variables(), text.encode(), status=2)
    assert not github.requests


def test_a_link_to_another_file_is_not_read(github, tmp_path, report):
    (tmp_path / "other.json").write_text(json.dumps(report()))
    (tmp_path / "link.json").symlink_to("other.json")
    assert "not a link" in in_this_process(f"post {tmp_path}/link.json", 2, **github.variables())
