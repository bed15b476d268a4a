"""Every page in Chromium, over the real API. The tests can run in any order.

For speed they share one database, one dashboard and one open page. A test that changes something
uses a fixture that undoes the change.
"""

import re
from urllib.parse import parse_qs, urlsplit

import pytest
from api_server import serving_api
from browser_tools import Visitor, dashboard
from dashboard_store import FORMULA, MARKUP, NIGHTS, store_on_another_card, tell
from playwright.sync_api import expect
from sqlalchemy import update

from warpwatch_orchestrator.store.sql.database import open_database, write_transaction
from warpwatch_orchestrator.store.sql.tables import tokens

LAST_JOB = NIGHTS + 3
WORST = (
    "conv.forward dtype=bfloat16 layer=resnet50-3x3 layout=channels_last eager on H100 80GB HBM3"
)


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with open_database(f"sqlite:///{tmp_path_factory.mktemp('store')}/store.db") as database:
        store_on_another_card(database)
        tell(database)
        with serving_api(database) as served:
            yield served


@pytest.fixture(scope="module")
def site(api):
    with dashboard(api.url, api.tokens["read"]) as url:
        yield url


@pytest.fixture(scope="module")
def shared(browser, site):
    with Visitor(browser, site) as visitor:
        yield visitor


@pytest.fixture
def visitor(shared):
    yield shared
    if shared.page.url.startswith(shared.url):
        shared.settled()  # A run that is still going would overwrite the next test's URL.
    assert not [url for url in shared.requests if "leak" in url]


@pytest.fixture
def alert_to_triage(api):
    """An open alert, which is open again after the test."""
    alert = alert_about(api, "conv.forward")
    yield alert
    if api.client.alert(alert["id"])["state"] != "open":
        api.client.triage(alert["id"], "open")


@pytest.fixture
def revoked_dashboard_token(api, visitor):
    """Revokes the dashboard's own token for one test."""
    api.client.revoke_token("read")
    yield
    with write_transaction(api.database) as connection:
        connection.execute(update(tokens).values(revoked_at=None))
    # The page's session has signed in and has stopped using that token, so start a new session.
    visitor.page.evaluate("localStorage.clear()")
    visitor.page.goto("about:blank")


def alert_about(api, benchmark, kind="regression"):
    return next(a for a in api.client.alerts(kind=kind) if benchmark in a["benchmarks"])


def query(visitor):
    return parse_qs(urlsplit(visitor.page.url).query)


def test_the_overview_gives_the_verdict_and_then_regressions_by_size(visitor):
    visitor.go("?project=kernels").sees(
        f"found 2 new regressions and 1 new failure; the worst is in {WORST} (+90%)."
    )
    headings = visitor.main.get_by_role("heading", level=2).all_inner_texts()
    assert headings == ["Open regressions Largest first", "New failures", "Improvements"]
    rows = visitor.main.locator(".ww-row")
    assert [name.split()[0] for name in rows.locator(".ww-name").all_inner_texts()] == [
        *("conv.forward", "softmax.forward", "rotary.forward", "attention.decode")
    ]
    assert rows.locator(".ww-size").all_inner_texts() == ["▲ +90%", "▲ +20%", "✕ fails", "▼ -30%"]
    expect(rows.first.locator(".ww-badge")).to_have_text("new")
    expect(rows.first).to_contain_text("Likely cause: cudnn: 9.19.0 → 9.20.0")
    sparkline = rows.first.get_by_role("img", name=f"The last {NIGHTS} values, from")
    assert sparkline.evaluate("image => image.naturalWidth") > 0


def test_from_the_overview_to_an_alert_which_is_triaged_and_loaded_again(
    api, browser, site, alert_to_triage
):
    alert = alert_to_triage
    with Visitor(browser, site) as visitor:
        visitor.load().follow(WORST)
        visitor.sees(f"Regression in {WORST}", "Each value was re-run 3 times, in new processes")
        visitor.sees(alert["explanation"]["reproduce"], "this alert: +90%")
        assert visitor.rows("differences") == [["cudnn", "9.19.0", "9.20.0"]]
        assert ["im2col", "+ appeared", "none"] in [k[:3] for k in visitor.rows("changed-kernels")]
        assert len(visitor.rows(f"alert-{alert['id']}")) == len(alert["changes"]) == 8

        note = visitor.main.get_by_role("textbox", name="Note")
        visitor.press("Copy")
        note.press("Control+V")
        expect(note).to_have_value(alert["explanation"]["reproduce"])
        note.fill(MARKUP)
        note.blur()
        visitor.settled().page.get_by_test_id("stTopNavLink").get_by_text("Alerts").click()
        visitor.sees("Newest first").page.go_back()
        expect(note).to_have_value(MARKUP)
        visitor.press("Acknowledge")
        dialog = visitor.page.get_by_role("dialog")
        visitor.sign_in("wrong")
        expect(dialog).to_contain_text("This server knows no such token.")
        visitor.sign_in(api.tokens["read"])
        expect(dialog).to_contain_text('This needs the role "report"')
        assert api.client.alert(alert["id"])["state"] == "open"
        visitor.sign_in(api.tokens["report"])
        visitor.sees(f"Alert {alert['id']} is now acknowledged.", "Signed in as report")
        event = api.client.alert(alert["id"])["events"][-1]
        assert (event["state"], event["by"], event["note"]) == ("acknowledged", "report", MARKUP)

        url = visitor.page.url
        assert query(visitor)["id"] == [str(alert["id"])] and api.tokens["report"] not in url
        visitor.page.reload()
        visitor.sees("Regression in conv.forward", "acknowledged", MARKUP, "Signed in as report")
        visitor.press("Mute until")  # The token is not asked for again.
        visitor.sees("is now muted.", ", 23:59")  # In the visitor's own zone.
        visitor.press("Reopen")
        visitor.sees("is now open.")
        other_tab = visitor.page.context.new_page()
        other_tab.goto(f"{site}/result")
        other_tab.get_by_role("button", name="Sign out").click()
        expect(visitor.main).not_to_contain_text("Signed in as")
        assert other_tab.evaluate("localStorage.length && localStorage['warpwatch-token']") in (
            0,
            None,
        )
        other_tab.close()
        visitor.press("Fixed")
        expect(dialog).to_contain_text("This needs your own token")
        assert api.client.alert(alert["id"])["state"] == "open"


def test_a_failure_has_its_cells_history_and_its_reason(api, visitor):
    visitor.go(f"alert?id={alert_about(api, 'rotary.forward', 'failure')['id']}")
    visitor.sees("Failure in rotary.forward", "CompilationError: no such tile", "this alert")
    visitor.go("alert?project=kernels&state=fixed").sees("softmax.forward")
    expect(visitor.main.locator(".ww-row")).to_have_count(1)


def test_series_are_filtered_and_overlaid_and_the_url_restores_that(visitor):
    visitor.go("series?project=kernels")
    visitor.choose("Benchmark", "softmax.forward")
    visitor.sees("provider=triton cudagraph")
    visitor.choose("Mode", "eager")
    expect(visitor.main.get_by_role("table", name="series").get_by_role("row")).to_have_count(3)
    visitor.switch("Relative")
    visitor.sees("GPU time (% of its start)", "noise band", "environment changed")
    before = visitor.rows("series")
    assert [row[0].split()[-3:] for row in before] == [
        [f"provider={provider}", "rows=4096", "eager"] for provider in ("torch", "triton")
    ]
    assert visitor.rows("environment-changes")[0][1:] == ["driver", "580.178.04", "581.0"]
    visitor.page.reload()
    visitor.sees("GPU time (% of its start)")
    assert visitor.rows("series") == before
    visitor.page.go_back()
    visitor.sees("GPU time (µs)")


def test_series_of_two_benchmarks_are_overlaid_by_keeping_one(api, visitor):
    first = next(api.client.series(project="kernels", benchmark="gemm.matmul", metric="gpu_time"))
    visitor.go(f"series?id={first['id']}&keep=1")
    visitor.choose("Benchmark", "rotary.forward")
    visitor.page.wait_for_url(re.compile("benchmark=rotary"))
    visitor.settled().main.get_by_role("combobox", name="Overlay").click()
    visitor.page.get_by_role("option", name="rotary.forward").first.click()
    visitor.page.keyboard.press("Escape")
    expect(visitor.main.get_by_role("table", name="series").get_by_role("row")).to_have_count(3)
    assert [row[0].split()[0] for row in visitor.rows("series")] == [
        "gemm.matmul",
        "rotary.forward",
    ]


def test_a_failure_is_a_mark_and_a_click_on_a_point_opens_its_result(api, visitor):
    cell = {"benchmark": "softmax.forward", "params": {"provider": "triton"}, "mode": "eager"}
    series = next(api.client.series(project="kernels", metric="gpu_time", **cell))
    visitor.go(f"series?id={series['id']}").sees("failed")
    failed = [row for row in visitor.download("values") if row["run"] == "error"]
    assert failed and {row["value"] for row in failed} == {""}
    targets = visitor.marks("symbol").and_(visitor.main.locator('[opacity="0"]'))
    min(targets.all(), key=lambda target: target.bounding_box()["x"]).click(force=True)
    panel = visitor.main.locator(".st-key-result")
    expect(panel).to_contain_text("01010101 Change 1")
    expect(panel).to_contain_text("3 samples")
    expect(panel).to_be_in_viewport()
    visitor.switch("Kernels")
    assert visitor.rows("kernels")[0][:2] == ["_softmax", "1"]
    visitor.switch("Log")
    expect(panel.locator("pre")).to_have_text("night 1")
    assert query(visitor)["details"] == ["log"]
    visitor.press("Close")
    expect(panel).to_have_count(0)
    visitor.settled().marks("symbol").and_(visitor.main.locator('[stroke="#d9482b"]')).last.click()
    expect(panel).to_contain_text("CompilationError: no such tile")


def test_the_heat_map_shows_times_changes_and_speed_ups(api, visitor):
    times = {
        (r["params"]["provider"], r["mode"]): r["metrics"]["wall_time"]["value"]
        for r in api.client.results(LAST_JOB, benchmark="softmax.forward")
    }
    visitor.go("matrix?project=kernels&benchmark=softmax.forward&metric=wall_time")
    assert query(visitor)["job"] == [str(LAST_JOB)]
    assert visitor.rows("heat map")[0][:2] == ["torch", f"{times['torch', 'eager'] * 1e6:.0f} µs"]
    visitor.choose("Show", "Speed-up of graphs")
    visitor.sees("Wall time: speed-up from CUDA graphs")
    assert visitor.rows("heat map") == [
        [name, f"{times[name, 'eager'] / times[name, 'cudagraph']:.2f}×"]
        for name in ("torch", "triton")
    ]
    visitor.go("matrix?project=kernels&benchmark=softmax.forward&show=provider&metric=wall_time")
    ratio = times["torch", "eager"] / times["triton", "eager"]
    assert visitor.rows("heat map")[0] == ["eager", f"{ratio:.2f}×"]
    visitor.go(
        "matrix?project=kernels&benchmark=conv.forward&show=change&at.variant=default&at.layout=channels_last"
    )
    assert {text for row in visitor.rows("heat map") for text in row[1:]} == {"+90%"}
    visitor.go("matrix?project=kernels&benchmark=rotary.forward")
    assert visitor.rows("heat map")[1] == ["triton", "✕ error", "✕ error"]
    visitor.follow("✕ error")
    visitor.sees("CompilationError: no such tile")


def test_scaling_curves_and_a_roofline(visitor):
    visitor.go("matrix?project=kernels&benchmark=fp8-gemm.matmul&view=scaling&x=mnk")
    visitor.sees("GPU time along mnk", "provider=triton-tma")
    expect(visitor.marks("line")).to_have_count(6)  # Three providers, in two modes.
    visitor.switch("Roofline")
    visitor.sees("FLOP per byte", "2997 GB/s", "TFLOP/s")


def test_graphs_say_where_they_help_and_what_cannot_be_captured(visitor):
    visitor.go("graphs?project=kernels").sees("Graphs speed up", "2 cells cannot be captured.")
    visitor.sees("Speed-up of wall time", "median")
    cell, status, why = visitor.rows("capture-failures")[0]
    assert "provider=triton-upload" in cell and status == "capture failed, as declared"
    assert "Cannot copy between CPU and CUDA tensors" in why and "Remedy: Put that data" in why
    assert visitor.rows("distinct-sizes")[0][1] == "53"
    speed_ups = [float(row[3].rstrip("×")) for row in visitor.rows("speed-ups")]
    assert speed_ups == sorted(speed_ups) and speed_ups[-1] > 4


def test_jobs_commits_variants_and_device_models_are_compared(api, visitor):
    visitor.go("compare?project=kernels").sees("Fail: 2 cells failed, and 8 values are worse.")
    assert len(visitor.download("comparison")) == len(api.client.compare(9, 10)["rows"]) > 100
    visitor.go(f"alert?id={alert_about(api, 'softmax.forward')['id']}").follow("compare them")
    visitor.sees("05050505", "06060606", "Largest changes")
    assert "softmax.forward" in visitor.rows("comparison")[0][0]
    visitor.go("compare?project=kernels&kind=commits&a=05050505&b=06060606&outcome=better")
    assert {row[0].split()[0] for row in visitor.rows("comparison")} == {"attention.decode"}
    visitor.go("compare?project=kernels&kind=variants&b=cudnn-v7")
    visitor.sees("variant default", "variant cudnn-v7")
    visitor.go(f"compare?a=baseline&b={LAST_JOB}").sees("the tracked baseline")
    visitor.go("compare?project=marks&kind=devices").sees("B against A", "Ada", "H100")
    visitor.go("compare?project=marks&a=1&b=2").sees('anyway, switch on "Across device models".')
    visitor.main.get_by_text("Across device models", exact=True).click()
    visitor.sees("Geometric mean")


def test_charts_keep_their_plot_area_on_a_phone(visitor):
    laptop = visitor.page.viewport_size
    visitor.page.set_viewport_size({"width": 390, "height": 800})
    try:
        for path, plot in (
            ("compare?project=kernels", ".ww-track"),
            ("graphs?project=kernels", ".ww-track"),
            ("series?project=kernels&benchmark=conv.forward", ".role-frame > g > .background"),
            ("matrix?project=marks&view=scaling", ".role-frame > g > .background"),
        ):
            box = visitor.go(path).main.locator(plot).first.bounding_box()
            assert box["width"] > 200 and box["x"] + box["width"] <= 390, path
    finally:
        visitor.page.set_viewport_size(laptop)


def test_the_fleet_holds_each_build_against_each_card(visitor):
    visitor.go("fleet").sees("No worker has joined yet.", "Ada (11.0)", "H100 80GB HBM3 (9.0)")
    ((build, archs, unserved, served),) = visitor.rows("builds")
    assert "torch 2.11.0+cu130" in build and "-gencode compute=compute_90,code=sm_90" in archs
    assert served == "✓ nativeby sm_90"
    assert "no code" in unserved and "-gencode arch=compute_110,code=sm_110" in unserved


def test_names_notes_and_logs_stay_text(api, visitor):
    alert = alert_about(api, MARKUP)
    result = alert["changes"][0]["result"]
    for path in (
        "?project=marks",
        f"alert?id={alert['id']}",
        "series?project=marks",
        "matrix?project=marks",
        "matrix?project=marks&view=scaling",
        "graphs?project=marks",
        "compare?project=marks",
        "jobs?project=marks",
        f"result?id={result}&details=kernels",
    ):
        visitor.go(path).sees(MARKUP)
        if "view=scaling" in path:
            expect(visitor.main.get_by_role("group", name="lines")).to_contain_text(MARKUP)
            visitor.marks("symbol").last.hover(force=True)
            expect(visitor.page.locator("#vg-tooltip-element")).to_contain_text(MARKUP)
        assert visitor.page.locator('[src*="leak"], [href^="leak"]').count() == 0
    visitor.switch("Log")
    expect(visitor.main.locator("pre")).to_contain_text(f"{MARKUP}\n\\x1b[31m")
    visitor.go("matrix?project=marks")
    assert {row["params.provider"] for row in visitor.download("matrix")} == {f"'{FORMULA}", MARKUP}


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("alert?id=999", "There is no alert 999."),
        ("alert?id=**1**", 'This link has id="**1**", which must be a number.'),
        ("jobs?job=999", "There is no job 999."),
        ("matrix?project=kernels&benchmark=gone", 'Benchmark: there is no "gone" here. Showing'),
        ("result", "This link names no result."),
    ],
)
def test_a_link_to_nothing_says_so(visitor, path, message):
    visitor.go(path).sees(message)


@pytest.mark.usefixtures("revoked_dashboard_token")
def test_once_the_dashboards_own_token_is_revoked_it_asks_for_the_visitors(api, visitor):
    visitor.go("alert?id=1").sees("only to those who have a token")
    visitor.sign_in(api.tokens["report"])
    visitor.sees("alert 1", "Triage")
