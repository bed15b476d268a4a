"""The Jobs and Fleet pages, actions, and errors on any page. They share one signed-in tab."""

import threading
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from browser_tools import BUG, Visitor, dashboard, empty_server
from fastapi import HTTPException
from judged_jobs import BROKEN, ENVIRONMENT, Nights, micros
from playwright.sync_api import expect
from processes import wait_for

from warpwatch.model.api.worker import StoredWorker
from warpwatch.model.errors import BadInput
from warpwatch.model.result import Result
from warpwatch_orchestrator.api.routes import jobs as job_routes
from warpwatch_orchestrator.store.jobs.rows import update_job
from warpwatch_orchestrator.store.service.workers import save_workers
from warpwatch_orchestrator.store.sql.database import write_transaction

SECRET_FOLDER = "/srv/secret/state"
# While the file `switch` exists, reading any record and changing any control raise an exception.
PLANTED_BUG = """
import os
from warpwatch.client import typed_client
from warpwatch_dashboard.session import url

def with_bug(function):
    def call(*args, **kwargs):
        return open("{folder}/x") if os.path.exists("{switch}") else function(*args, **kwargs)
    return call

typed_client.decode, url.update = with_bug(typed_client.decode), with_bug(url.update)
"""


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with empty_server(tmp_path_factory.mktemp("store")) as served:
        yield served


@pytest.fixture(scope="module")
def bug_switch(tmp_path_factory):
    return tmp_path_factory.mktemp("bug") / "on"


@pytest.fixture(scope="module")
def shared(api, browser, bug_switch):
    bug = PLANTED_BUG.format(folder=SECRET_FOLDER, switch=bug_switch)
    with dashboard(api.url, None, bug) as url, Visitor(browser, url) as visitor:
        yield visitor.store_token(api.tokens["admin"]).load("result").sees("Signed in as admin")


@pytest.fixture
def visitor(shared, bug_switch):
    yield shared
    bug_switch.unlink(missing_ok=True)
    assert SECRET_FOLDER not in shared.settled().page.content()
    shared.expects_a_bug = False


def queue_and_cancel(api, project):
    return api.client.cancel(api.client.submit("builtin:smoke", project=project)["id"])["id"]


def ids_of(api, project):
    return [job["id"] for job in api.client.jobs(project=project)]


def test_the_list_is_paged_and_keeps_the_readers_place_while_it_changes(api, visitor):
    ids = [queue_and_cancel(api, "long") for _ in range(51)]
    active = api.client.submit("builtin:smoke", project="long")["id"]
    visitor.go("jobs?project=long").sees("Showing the latest 50 jobs.")
    with visitor.page.expect_download() as download:
        assert len(visitor.download("jobs")) == 52
    link = visitor.main.get_by_role("link", name=f"job {ids[20]}", exact=True)
    link.focus()
    link.evaluate("link => getSelection().selectAllChildren(link)")
    assert visitor.main.locator(".ww-scroll").first.evaluate("list => list.scrollTop") > 0
    place = link.bounding_box()

    with write_transaction(api.database) as connection:
        update_job(connection, active, queue_position=2, waiting="It waits.")
    visitor.sees("number 2 in the queue. It waits.")

    api.client.cancel(active)
    newest = queue_and_cancel(api, "long")
    visitor.sees(f"job {newest}")
    rows = visitor.rows("jobs")
    assert [row[:2] for row in rows] == [
        [f"job {n}", "! cancelled"] for n in ids_of(api, "long")[:50]
    ]
    assert link.bounding_box() == pytest.approx(place, abs=1)
    expect(link).to_be_focused()
    assert visitor.page.evaluate("getSelection().toString()") == f"job {ids[20]}"

    visitor.follow("Older jobs")
    visitor.sees(f"Showing 3 jobs before job {ids[3]}.", "Latest jobs")
    assert [row[0] for row in visitor.rows("jobs")] == [f"job {n}" for n in ids[2::-1]]
    assert visitor.page.request.get(download.value.url).ok  # Refreshes have not deleted it.


def test_schedules_workers_and_their_buttons_follow_the_server(api, visitor):
    api.client.set_schedule("nightly", "30 2 29 2 *", "builtin:smoke", project="nights")
    visitor.go("jobs?project=nights").sees("Pause")
    job = api.client.fire_schedule("nightly")["id"]
    Nights(api.database).run({"a": 100, "b": BROKEN}, queued=job)
    api.client.pause_schedule("nightly")
    visitor.sees("Resume")
    assert visitor.rows("schedules")[0][2:] == ["! paused", f"job {job} ✕ done, with failures"]

    worker = StoredWorker("gpu-0", "node", "H100", True, "idle", None, None, None, "", None)
    save_workers(api.database, [worker])
    visitor.go("fleet").sees("Drain")
    api.client.drain("gpu-0")
    visitor.sees("1 drained", "Return to service")


def test_a_finished_job_has_its_verdict_and_values_and_is_green_only_if_all_is_well(api, visitor):
    nights, well = Nights(api.database), {"mm n=1": 100, "mm n=2": 200, "conv": 50}
    broken = Result("error", f"OSError: '{SECRET_FOLDER}/conv.so'", environment=ENVIRONMENT)
    slow = well | {"mm n=2": 300}
    ids = [
        nights.run(cells, project="verdicts").job
        for cells in (well, well, slow, well | {"conv": broken}, well | {"conv": broken})
    ]
    visitor.go("jobs?project=verdicts")
    assert [(row[1], row[3]) for row in visitor.rows("jobs")[::-1]] == [
        ("✓ done", ""),
        ("✓ done", "✓ pass"),
        ("✕ done, found a problem", "✕ fail"),
        ("✕ done, with failures", "✕ fail"),
        ("✕ done, with failures", "nothing new"),
    ]
    visitor.go(f"jobs?job={ids[2]}").sees("Fail: this job found 1 regression.")
    values = {row[0]: row[1:] for row in visitor.rows("values")}
    assert len(values) == 3 and values["mm n=2 eager"] == ["300 µs", "+50%", "310 µs", "+48%"]
    rows = [row for row in visitor.download("values") if row["metric"] == "gpu_time"]
    assert sorted(float(row["value"]) for row in rows) == [micros(50), micros(100), micros(300)]

    visitor.go(f"jobs?job={ids[4]}&benchmark=conv").sees("1 cell of 3 failed. Nothing is worse")
    assert visitor.rows("values") == [["conv eager", "✕ error"]]
    assert visitor.rows("failed-cells")[0][2] == "OSError: '…/conv.so'"
    assert visitor.download("failed-cells")[0]["reason"] == "OSError: '…/conv.so'"


def press_enter_twice(visitor, monkeypatch, button, route):
    """The second press arrives after the job is queued, and before the server has said so."""
    queue, has_queued, may_answer = getattr(job_routes, route), threading.Event(), threading.Event()

    def queue_slowly(*arguments):
        queued = queue(*arguments)
        has_queued.set()
        may_answer.wait(60)
        return queued

    monkeypatch.setattr(job_routes, route, queue_slowly)
    visitor.settled().main.get_by_role("button", name=button).press("Enter")
    wait_for(lambda: visitor.page.wait_for_timeout(600) or has_queued.is_set())
    visitor.page.keyboard.press("Enter")  # Later than the page's own guard against a double press.
    visitor.page.wait_for_timeout(300)
    may_answer.set()


def test_an_upload_outlasts_errors_and_a_reload_and_is_queued_once(api, visitor, monkeypatch):
    visitor.go("jobs?submit=1").add_files({"mm.py": "import sizes", "sizes.py": "N = 'é'"})
    spec = visitor.sees("sizes.py").main.get_by_role("textbox", name="Spec")
    expect(spec).to_have_value("")
    spec.fill("project: uploads\nmodes: [eagre]")
    visitor.press("Submit")
    visitor.sees('Did you mean "eager"?')
    spec.fill("project: uploads")
    visitor.page.reload()
    expect(spec).to_have_value("project: uploads")

    press_enter_twice(visitor, monkeypatch, "Submit", "submit")
    visitor.sees("has been queued.", "benchmarks: [mm.py]")
    (first,) = ids_of(api, "uploads")
    visitor.press("Cancel")
    visitor.sees("is cancelled.")
    press_enter_twice(visitor, monkeypatch, "Re-run", "rerun")
    visitor.sees(f"Job {first + 1} has been queued.", "Re-run of")

    visitor.go("jobs?submit=1").press("Submit")  # The same draft again is a new submission.
    visitor.sees(f"Job {first + 2} has been queued.")
    assert ids_of(api, "uploads") == [first + 2, first + 1, first]


def test_a_mute_lasts_to_the_end_of_the_readers_day(api, visitor):
    nights, zone = Nights(api.database), ZoneInfo("America/Los_Angeles")
    nights.quiet(100, 100, project="mutes")
    alert = nights.run(130, project="mutes").alert.id
    visitor.go(f"alert?id={alert}")

    def mute_until(day):
        visitor.settled().main.get_by_role("spinbutton").first.click()
        visitor.page.keyboard.type(f"{day:%Y%m%d}")
        visitor.press("Mute until")

    # Just before midnight, this is tomorrow.
    today = (datetime.now(zone) + timedelta(minutes=2)).date()
    visitor.main.get_by_role("textbox", name="Note").fill("See /srv/my/trace.json")
    mute_until(today - timedelta(days=2))
    visitor.sees(f"{today - timedelta(days=2)} has passed.")
    mute_until(today)
    visitor.sees("is now muted.", f"{today.day} {today:%b}", ", 23:59", "/srv/my/trace.json")
    until = datetime.fromisoformat(api.client.alert(alert)["muted_until"]).astimezone(zone)
    assert f"{until:%F %T}" == f"{today} 23:59:59"


def test_a_bug_anywhere_is_a_notice_without_details(api, visitor, bug_switch, monkeypatch):
    def notices(count):
        expect(visitor.page.get_by_text(BUG)).to_have_count(count)
        assert SECRET_FOLDER not in visitor.settled().page.content()

    def refuse(*_):
        raise HTTPException(403, "not with this token.")

    job, visitor.expects_a_bug = queue_and_cancel(api, "bugs"), True
    visitor.go("jobs?project=bugs")
    bug_switch.touch()
    expect(visitor.main.locator(".st-key-live-job_list")).to_contain_text(BUG)
    visitor.choose("Status", "Cancelled")  # The control's callback fails.
    expect(visitor.main).not_to_contain_text("Schedules")
    notices(1)
    bug_switch.unlink()
    visitor.press("Try again")
    visitor.sees(f"job {job}").go(f"jobs?job={job}")

    with monkeypatch.context() as patch:
        patch.setattr(job_routes, "rerun", refuse)
        visitor.press("Re-run")
        expect(visitor.page.get_by_role("dialog")).to_contain_text("Not with this token.")
    visitor.settled()
    bug_switch.touch()
    visitor.sign_in(api.tokens["submit"])
    expect(visitor.page.get_by_role("dialog")).to_contain_text(BUG)
    bug_switch.unlink()
    visitor.page.keyboard.press("Escape")
    notices(0)

    visitor.go(f"jobs?job={job}")
    bug_switch.touch()
    visitor.press("Re-run")
    notices(2)  # From the action, and from the page.


def test_the_servers_errors_lose_their_folders_and_a_failed_download_says_so(
    api, visitor, monkeypatch
):
    def refuse(*_):
        raise BadInput(f"cannot read {SECRET_FOLDER}/uploads/mm.py: permission denied.")

    nights = Nights(api.database)
    job = nights.run({"mm": BROKEN}, project="errors").job
    with write_transaction(api.database) as connection:  # As `warpwatch run` stores it.
        update_job(connection, job, spec={"benchmarks": [f"{SECRET_FOLDER}/mm.py"]})
    visitor.go(f"jobs?job={job}").sees("benchmarks: […/mm.py]")
    monkeypatch.setattr("warpwatch_orchestrator.api.routes.results.read_benchmark", refuse)
    visitor.main.locator(".st-key-download-values button:visible").click()
    error = visitor.main.get_by_test_id("stDownloadButtonError")
    assert "The download failed." in error.evaluate("e => getComputedStyle(e, '::after').content")

    monkeypatch.setattr(job_routes, "rerun", refuse)
    visitor.press("Re-run")
    message = "Cannot read …/mm.py: permission denied."
    expect(visitor.main.get_by_text(message)).to_have_count(2)  # From the action, and the page.


def test_a_job_is_excluded_included_and_deleted_from_its_page(api, visitor):
    nights = Nights(api.database)
    good, bad = nights.quiet(100, project="<b>mistakes"), nights.run(130, project="<b>mistakes")
    visitor.go(f"jobs?job={bad.job}").press("Exclude")
    visitor.sees(f"Excluded job {bad.job}. 1 alert now withdrawn.", "This job is excluded.")
    assert visitor.go("jobs?project=<b>mistakes").rows("jobs")[0][:2] == [
        f"job {bad.job}",
        "excluded",
    ]
    visitor.go("matrix?project=<b>mistakes").page.wait_for_url(f"**job={good.job}*")
    visitor.go(f"jobs?job={bad.job}").press("Include")
    visitor.sees("1 alert now open.").press("Delete")
    visitor.sees(f'This deletes job {bad.job} of project "<b>mistakes", with 6 results.')
    assert ids_of(api, "<b>mistakes") == [bad.job, good.job]
    visitor.press("Delete for good")
    visitor.sees(f"Deleted job {bad.job}.", "Schedules")
    assert ids_of(api, "<b>mistakes") == [good.job]
    visitor.go(f"alert?id={bad.alert.id}").sees(f"admin deleted job {bad.job}")
