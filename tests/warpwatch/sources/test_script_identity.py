"""The names and params that are derived for a script's timed calls."""

import textwrap

import pytest

from warpwatch.model.axis_values import show_params
from warpwatch.model.errors import BadInput
from warpwatch.model.source_options import SourceOptions

HEADER = """\
import argparse, dataclasses, functools, itertools, sys, time
import torch
from triton.testing import do_bench
"""


@pytest.fixture
def cells(cpu, write):
    """Returns a script's cells as text, without the file's name."""

    def cells(text, name="bench.py", **options):
        file = write(name, HEADER + textwrap.dedent(text))
        listings = cpu.listings(file, options=SourceOptions(**options))
        assert [found.problem for found in listings if found.problem] == []
        return [
            f"{found.name.removeprefix('bench.py::')} {show_params(params)}".strip()
            for found in listings
            for params in found.cells
        ]

    return cells


CASES = {
    "nested loops": (
        """
        for dtype in (torch.float16, torch.float32):
            for m, n in [(2, 4)]:
                a = torch.ones(m, n, dtype=dtype)
                ms = do_bench(lambda: torch.add(a, a))
        """,
        ["torch.add dtype=float16 m=2 n=4", "torch.add dtype=float32 m=2 n=4"],
    ),
    "a helper passes the callable on": (
        """
        def bench(f, *args, rep=10):
            no_args = lambda: f(*args)
            return do_bench(no_args, rep=rep) * 1e3
        def run(n, verbose=True):
            x = torch.ones(n)
            bench(torch.relu, x), bench(torch.sigmoid, x)
        def main():
            run(8)
        main()
        """,
        ["run::torch.relu n=8", "run::torch.sigmoid n=8"],
    ),
    "fields of dataclasses and dicts": (
        """
        @dataclasses.dataclass
        class Config:
            shape: tuple
            extra: dict
        def run(config):
            x = torch.ones(config.shape)
            return do_bench(x.sum)
        results = [run(c) for c in [Config((2, 2), {"eps": 1e-6, "mode": "fwd"})]]
        """,
        ["run::x.sum shape=(2,2) eps=1e-06 mode_=fwd"],
    ),
    "the list of shapes is no param": (
        """
        def sweep(sizes, largest, scale):
            for n in [*sizes, *range(16, largest, 16)]:
                x = torch.ones(n * scale)
                do_bench(lambda: x + 1)
        def main(sizes=(4,), largest=17):
            sweep(sizes, largest, 2)
        main()
        """,
        ["sweep::x + 1 scale=2 n=4", "sweep::x + 1 scale=2 n=16"],
    ),
    "positions are no params": (
        """
        sizes, names = [4, 8], ["a", "b"]
        def run(index, n):
            do_bench(lambda: (torch.ones(n), index))
        for i, n in enumerate(sizes):
            run(i + 1, n)
        for i in range(len(sizes)):
            size = sizes[i]
            do_bench(lambda: torch.zeros(size))
        """,
        [
            "run::(torch.ones(n), index) n=4",
            "run::(torch.ones(n), index) n=8",
            "torch.zeros size=4",
            "torch.zeros size=8",
        ],
    ),
    "earlier times, clocks and counters are no params": (
        """
        def run(n, best, stamp, count):
            return do_bench(lambda: print(n, best, stamp, count))
        best, count, stamp = 0, 0, int(time.time())
        for n in (1, 2):
            count += 1
            ms = run(n, f"{best:.2f}", stamp, count)
            best = round(ms, 1)
        """,
        ["run::print n=1", "run::print n=2"],
    ),
    "a label names a callable": (
        """
        x = torch.ones(4)
        for provider, fn in {"ours": lambda: x + x, "torch": x.clone}.items():
            do_bench(fn)
        """,
        ["fn provider=ours", "fn provider=torch"],
    ),
    "callables without labels": (
        """
        x = torch.ones(4)
        double = lambda: x * 2
        for fn in (double, lambda: x * 3, functools.partial(torch.sum, x, dim=0)):
            do_bench(fn)
        for layer in (torch.nn.ReLU(), torch.nn.Softmax(0)):
            do_bench(lambda: layer(x))
        """,
        [
            "fn fn=double",
            "fn fn=x * 3",
            "fn fn=sum dim=0",
            "layer layer=ReLU",
            "layer layer=Softmax(dim=0)",
        ],
    ),
    "tensors and plain objects": (
        """
        class Problem:
            def __init__(self, k):
                self.k, self.where = k, repr(object())
        for x, problem in zip([torch.ones(2, 3)], [Problem(5)]):
            do_bench(lambda: x * problem.k)
        """,
        ["x * problem.k x=(2,3,float32) k=5 where=<object object>"],
    ),
    "a while loop": (
        """
        n = 2
        while n < 5:
            do_bench(lambda: torch.ones(n))
            n *= 2
        """,
        ["torch.ones n=2", "torch.ones n=4"],
    ),
    "repetitions are one cell": (
        """
        for power in range(2):
            x = torch.ones(4**power)
            for trial in range(3):
                do_bench(x.sum)
        """,
        ["x.sum power=0", "x.sum power=1"],
    ),
    "similar calls are named by their variables, or by their code": (
        """
        a = torch.ones(2, 2)
        plain = do_bench(lambda: torch.mm(a, a))
        transposed = do_bench(lambda: torch.mm(a, a.T))
        print(do_bench(lambda: torch.add(a, 1)), do_bench(lambda: torch.add(a, a)))
        """,
        [
            "torch.mm::plain",
            "torch.mm::transposed",
            "torch.add::torch.add(a, 1)",
            "torch.add::torch.add(a, a)",
        ],
    ),
    "items of lists": (
        """
        shapes, sizes = [(2, 3)], [7, 9]
        for i in range(len(shapes)):
            m, n = shapes[i]
            do_bench(lambda: torch.ones(m, n))
        for j in range(1):
            do_bench(lambda: torch.zeros(sizes[j]))
        """,
        ["torch.ones shape=(2,3)", "torch.zeros size=7"],
    ),
    "a shape or a tensor as the only argument": (
        """
        def run(shape):
            x = torch.ones(shape)
            do_bench(x.sin)
        def time_sum(x):
            do_bench(x.sum)
        run([2, 3]), time_sum(torch.ones(2, 4).T)
        """,
        ["run::x.sin shape=(2,3)", "time_sum::x.sum x=(4,2,float32,(1,4))"],
    ),
    "numbers that only shape the set-up": (
        """
        for depth in range(1, 2):
            layers = []
            for _ in range(depth):
                layers.append(torch.nn.ReLU())
            do_bench(lambda: torch.nn.Sequential(*layers))
        n = 1
        for _ in range(1):
            n *= 2
            do_bench(lambda: torch.ones(n))
        for k in torch.tensor([4]):
            do_bench(lambda: torch.zeros(k))
        """,
        ["torch.nn.Sequential depth=1", "torch.ones n=2", "torch.zeros k=4"],
    ),
    "closures from a generator, and nested modules": (
        """
        def cases(n):
            x = torch.ones(n)
            yield lambda: x + 1
        for case in cases(3):
            do_bench(case)
        for model in [torch.nn.Sequential(torch.nn.ReLU(), torch.nn.Tanh())]:
            do_bench(model.eval)
        """,
        ["case case=x + 1 x=(3,float32)", "model.eval model=Sequential(ReLU Tanh)"],
    ),
    "labels and arguments that differ between runs": (
        """
        import os, tempfile, uuid
        from torch.utils.benchmark import Timer
        def run(name, folder, provider):
            do_bench(lambda: (name, folder, provider))
        for i, case in enumerate([{"n": 1, "id": uuid.uuid4().hex, "p": "ours"}]):
            with tempfile.TemporaryDirectory() as folder:
                run(f"run-{os.getpid()}", folder, case["p"])
            Timer("pass", label=str(run), sub_label=f"case {i}").timeit(1)
        """,
        [
            "run::(name, folder, provider) n=1 id= provider=ours",
            "<function run> n=1 id= p=ours",
        ],
    ),
    "branches": (
        """
        class Suite:
            def __init__(self, n):
                self.n, self.calls = n, 0
            @torch.no_grad()
            def run(self, impl):
                x = torch.ones(self.n)
                if impl == "a":
                    return do_bench(lambda: x.sum())
                return do_bench(lambda: x.mean())
        list(map(Suite(3).run, "ab"))
        """,
        ["run::x.sum n=3 impl=a", "run::x.mean n=3 impl=b"],
    ),
    "the labels of a torch Timer, from where it was created": (
        """
        from torch.utils.benchmark import Timer
        timers = []
        for n in (2, 4):
            given = {"x": torch.ones(n)}
            timers.append(Timer("x.sum()", globals=given, label="Sum", description="ours"))
        timers.append(Timer("f(x)", globals={"f": torch.relu, **given}))
        for timer in timers:
            timer.timeit(2), timer.blocked_autorange()
        """,
        ["Sum n=2 description=ours", "Sum n=4 description=ours", "torch.relu"],
    ),
}


@pytest.mark.parametrize(("text", "expected"), CASES.values(), ids=CASES)
def test_cells_are_named_by_the_code_and_not_by_its_lines_or_folder(cells, text, expected):
    assert cells(text) == expected
    spaced = "\n\n# A comment.\nimport os\n" + textwrap.dedent(text).replace(":\n", ":\n\n")
    assert cells(spaced, "another/checkout/bench.py") == expected


def test_cells_keep_their_identity_when_shapes_are_added_and_reordered(cells):
    text = """
        def sweep(shapes, dtype):
            for i, shape in enumerate(shapes):
                x = torch.ones(shape, dtype=dtype)
                print(i, do_bench(lambda: x + x), do_bench(lambda: x + 1))
        for group, shapes in {{"square": {shapes}}}.items():
            sweep(shapes, torch.bfloat16)
    """
    before = cells(text.format(shapes=[(2, 2)]))
    after = cells(text.format(shapes=[(8, 8), (4, 4), (2, 2)]))
    assert before[0] == "sweep::x + x group=square dtype=bfloat16 shape=(2,2)"
    assert set(before) < set(after) and len(after) == 6


def test_a_script_is_named_by_its_path_in_the_project(cpu, write):
    write("pyproject.toml", "")
    for folder in ("a", "b"):
        (found,) = cpu.listings(write(f"{folder}/bench.py", HEADER + "do_bench(list)"))
        assert (found.name, found.place) == (f"{folder}/bench.py::list", "bench.py:4")


def test_options_that_were_given_are_params_unless_they_list_shapes(cells):
    text = """
        parser = argparse.ArgumentParser()
        parser.add_argument("--dtype", default="float32")
        parser.add_argument("--largest", type=int, default=2)
        parser.add_argument("--output")
        parser.add_argument("--shape", type=int, nargs="+", default=[1])
        args = parser.parse_args()
        def make(n):
            return torch.ones(n, dtype=getattr(torch, args.dtype))
        for n in range(1, args.largest):
            do_bench(make(n).expand(args.shape).sum)
    """
    assert cells(text) == ["make.expand.sum n=1"]
    given = ["--dtype", "float16", "--largest", "3", "--output", "out.csv", "--shape", "4", "2"]
    expected = [f"make.expand.sum n={n} dtype=float16 shape=(4,2)" for n in (1, 2)]
    assert cells(text, args=given) == expected


def test_a_spec_renames_drops_and_adds_params(cells):
    text = """
        WIDTH = 7
        for impl, eps in [("ours", 0.1)]:
            do_bench(list)
    """
    options = {"rename": {"impl": "provider"}, "drop": ["eps"], "add": ["WIDTH"], "name": "norm"}
    assert cells(text, **options) == ["norm::list provider=ours WIDTH=7"]
    with pytest.raises(BadInput, match=r'drop: unknown param "epss". Did you mean "eps"'):
        cells(text, drop=["epss"])
    with pytest.raises(BadInput, match='there is already a param "eps"'):
        cells(text, rename={"impl": "eps"})
    with pytest.raises(BadInput, match='no timed call has a variable "HEIGHT"'):
        cells(text, add=["HEIGHT"])


def test_calls_that_cannot_be_told_apart_get_no_cell_and_a_way_out(cpu, write, cells):
    text = """
        sizes = iter([2, 4])
        for _ in range(2):
            n = next(sizes)
            x = torch.ones(n)
            do_bench(x.sum)
    """
    with pytest.raises(
        BadInput, match=r"bench.py:9: 2 timed calls cannot be told apart(?s:.*)add: "
    ):
        cells(text)
    assert cells(text, add=["n"]) == ["x.sum n=2", "x.sum n=4"]

    file = write(
        "bench.py", HEADER + "do_bench(list)\nfor o in (object(), object()): do_bench(dict)"
    )
    results = cpu.run(file)
    assert [(name, result.status) for name, result in results.items()] == [
        ("bench.py::list", "ok"),
        ("bench.py", "error"),
    ]
    assert '"o" has no stable name' in results["bench.py"].reason


def test_repetitions_share_a_cell_unless_a_number_that_the_call_uses_differs(cpu, write):
    text = HEADER + "ks = [{}, 1]\nfor _ in range(2):\n    k = ks.pop()\n    do_bench(lambda: k)"
    file = write("bench.py", text.format(1))
    (listing,), (result,) = cpu.listings(file), cpu.run(file).values()
    assert result.warnings == [f"bench.py:7: {listing.note}"] and "share one cell" in listing.note
    with pytest.raises(BadInput, match="2 timed calls cannot be told apart"):
        cpu.listings(write("bench.py", text.format(2)))
