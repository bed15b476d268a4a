import re

import pytest

from warpwatch.model.errors import BadInput

ONE = "\n@ww.benchmark\ndef one():\n    print(VALUE)\n    return int\n"


@pytest.mark.parametrize(
    ("path", "first_line"),
    [
        ("bench.py", "from sibling import VALUE"),
        ("json.py", "from sibling import VALUE"),
        ("my bench.v2.py", "from sibling import VALUE"),
        ("package/inner/bench.py", "from ..up import VALUE"),
        ("package/package.py", "from package.up import VALUE"),
        ("package/bench.py", "from up import VALUE"),
        ("bench.py", "from workers import VALUE"),
    ],
)
def test_a_benchmark_imports_its_neighbours_whatever_it_is_called(cpu, write, path, first_line):
    for module in ("sibling.py", "package/up.py", "workers/__init__.py"):
        write(module, "VALUE = 42")
    write("package/__init__.py", "")
    write("package/inner/__init__.py", "")
    source = write(path, first_line + ONE)
    assert cpu.run(source)["one"].log == "42\n"
    assert not list(source.parent.rglob("__pycache__"))


def test_a_file_declares_what_its_top_level_makes_and_not_what_it_imports(cpu, write):
    write("other.py", "def make(name):\n    ww.benchmark(name=name)(lambda: int)\n" + ONE)
    source = write("bench.py", "import other\nfor name in 'ab':\n    other.make(name)\n")
    assert [(found.name, found.place) for found in cpu.listings(source)] == [
        ("a", "bench.py:3"),
        ("b", "bench.py:3"),
    ]


def test_the_source_hash_follows_the_kernel_next_door_and_not_the_folder(cpu, write):
    def source_hash(folder, kernel):
        write(f"{folder}/kernel.py", kernel)
        return cpu.listings(write(f"{folder}/bench.py", "from kernel import VALUE" + ONE))[
            0
        ].source_hash

    assert (
        source_hash("a", "VALUE = 1")
        == source_hash("b", "VALUE = 1")
        != source_hash("a", "VALUE = 2")
    )


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("x = 1\ndef broken(:\n", "bench.py:2: syntax error"),
        ("import broken_sibling", "broken_sibling.py:1: syntax error"),
        ("\nimport no_such_module", None),
        ("import warpwatch\n1 / 0", "bench.py:2: importing it raised ZeroDivisionError"),
        ("import sys, warpwatch; sys.exit()", "bench.py:1: the file exits when imported"),
        ("import os, warpwatch; os.abort()", "bench.py:1: importing it failed: killed by SIGABRT"),
        (
            "@ww.benchmark(axes={'cache': [1]})\ndef f(cache): ...",
            'bench.py:3: benchmark "f": no axis',
        ),
        ("x = 1\0", "syntax error"),
    ],
)
def test_a_file_that_cannot_be_imported_is_refused_with_the_place(cpu, write, text, complaint):
    write("broken_sibling.py", "(")
    complaint = complaint or "bench.py:1: No module named 'no_such_module'. Install it"
    with pytest.raises(BadInput, match=re.escape(complaint)):
        cpu.listings(write("bench.py", text))
