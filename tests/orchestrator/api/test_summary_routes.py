"""The routes that sum up histories and jobs, on results that are stored without any worker."""

import json
from dataclasses import replace

import pytest
from judged_jobs import BROKEN, ENVIRONMENT, MODEL, Modes, Nights, micros, sha, took

import warpwatch as ww
from warpwatch.model.benchmark_info import PreviousName
from warpwatch.model.findings import Compilation
from warpwatch.model.result import Result


@pytest.fixture
def nights(api):
    return Nights(api.database)


def test_a_history_has_its_bands_steps_failures_and_changes_of_environment(api, nights):
    client, upgraded = api.client, {"driver": "590.2"}
    for time in (100, 100.2, 99.9, 100.1):
        nights.run(time)
    died = Result("crashed", "SIGSEGV", environment=ENVIRONMENT | {"flags": {"untold": True}})
    failed = nights.run(died, confirm=False, environment=upgraded)
    slowed = nights.run(150, environment=upgraded)
    nights.run(150.1, environment=upgraded)
    renamed = {"gemm": [PreviousName("mm")]}
    nights.run({"gemm": 149.9}, environment=upgraded, renamed=renamed)
    branch = nights.run({"gemm": 150}, branch="topic", renamed=renamed)
    series = nights.series("gemm").id

    found = client.history(series)
    points = found["points"]
    assert (found["series"], found["more"]) == (client.steps(series)["series"], False)
    plain = list(client.points(series))[::-1]
    assert [{name: point[name] for name in plain[0]} for point in points] == plain
    assert (points[0]["low"], points[0]["high"], points[0]["level"]) == (None, None, None)
    outside = [p for p in points[1:] if not p["low"] < p["value"] < p["high"]]
    assert [p["job"] for p in outside] == [slowed.job] * (1 + slowed.reruns)
    assert (points[-1]["job"], points[-1]["level"]) == (branch.job, micros(150))
    (step,), (failure,), (change,) = (
        found[k] for k in ("steps", "failures", "environment_changes")
    )
    assert (step["at"], step["after"]) == (outside[0]["at"], micros(150))
    assert (failure["job"], failure["status"], failure["commit"]) == (failed.job, "crashed", sha(5))
    assert points[3]["at"] < failure["at"] == change["at"] < step["at"]
    told = client.alert(slowed.alert.id)["explanation"]["environment"]
    assert (
        change["differences"] == told == [{"name": "driver", "before": "580.1", "after": "590.2"}]
    )

    latest = client.history(series, 3)
    for point in (*points, *latest["points"]):
        assert point.pop("tags") == []  # `approx` cannot compare a list.
    assert latest["points"] == [pytest.approx(point) for point in points[-3:]]
    assert (latest["more"], latest["steps"], latest["failures"]) == (True, [], [])
    (line,) = client.sparklines([series], 4)["sparklines"]
    assert line == {"series": series, "values": list(map(micros, (100.1, 150, 150.1, 149.9)))}
    assert client.sparklines([]) == {"sparklines": []}
    assert client.facets()["benchmarks"] == ["gemm"]

    (tracked,) = client.jobs(purpose="tracked", commit=sha(6))
    assert [tracked["id"], *(j["id"] for j in client.jobs(purpose="ad hoc"))] == [6, branch.job]
    nights.triage(slowed.alert, "acknowledged")
    for states, count in ((["open", "acknowledged"], 1), (["open", "muted"], 0), ("open", 0)):
        assert len(list(client.alerts(state=states, kind="regression"))) == count
    assert [len(client.alert(slowed.alert.id, n)["changes"]) for n in (None, 1, 0)] == [2, 1, 0]


def test_a_benchmarks_values_have_their_changes_from_the_baseline_before_the_job(api, nights):
    client, modes = api.client, ("eager", "cudagraph")
    cells = {"mm n=8 k=a": Modes(eager=100, cudagraph=90), "add": 5}
    first = nights.run(cells, modes=modes).job
    cells |= {
        "mm n=8 k=a": Modes(eager=120, cudagraph=90),
        "mm n=9 k=a": replace(BROKEN, xfail="x"),
    }
    second = nights.run(cells, modes=modes).job
    nights.run(cells, modes=modes)

    found = client.values(second)
    assert (found["benchmarks"], found["benchmark"]) == (["mm", "add"], "mm")
    assert (found["axes"], found["units"]) == (["n", "k"], {"gpu_time": "s", "wall_time": "s"})
    eager, graphed, broken, _ = found["cells"]
    assert (list(eager["params"]), eager["device"]) == (["n", "k"], MODEL)
    assert (eager["values"]["gpu_time"], graphed["mode"]) == (micros(120), "cudagraph")
    assert eager["changes"] == pytest.approx({"gpu_time": 0.2, "wall_time": 130 / 110 - 1})
    assert client.history(eager["series"]["gpu_time"])["points"][1]["result"] == eager["result"]
    assert (broken["status"], broken["xfail"], broken["values"]) == ("error", "x", {})
    assert [cell["changes"] for cell in client.values(first, "add")["cells"]] == [{}, {}]
    assert client.values(second, limit=3) == found | {"cells": found["cells"][:3], "more": True}

    whole = client.compare(first, second)
    assert client.compare(first, second, limit=1) == whole | {
        "rows": whole["rows"][:1],
        "more": True,
    }
    largest = client.compare(first, second, outcome="worse", order="size", limit=1)["rows"]
    assert client.compare(first, second, limit=0, largest=1)["rows"] == largest != []
    assert client.compare(first, second, largest=1) == whole
    sized = client.compare(first, second, outcome=["worse", "same"], order="size")
    assert {row["outcome"] for row in sized["rows"]} == {"worse", "same"}
    assert (
        len(sized["rows"])
        == whole["counts"]["worse"] + whole["counts"]["same"]
        < len(whole["rows"])
    )
    changes = [row["change"] for row in sized["rows"]]
    assert changes == sorted(changes, reverse=True) and sized["counts"] == whole["counts"]
    job = client.job(second)
    assert job["cells_ok"] == len(list(client.results(second, status="ok"))) < job["cells_done"]
    assert {row["benchmark"] for row in client.compare(second, benchmark="add")["rows"]} == {"add"}


def test_graphs_are_blamed_only_for_what_goes_wrong_with_them_alone(api, nights):
    wrong = Result("wrong_result", "it differs", environment=ENVIRONMENT)
    skipped = took(50, compilation=Compilation(False, [], [], ["mutated inputs"]))

    class ByMode(Modes):
        def __getitem__(self, mode):
            return self._times[mode.replace("-", "_")]

    cells = {
        "helped": ByMode(compile=took(10, 40), compile_cudagraph=took(10, 20)),
        "hurt": ByMode(compile=took(10, 20), compile_cudagraph=took(10, 40)),
        "replayed": ByMode(compile=took(10), compile_cudagraph=wrong),
        "always_wrong": wrong,
        "skipped": ByMode(compile=took(50), compile_cudagraph=skipped),
    }
    found = api.client.graphs(nights.measure(cells, modes=("compile", "compile-cudagraph")).id)
    assert (found["pairs"], found["helped"], found["hurt"]) == (3, 1, 1)
    ranked = [(row["benchmark"], row["median"]) for row in found["benchmarks"]]
    assert ranked == [("helped", 2), ("skipped", 1), ("hurt", 0.5)]
    assert [(row["benchmark"], row["kind"]) for row in found["failures"]] == [("replayed", None)]
    assert [row["reasons"] for row in found["skipped"]] == [["mutated inputs"]]


def test_a_real_job_is_summed_up(api, nightly, store_nightly):
    client, rows = api.client, nightly["results"]
    for facts in nightly["environments"].values():
        facts["extensions"] = {"fused.so": ["sm_80"]}
    job = store_nightly(api.database)

    found = client.graphs(job)
    best = found["best"][0]
    stored = client.result(best["result"])
    assert (json.dumps(best["params"]), best["mode"]) == (
        json.dumps(stored["params"]),
        stored["mode"],
    )
    (eager,) = client.results(job, benchmark=best["benchmark"], params=best["params"], mode="eager")
    times = [result["metrics"]["wall_time"]["value"] for result in (eager, stored)]
    assert [best["before"], best["after"], best["speed_up"]] == [*times, times[0] / times[1]]
    assert best["launches"] == sum(kernel["count"] for kernel in eager["kernels"])
    assert best["speed_up"] == max(benchmark["most"] for benchmark in found["benchmarks"])
    assert any(row["break_even"] and row["graph_memory"] for row in found["best"])
    assert [row["kind"] for row in found["failures"]] == ["host_copy"] * 2
    assert {(row["distinct"], bool(row["warnings"])) for row in found["sizes"]} == {(53, True)}
    assert (found["pairs"], found["more"]) == (len(found["best"]), False)

    rated = client.roofline(job)["cells"]
    both = [r for r in rows if {"throughput", "bandwidth"} <= r["metrics"].keys()]
    assert len(rated) == len({(r["benchmark"], str(r["params"]), r["variant"]) for r in both})
    metrics = {name: metric["value"] for name, metric in both[0]["metrics"].items()}
    assert (rated[0]["flops"], rated[0]["bandwidth"]) == (
        metrics["throughput"],
        metrics["bandwidth"],
    )
    assert rated[0]["flops_ceiling"] == metrics["throughput"] / metrics["throughput_share"]
    cut = {name: found[name][:1] for name in ("best", "failures", "sizes")}
    assert client.graphs(job, 1) == found | cut | {"more": True}
    assert (found["total_failures"], found["total_sizes"]) == (2, len(found["sizes"]))
    worst = client.graphs(job, 2, order="worst")
    assert (worst["best"], worst["benchmarks"]) == (
        found["best"][:-3:-1],
        found["benchmarks"][::-1],
    )
    assert client.roofline(job, 2) == {"cells": rated[:2], "more": True}

    (build,), devices = client.builds().values()
    facts = client.environment(build["environment"])["facts"]
    assert all(build[name] == facts[name] for name in ("torch", "arch_list", "extensions"))
    assert build["variants"] == sorted({row["variant"] for row in rows})
    assert devices == [{"device": rows[0]["device"], "capability": "9.0"}]

    decode = next(row for row in rows if row["benchmark"] == "rnnt-decode.greedy")
    facets = client.facets("default", decode["benchmark"])
    assert (list(facets["axes"]), facets["modes"]) == (list(decode["params"]), ["eager"])
    assert facets["axes"]["batch"] == sorted(facets["axes"]["batch"])
    assert (
        facets["metrics"][:2] == ["gpu_time", "wall_time"] and "workspace" not in facets["metrics"]
    )
    assert facets["benchmarks"] == sorted({row["benchmark"] for row in rows})
    assert (client.facets("other")["projects"], client.facets("other")["metrics"]) == (
        ["default"],
        [],
    )


def test_a_metric_whose_unit_differs_between_cells_is_named_for_each_unit(api, write):
    file = write("mm.csv", "name,n,metric,value,unit\nmm,1,speed,2,ms\nmm,2,speed,3,GB/s\n")
    found = api.client.values(api.client.import_files(file, device="X")["job"]["id"])
    assert found["units"] == {"speed (s)": "s", "speed (B/s)": "B/s"}
    assert [cell["values"] for cell in found["cells"]] == [
        {"speed (s)": 2e-3},
        {"speed (B/s)": 3e9},
    ]


def test_the_facets_of_a_job_have_only_its_own_cells(api, nights):
    first = nights.measure({"mm": 1, "add": 1}, project="a").id
    facets = api.client.facets("a")
    assert (facets["devices"], facets["finished_devices"]) == ([MODEL], [])
    second = nights.run({"mm": 1}, project="a").job
    assert api.client.facets("a")["finished_devices"] == [MODEL]
    assert api.client.facets(job=first)["benchmarks"] == ["add", "mm"]
    assert api.client.facets(job=second, variant="default", device=MODEL)["benchmarks"] == ["mm"]
    for lacking in ({"variant": "next"}, {"device": "H100"}):
        assert api.client.facets(job=second, **lacking)["benchmarks"] == []


def test_builds_are_those_of_each_specs_latest_job(api, nights):
    for project, torch in (("a", "2.9.0"), ("b", "2.10.0"), ("a", "2.11.0")):
        nights.run(100, project=project, environment={"torch": torch})
    assert [build["torch"] for build in api.client.builds()["builds"]] == ["2.11.0", "2.10.0"]


REFUSED = [
    ("series/9/history", 404, "no series 9"),
    ("series/1/history?limit=5001", 422, "limit"),
    ("sparklines?series=1&series=9", 404, "no series 9"),
    ("sparklines?series=x", 422, "series"),
    ("sparklines?" + "series=1&" * 101, 422, "at most 100"),
    ("facets?projet=a", 422, 'Did you mean "project"?'),
    ("facets?job=9", 404, "no job 9"),
    ("jobs/2/graphs?order=size", 422, "order"),
    ("jobs/9/values", 404, "no job 9"),
    ("jobs/9/roofline", 404, "no job 9"),
    ("jobs/9/graphs", 404, "no job 9"),
    ("jobs/2/values?benchmark=mmm", 404, 'Did you mean "mm"?'),
    ("jobs?purpose=trakced", 422, "purpose"),
    ("alerts?state=open&state=opne", 422, "state"),
    ("comparisons?a=2&benchmark=mmm", 404, 'Did you mean "mm"?'),
    ("comparisons?a=2&limit=-1", 422, "limit"),
]


def test_an_empty_store_gives_empty_answers_and_bad_requests_are_refused(api, nights):
    with ww.Client(api.url, api.tokens["read"]) as client:
        assert client.whoami() == {"name": "read", "role": "read", "projects": None}
        queued = api.client.submit({"benchmarks": ["builtin:smoke"]})["id"]
        for summary in (client.values, client.roofline, client.graphs):
            assert not any(summary(queued).values())
        assert not any([*client.builds().values(), *client.facets(None, "mm")["axes"]])
    nights.measure(100)
    for route, status, cause in REFUSED:
        answer = api("GET", route, role="read")
        assert (answer.status_code, cause in answer.json()["error"]) == (status, True), answer.text
