import pytest

from warpwatch.model.errors import BadInput
from warpwatch.specs import uploads
from warpwatch_dashboard.viewmodels.submission import EXAMPLE, spec_of
from warpwatch_orchestrator.spec.schema import validate_as
from warpwatch_orchestrator.spec.submission import Submission

BENCH = "import warpwatch as ww\n@ww.benchmark\ndef mm(): ..."


def submitted(text, files):
    """Returns the spec, after the server's own checks, with only the paths of its files."""
    spec = spec_of(text, {name: source.encode() for name, source in files.items()})
    validate_as(Submission, spec, "").check()
    return spec | {"files": sorted(spec["files"])}


@pytest.mark.parametrize(
    ("text", "files", "expected"),
    [
        (EXAMPLE, {}, {"benchmarks": ["builtin:smoke"], "files": []}),
        (EXAMPLE, {"mm.py": BENCH}, {"benchmarks": ["mm.py"], "files": ["mm.py"]}),
        ("# only this\n", {"mm.py": BENCH}, {"benchmarks": ["mm.py"], "files": ["mm.py"]}),
        (
            EXAMPLE.replace("# ", ""),
            {"mm.py": BENCH},
            {"project": "kernels", "benchmarks": ["mm.py"], "files": ["mm.py"]},
        ),
        (
            "project: mine",
            {"job.yaml": "project: theirs\nbenchmarks: [builtin:gemm]"},
            {"project": "mine", "benchmarks": ["builtin:gemm"], "files": []},
        ),
        (
            EXAMPLE,
            {"job.json": '{"benchmarks": ["k"], "source": {"git": "https://git.test/k"}}'},
            {"benchmarks": ["k"], "source": {"git": "https://git.test/k"}, "files": []},
        ),
        (
            "",
            {"options.yml": "modes: [eager]", "mm.py": "open('m.yml')", "m.yml": "", "n.json": ""},
            {"modes": ["eager"], "benchmarks": ["mm.py"], "files": ["m.yml", "mm.py", "n.json"]},
        ),
        (
            "benchmarks: [mm.py]\ninclude: [data/old.json]",
            {"mm.py": BENCH, "old.json": '{"benchmarks": []}'},
            {
                "benchmarks": ["mm.py"],
                "include": ["data/old.json"],
                "files": ["data/old.json", "mm.py"],
            },
        ),
    ],
)
def test_an_uploaded_benchmark_or_spec_runs_as_it_is(text, files, expected):
    assert submitted(text, files) == expected


def test_a_module_that_is_only_imported_is_sent_but_not_run():
    files = {
        "script.py": "import os, sizes\nfrom mm import mm\nimport kernels_extra",
        "mm.py": BENCH,
        "kernels.py": "",
        "sizes.py": "",
        "conftest.py": "",
    }
    spec = submitted("", files)
    assert (spec["benchmarks"], spec["files"]) == (
        ["script.py", "mm.py", "kernels.py"],
        sorted(files),
    )


@pytest.mark.parametrize("entry", ["b/mm.py::mm", "./b/", "{script: b/mm.py}"])
def test_files_go_into_the_folder_that_the_spec_names(entry):
    files = {"job.yaml": f"benchmarks:\n- {entry}", "mm.py": BENCH, "sizes.py": "", "n.csv": ""}
    assert submitted("", files)["files"] == ["b/mm.py", "b/sizes.py", "n.csv"]


def test_a_files_bytes_arrive_unchanged():
    files = {"mm.py": "é\r\n".encode("cp1252"), "weights": bytes(range(256)), "empty": b""}
    sent = spec_of("", files)["files"]
    assert {name: uploads.contents(entry) for name, entry in sent.items()} == files


@pytest.mark.parametrize(
    ("text", "files", "message"),
    [
        ("", {}, "there is nothing to run"),
        (EXAMPLE, {"results.csv": ""}, "there is nothing to run"),
        ("benchmarks: [builtin:gemm]", {"mm.py": BENCH}, "mm.py would not run"),
        ("benchmarks: [mm.py]", {"job.yaml": "benchmarks: [x.py]"}, "both the text and job.yaml"),
        ("", {"a.yaml": "benchmarks: x", "b.yaml": "commands: {}"}, "a.yaml and b.yaml look like"),
        ("", {"job.yaml": "benchmarks: [mm.py", "mm.py": BENCH}, "job.yaml:1: not valid YAML"),
        ("mm.py", {"mm.py": BENCH}, "The spec must have keys and values"),
        ("benchmarks: [../mm.py]", {"mm.py": BENCH}, "not a relative path"),
        ("benchmarks: [1, {x: 2}]", {"mm.py": BENCH}, r"benchmarks\[1\]"),
    ],
)
def test_what_would_be_ignored_or_cannot_run_is_refused(text, files, message):
    with pytest.raises(BadInput, match=message):
        submitted(text, files)
