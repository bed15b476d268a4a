"""The format of the service's log."""

import io
import json
import logging

import pytest

from warpwatch_orchestrator import logs


@pytest.fixture
def log():
    root, ours = logging.getLogger(), logging.getLogger("warpwatch")
    before = root.handlers[:], root.level, ours.level
    logs.begin("server", stream := io.StringIO())
    yield lambda: [json.loads(line) for line in stream.getvalue().splitlines()]
    root.handlers[:], root_level, our_level = before
    root.setLevel(root_level)
    ours.setLevel(our_level)
    logging.captureWarnings(False)


def test_an_event_is_one_line_of_json_without_its_empty_fields(log):
    logs.info("job queued", job=1, by=None)
    (entry,) = log()
    assert entry.pop("time").endswith("+00:00")
    assert entry == {"level": "info", "process": "server", "event": "job queued", "job": 1}


def test_an_exception_has_its_traceback(log):
    try:
        raise OSError("disk")
    except OSError:
        logs.exception("planning failed")
    (entry,) = log()
    assert entry["level"] == "error" and entry["traceback"].endswith("OSError: disk")


def test_a_librarys_warning_has_the_same_format(log):
    logging.getLogger("a.library").warning("%d clients", 2)
    assert [(entry["level"], entry["event"]) for entry in log()] == [("warning", "2 clients")]
