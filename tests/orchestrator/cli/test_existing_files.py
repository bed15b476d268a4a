"""A project's own script and pytest file, unchanged, through the real commands."""

import json

import pytest
from processes import Daemon, Repository

FILES = {
    "pyproject.toml": "[project]\nname = 'naps'\nversion = '1'",
    "src/naps/__init__.py": "import time\ndef nap(n): time.sleep(0.002 * n)",
    "conftest.py": "import pytest\n@pytest.fixture\ndef n(): return 1",
    "benchmarks/nap_test.py": "import naps\ndef test_nap(benchmark, n): benchmark(naps.nap, n)",
    "benchmarks/times.csv": "",
    "benchmarks/bench.py": """
import importlib.metadata, sys, naps
from triton.testing import do_bench
for n in map(int, sys.argv[1:]):
    ms = do_bench(lambda: naps.nap(n))
    print(importlib.metadata.version("naps"), n, ms, file=open("benchmarks/times.csv", "a"))
""",
}
SLOWER = {"src/naps/__init__.py": "import time\ndef nap(n): time.sleep(0.002 * n**3)"}
NAME = "benchmarks/bench.py::naps.nap"


@pytest.mark.long
def test_a_scripts_slow_cell_is_confirmed_alone_on_a_server_and_leaves_the_checkout_clean(
    warpwatch, tmp_path
):
    repository = Repository(tmp_path / "naps")
    repository.commit(FILES)
    warpwatch.folder = repository.folder
    with Daemon(tmp_path / "server", "serve", "--port", "0") as server:
        url, token = server.client().url, (server.home / "token").read_text().strip()
        variables = {"WARPWATCH_URL": url, "WARPWATCH_TOKEN": token}
        line = ("submit", "--wait", "benchmarks/bench.py")
        warpwatch(*line, "--", "1", "2", **variables)
        repository.commit(SLOWER)
        process = warpwatch(*line, "--json", "--", "3", "2", "1", status=1, **variables)
        tested = warpwatch.json("submit", "--wait", "benchmarks", **variables)
        (alert,) = json.loads(process.stdout)["alerts"]
        reproduce = alert["explanation"]["reproduce"]
    assert [(c["benchmark"], c["params"]) for c in alert["changes"]] == [(NAME, {"n": 2})]
    assert alert["confirmed"] and reproduce.endswith("--axis n=2 -- 3 2 1")
    (result,) = tested["results"]
    assert (result["benchmark"], result["status"]) == ("benchmarks/nap_test.py::test_nap", "ok")

    profiled = warpwatch("profile", "benchmarks/bench.py::naps.nap", "--axis=n=2", "--", "1", "2")
    assert profiled.stdout == f"{NAME} n=2 eager cold: 5 calls made.\n"
    assert repository.git("status", "--porcelain") == ""
