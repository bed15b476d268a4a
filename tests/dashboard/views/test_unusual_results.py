"""The pages in Chromium, on results that are imported, ragged, re-run or too many for one table.

For speed the tests share one database and one open page. Each has a project of its own.
"""

import re
from datetime import UTC, datetime, timedelta
from itertools import product

import format_examples
import pytest
from api_server import serving_api
from browser_tools import Visitor, dashboard
from judged_jobs import BROKEN, ENVIRONMENT, Modes, Nights
from playwright.sync_api import expect
from ragged_matrices import ragged_matrix
from sqlalchemy import update

from warpwatch.model.result import Result
from warpwatch_orchestrator.store.sql.database import open_database, write_transaction
from warpwatch_orchestrator.store.sql.tables import jobs, points, results


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('store')}/store.db"
    with open_database(url) as database, serving_api(database) as served:
        yield served


@pytest.fixture(scope="module")
def shared(browser, api):
    with dashboard(api.url, api.tokens["read"]) as url, Visitor(browser, url) as visitor:
        yield visitor


@pytest.fixture
def visitor(shared):
    yield shared
    shared.settled()  # A run that is still going would overwrite the next test's URL.


@pytest.fixture
def load(api, write):
    """Imports a file's text, or rows under a header, as a project. Returns the latest job's id."""

    def load(project, text, rows=(), suffix="csv", **options):
        lines = "\n".join([text, *(",".join(map(str, row)) for row in rows)])
        file = write(f"{project}.{suffix}", lines)
        return api.client.import_files(file, project=project, device="X", **options)["job"]["id"]

    return load


def labels(visitor, axis):
    """Returns a locator of the labels of the chart's `X` or `Y` axis."""
    return visitor.main.locator(f'[aria-label^="{axis}-axis"] .role-axis-label text')


def test_an_imported_rate_has_its_alert_its_speed_ups_and_its_unit(api, visitor, load):
    load("history", format_examples.history([100] * 6 + [75] * 3), suffix="js")
    (alert,) = api.client.alerts(project="history")
    visitor.go(f"alert?id={alert['id']}")
    visitor.sees("Regression in parse", "-25%", "75.0 ops/s", "Is it real?")
    assert not visitor.page.get_by_role("button", name="Bisect").count()
    visitor.go(f"matrix?job={load('mm', format_examples.TRITON, unit='TFLOPS')}&show=provider")
    visitor.sees("Throughput: speed-up over cuBLAS", "1.17×", "0.88×")

    units = {"bandwidth": "GB/s", "latency": "us", "peak": "MiB"}
    rows = [("copy", name, 500 + n, unit) for name, unit in units.items() for n in range(3)]
    (result,) = api.client.results(load("rates", "name,metric,value,unit", rows))
    visitor.go(f"result?id={result['id']}").sees("Bandwidth (GB/s)", "Latency (µs)", "Peak (MiB)")


def test_a_param_that_only_one_provider_has_is_shown_and_downloaded(visitor, load):
    settings = [("torch", "", 10), ("triton", 16, 8), ("triton", 32, 5)]
    rows = [
        ("gemm", m, provider, block, time * m, "us")
        for m, (provider, block, time) in product((64, 256, 4096), settings)
    ]
    job = load("ragged", "name,m,provider,block,value,unit", rows)
    visitor.go(f"matrix?job={job}&y=block").sees("Showing 9 of 9 cells.")
    assert visitor.rows("heat map") == [
        ["torch", "(none)", "640 µs", "2.56 ms", "41.0 ms"],
        ["triton", "16", "512 µs", "2.05 ms", "32.8 ms"],
        ["triton", "32", "320 µs", "1.28 ms", "20.5 ms"],
    ]
    menu = visitor.main.get_by_role("combobox", name="Job")
    expect(menu).to_have_value(re.compile(rf"^{job} · ragged\.csv · .* · 9 cells$"))
    visitor.choose("Show", "Speed-up over a provider")
    visitor.sees("Showing 6 of 9 cells. The speed-ups are measured against the other 3 cells.")
    rows = visitor.download("matrix")
    assert [float(row["speed_up"]) for row in rows] == pytest.approx([1.25, 2] * 3)
    described = {"benchmark": "gemm", "params.block": "16", "metric": "time", "unit": "s"}
    assert rows[0].items() >= (described | {"reference": "gemm m=64 provider=torch"}).items()
    visitor.switch("Scaling")
    visitor.sees("provider=torch", "provider=triton block=32")
    expect(labels(visitor, "X")).to_have_text(["64", "256", "4096"])
    expect(visitor.marks("line")).to_have_count(3)


def test_params_that_vary_together_are_one_axis_and_menus_lead_to_every_cell(visitor, load):
    shapes = [(m, m * k, m) for m, k in product(range(1, 81), (1, 3))]
    rows = [("mm", *shape, *rest, 1, "us") for shape in shapes for rest in product("ab", ("", 2))]
    job = load("shapes", "name,m,k,n,layout,threads,value,unit", rows)
    visitor.go(f"matrix?job={job}").sees("Showing 300 of 640 cells. The menus above lead to 340")
    assert visitor.rows("heat map")[1] == ["1", "3", "1", "1.00 µs", "1.00 µs"]
    visitor.choose("threads", "2")
    visitor.sees("threads=2").choose("Rows shown", "151 to 160 of 160")
    visitor.sees("Showing 20 of 640 cells.", "The download has the 320 cells of all pages.")
    assert [row["params.threads"] for row in visitor.download("matrix")] == ["2"] * 320
    visitor.go("series?project=shapes").sees("The menu offers only the first 100 series that match")


@pytest.mark.parametrize("seed", [3, 5])
def test_the_browser_draws_a_random_ragged_matrix(visitor, load, seed):
    total, text = ragged_matrix(seed)
    visitor.go(f"matrix?job={load(f'random-{seed}', text)}").sees(f"of {total} cells")
    visitor.switch("Scaling")
    shown = re.search(r"Showing (\d+) of", visitor.sees(" along ").main.inner_text())
    expect(visitor.marks("symbol")).to_have_count(int(shown[1]))


def test_a_rerun_cell_has_one_value_and_a_failed_cell_links_to_its_failure(api, visitor):
    nights, usual = Nights(api.database), {"mm n=1 dtype=half": 100, "mm n=2 dtype=half": 100}
    for cells in ({"older": 1}, usual, usual, usual):
        nights.run(cells, project="rerun")
    cells = dict.fromkeys(usual, 184) | {"new": BROKEN}
    job = nights.run(cells, again=dict.fromkeys(usual, 119), project="rerun").job
    visitor.go(f"matrix?job={job}&show=change").sees(
        "For 2 cells, the job's value includes re-runs"
    )
    assert visitor.rows("heat map") == [["1", "+19%"], ["2", "+19%"]]
    visitor.follow("+19%")
    visitor.sees("119 µswith re-runs; this run: 184 µs")

    visitor.go(f"compare?a=baseline&b={job}&benchmark=older").sees('there is no "older" here')
    bars = visitor.main.get_by_role("list", name="B divided by A").get_by_role("listitem")
    expect(bars.first).to_have_text("mm n=1 dtype=half eager · GPU time+19%")
    visitor.main.get_by_role("combobox", name="Benchmark").click()
    expect(visitor.page.get_by_role("option")).to_have_text(["All", "mm", "new"])
    visitor.page.keyboard.press("Escape")
    visitor.follow("new eager")
    visitor.sees("RuntimeError: no engine", f"job {job}")
    expect(visitor.main.get_by_role("link", name="History")).to_have_count(0)


def test_menus_offer_only_a_jobs_own_variants_and_say_when_they_leave_jobs_out(visitor, load):
    days = [datetime(2026, 1, 1) + timedelta(day) for day in range(62)]
    rows = [("mm", "default", 1, "us", day) for day in days] + [("mm", "old", 1, "us", days[0])]
    job = load("many", "name,variant,value,unit,date", rows)
    visitor.go(f"compare?kind=variants&job={job}")
    visitor.sees("This job does not have two variants", "this project's latest 60 jobs.")
    visitor.press("Add older jobs")
    expect(visitor.main).not_to_contain_text("latest 60 jobs")
    visitor.settled().main.get_by_role("combobox", name="Job").click()
    visitor.page.keyboard.type("2 cells")
    visitor.page.get_by_role("option", name="· 2 cells").click()
    visitor.sees("variant old")


def test_the_graphs_page_counts_and_downloads_all_cells_and_starts_with_the_worst(api, visitor):
    failure = Result("capture_failed", "it synchronises", environment=ENVIRONMENT)
    cells = {f"b{n}": Modes(eager=100, cudagraph=10 + n) for n in range(35)}
    cells |= {"worst": Modes(eager=10, cudagraph=70)} | {f"f n={n}": failure for n in range(123)}
    job = Nights(api.database).measure(cells, modes=("eager", "cudagraph"), project="graphs").id
    visitor.go(f"graphs?job={job}").sees("slow down 1, to 0.25× in worst. 246 cells cannot be")
    visitor.sees("Showing 36 of 36 benchmarks.", "Showing the first 100 of 246.")
    expect(visitor.main.get_by_role("listitem").first).to_have_text("worstmedian 0.25×")
    assert visitor.rows("speed-ups")[0][0] == "worst cudagraph"
    assert len(visitor.download("capture-failures")) == 246


def test_a_chart_opens_the_tracked_point_and_has_a_bisection_at_its_commit(api, visitor):
    nights, names = Nights(api.database), ("mm n=1", "mm n=2")
    usual, slow = dict.fromkeys(names, 100), dict(zip(names, (150, 180), strict=True))
    job_ids = [nights.run(cells, project="steps").job for cells in [usual] * 4 + [slow] * 4]
    good_end = nights.measure(usual, commit=4, project="steps").id
    with write_transaction(api.database) as connection:
        connection.execute(update(jobs).filter_by(id=good_end).values(purpose="bisect"))
        # A night passes between jobs, so that a job's re-runs lie on top of its first run.
        for night, job in enumerate([*job_ids, good_end]):
            changes = {"measured_at": datetime(2026, 2, 1 + night, tzinfo=UTC)}
            changes |= {"purpose": "bisect"} if job == good_end else {}
            stored = update(results).filter_by(job_id=job).values(changes).returning(results.c.id)
            ids = connection.scalars(stored).all()
            connection.execute(update(points).where(points.c.result_id.in_(ids)).values(changes))
    (alert,) = api.client.alerts(project="steps")
    visitor.go(f"alert?id={alert['id']}").sees("this alert: +80%")
    line = visitor.main.locator("g.mark-symbol").nth(1).locator("path")
    expect(line).to_have_count(8)
    last_good, first_bad = (line.nth(n).bounding_box() for n in (3, 4))
    rings = visitor.main.locator("g.mark-symbol").first.locator("path")
    leftmost = min(ring.bounding_box()["x"] for ring in rings.all())
    assert leftmost == pytest.approx(last_good["x"], abs=6)
    visitor.page.mouse.click(first_bad["x"] + 3, first_bad["y"] + 3)
    panel = visitor.main.locator(".st-key-result")
    expect(panel).to_contain_text(
        f"result {alert['changes'][0]['result']} · job {job_ids[4]} · tra"
    )

    visitor.settled().go("series?project=steps")
    steps = visitor.marks("text")
    expect(steps).to_have_text(["+50% n=1", "+80% n=2"])
    above, below = (label.bounding_box() for label in steps.all())
    assert above["y"] + above["height"] <= below["y"] + 1
