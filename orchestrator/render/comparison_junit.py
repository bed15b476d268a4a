"""Formats a comparison as JUnit XML, with a test case for each row and one for the verdict."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from warpwatch.model.api.comparison import UNCHANGED, Comparison, ComparisonRow

from .comparison_text import (
    FIGURES,
    one_line,
    show_cell,
    show_figures,
    show_side,
)

# "no verdict" is an error and not a skip, because a green report must mean a pass.
_TAGS = {"fail": "failure", "no verdict": "error"}
_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def as_junit(comparison: Comparison) -> str:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name="warpwatch")
    properties = SubElement(suite, "properties")
    for name, side in (("A", comparison.a), ("B", comparison.b)):
        SubElement(properties, "property", name=name, value=show_side(side))
    # Some reasons for a verdict have no row, such as a job that is not done.
    whole = SubElement(suite, "testcase", classname="warpwatch", name="verdict")
    if tag := _TAGS.get(comparison.verdict):
        SubElement(whole, tag, type=comparison.verdict, message=comparison.reason)
    suite.extend([_case(row, comparison) for row in comparison.rows])
    counts = {name: str(len(suite.findall(f"testcase/{tag}"))) for name, tag in _COUNTED.items()}
    for element in (root, suite):
        element.attrib |= {"tests": str(len(comparison.rows) + 1), **counts}
    indent(root)
    # ASCII output is the same file whatever the encoding of standard output is.
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "us-ascii").decode()}'


def _case(row: ComparisonRow, comparison: Comparison) -> Element:
    name = " ".join(filter(None, [show_cell(row, comparison), row.metric]))
    case = Element("testcase", classname=one_line(row.benchmark), name=name)
    figures = zip(FIGURES, show_figures(row), strict=True)
    parts = [*(f"{label} {text}" for label, text in figures if text), row.note]
    message = one_line(f"{row.outcome}: {', '.join(filter(None, parts))}")
    if row.outcome in (*UNCHANGED, "better"):
        SubElement(case, "system-out").text = message
    else:
        tag = _TAGS.get(row.verdict, "skipped")
        element = SubElement(case, tag, type=row.outcome, message=message)
        element.text = one_line(" ".join(row.explanation or ())) or None
    return case
