from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu
SOURCE = Path(__file__).with_name("cases") / "obstacles.py"


@pytest.fixture(scope="module")
def results(gpu):
    return gpu.run(SOURCE, modes=("eager", "cudagraph"))


@pytest.mark.parametrize(
    ("way", "kind"),
    [
        ("tensor", "host_copy"),
        ("pinned", "host_copy"),
        ("raw_copy", "host_copy"),
        ("stale_upload", "host_copy"),
        ("item", "synchronisation"),
        ("nonzero", "synchronisation"),
        ("backward_sync", "synchronisation"),
        ("own_graph", "synchronisation"),
        ("malloc", "allocation"),
        ("side_stream", "other_stream"),
        ("unjoined", "other_stream"),
        ("default_stream", "other_stream"),
        ("empty", "empty_graph"),
    ],
)
def test_a_failed_capture_has_its_kind_line_and_remedy_and_eager_stands(results, way, kind):
    lines = SOURCE.read_text().splitlines()
    (line,) = [number for number, text in enumerate(lines, 1) if text.endswith(f"# {way}")]
    result = results[f"obstacle {way} cudagraph"]
    assert result.status == "capture_failed", result
    failure = result.capture_failure
    assert (failure.kind, failure.place) == (kind, f"obstacles.py:{line}"), result.reason
    assert result.reason.endswith(f"(at {failure.place}). {failure.remedy}")
    assert results[f"obstacle {way} eager"].timer == "cupti"
