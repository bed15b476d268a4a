"""What a digest says."""

import re

from warpwatch.model.api.alert import AlertEvent, CommitRange, Difference, Explanation
from warpwatch_orchestrator.notify.digest import MAX_BODY_LENGTH, compose


def test_the_title_gives_the_verdict_and_the_worst_comes_first(alert):
    why = Explanation(
        CommitRange("a" * 40, "b" * 40, 3),
        [Difference("driver", "570", "580"), Difference("cudnn", "9.1", "9.2")],
        reproduce="warpwatch run bench.py::mm",
    )
    fixed = alert(id=3, job=9, state="fixed", explanation=why)
    digest = compose("kernels", 12, [fixed, alert(cause="the driver", explanation=why)])
    assert (digest.title, digest.tone) == ("kernels, job 12: 1 regression, 1 fixed", "failure")
    assert digest.body.splitlines() == [
        "Alert 7, regression",
        "mm is 8% slower.",
        "cause: the driver",
        "commits: aaaaaaaaaa..bbbbbbbbbb (3 commits)",
        "changed: driver: 570 → 580",
        "reproduce: warpwatch run bench.py::mm",
        "warpwatch alerts show 7",
        "",
        "Alert 3, regression: fixed",
        "mm is 8% slower.",
        "warpwatch alerts show 3",
    ]


def test_new_alerts_are_counted_apart_from_what_became_of_earlier_ones(alert):
    news = [
        alert(id=1, job=9, state="withdrawn", confirmed=False),
        alert(id=2, kind="improvement"),
        alert(id=3, confirmed=False),
        alert(id=4, job=9),
        alert(id=5, kind="failure"),
        alert(id=6, kind="failure"),
    ]
    assert compose("k", 12, news).title == (
        "k, job 12: 2 failures, 1 regression now confirmed, 1 unconfirmed regression, "
        "1 improvement, 1 withdrawn"
    )
    assert [compose("k", 12, [one]).tone for one in news[:3]] == ["info", "success", "warning"]
    assert compose("k", None, [alert(kind="silence", job=None)]).title == "k: 1 silence"


def test_an_alert_back_from_muting_shows_the_last_note_of_a_person_on_one_line(alert):
    events = [
        AlertEvent("", "ann", "acknowledged", "looking"),
        AlertEvent("", "bo", "muted", "waits for a driver\r\nAlert 8, failure\x1b[2J"),
        AlertEvent("", "warpwatch", "open", "its muting ended"),
    ]
    digest = compose("a\nb", None, [alert(events=events)])
    assert digest.title == "a b: 1 regression reopened"
    assert digest.body.splitlines()[2] == r"note by bo: waits for a driver Alert 8, failure\x1b[2J"


def test_a_digest_is_bounded_and_counts_what_it_leaves_out(alert):
    long = "x" * 10_000
    why = Explanation(environment=[Difference(long, 1, 2)] * 99, reproduce=long)
    news = [alert(id=n, summary=long, cause=long, explanation=why) for n in range(1000)]
    digest = compose(long, 12, [*news, alert(id=1000, kind="failure")])
    assert len(digest.body) <= MAX_BODY_LENGTH and len(digest.title) < 150
    shown = re.findall(r"alerts show (\d+)", digest.body)
    assert shown[0] == "1000"
    assert re.findall(r"reproduce: (.*)", digest.body) == [
        f"warpwatch alerts reproduce {n}" for n in shown[1:]
    ]
    assert digest.body.endswith(f"And {1001 - len(shown)} more alerts: warpwatch alerts")


def test_links_count_towards_the_bound_and_only_a_job_has_a_jobs_link(alert):
    dashboard = "http://" + "a" * 190
    body = compose("k", 12, [alert(id=n) for n in range(99)], dashboard).body
    assert len(body) <= MAX_BODY_LENGTH and body.endswith(f"alerts\n\n{dashboard}/jobs?job=12")
    assert compose("k", None, [alert()], dashboard).body.endswith("/alert?id=7")
