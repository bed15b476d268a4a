"""The routes, on SQLite and on PostgreSQL."""

import json
import os
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import select

import warpwatch as ww
from warpwatch.model.api.token import ROLES
from warpwatch.model.api.worker import StoredWorker
from warpwatch_orchestrator.spec.schema import SourceSpec
from warpwatch_orchestrator.spec.submission import LocalCommit, Submission
from warpwatch_orchestrator.store.jobs.submissions import read_submission
from warpwatch_orchestrator.store.service import workers
from warpwatch_orchestrator.store.sql import tables

SMOKE = {"benchmarks": ["builtin:smoke"]}
NEEDS = {"jobs": "submit", "schedules": "submit", "workers": "admin", "tokens": "admin"}
NEEDS |= dict.fromkeys(["alerts", "imports", "thresholds", "jobs/1/pin"], "report")
NEEDS |= dict.fromkeys(["backfills", "bisections", "comparisons", "alerts/1/bisect"], "submit")
NEEDS |= dict.fromkeys(["jobs/1/exclude", "jobs/1/include", "series"], "report")
NEEDS |= dict.fromkeys(["jobs/1", "projects", "prune", "notification-targets"], "admin")


def test_every_route_needs_a_token_with_its_role(api):
    paths = api.http.get("/openapi.json").json()["paths"]
    routes = [
        (method.upper(), re.sub(r"\{\w+\}", "1", path.removeprefix("/api/v1/")))
        for path, methods in paths.items()
        for method in methods
        if path not in ("/healthz", "/metrics")
    ]
    assert len(routes) >= 30
    for method, path in routes:
        kind = path.partition("/")[0]
        is_public = method == "GET" and kind not in ("tokens", "notification-targets")
        needed = "read" if is_public else NEEDS.get(path, NEEDS.get(kind))
        assert [api(method, path, token).status_code for token in (None, "ww_wrong")] == [401, 401]
        refused = [role for role in ROLES if api(method, path, role).status_code == 403]
        assert refused == list(ROLES[: ROLES.index(needed)]), (method, path)


def test_a_token_is_stored_hashed_and_revoking_it_pauses_its_schedules(api):
    secret = api.client.create_token("ci", "submit")
    with api.database.connect() as connection:
        assert secret[3:] not in str(connection.execute(select(tables.tokens)).all())
    with ww.Client(api.url, secret) as theirs:
        assert theirs.submit(SMOKE)["submitted_by"] == "ci"
        theirs.set_schedule("theirs", "@daily", SMOKE)
        api.client.set_schedule("ours", "@daily", SMOKE)
        api.client.revoke_token("ci")
        with pytest.raises(ww.ClientError, match="has been revoked") as caught:
            theirs.job(1)
    assert caught.value.status == 401
    assert {s["name"]: s["paused"] for s in api.client.schedules()} == {
        "ours": False,
        "theirs": True,
    }
    assert api("POST", "tokens", json={"name": "ci", "role": "read"}).status_code == 409


def test_a_repeated_key_gives_the_same_job_and_with_another_body_a_conflict(api):
    def send(body=SMOKE, role="submit"):
        return api("POST", "jobs", role, {"Idempotency-Key": "run 7"}, json=body)

    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda _: send(), range(6)))
    assert sorted((a.status_code, a.json()["id"]) for a in answers) == [(200, 1)] * 5 + [(201, 1)]
    assert send({**SMOKE, "cache": ["cold"]}).json()["id"] == 1
    assert send({**SMOKE, "cache": ["warm"]}).status_code == 409
    assert send(role="admin").json()["id"] == 2


def test_a_job_is_cancelled_and_run_again_and_its_secrets_are_never_given_out(api):
    variants = {"default": {"env": {"HF_TOKEN": "hunter2"}}}
    job = api.client.submit(
        SMOKE, variants=variants, priority="high", checkout={"commit": "abc", "branch": "try"}
    )
    assert (job["status"], job["priority"], job["commit"], job["purpose"]) == (
        "queued",
        "high",
        "abc",
        "ad hoc",
    )
    assert [api.client.cancel(job["id"])["reason"] for _ in range(2)] == ["by admin"] * 2
    again = api.client.rerun(job["id"])
    assert (again["rerun_of"], again["commit"], again["priority"]) == (job["id"], "abc", "high")
    assert again["spec"] == job["spec"]
    schedule = api.client.set_schedule("nightly", "@daily", SMOKE, variants=variants)
    assert "hunter2" not in json.dumps([job, again, schedule])
    assert [found["id"] for found in api.client.jobs(status="cancelled", commit="ab")] == [
        job["id"]
    ]
    assert [found["id"] for found in api.client.jobs(limit=1)] == [again["id"], job["id"]]


def test_a_spec_may_be_yaml(api):
    text = "benchmarks: builtin:smoke\nproject: 3.10\n"
    job = api("POST", "jobs", headers={"Content-Type": "application/yaml"}, content=text).json()
    assert job["project"] == "3.10"


def with_file(path, entry=""):
    return {**SMOKE, "files": {path: entry}}


def from_git(url="https://example.com/a.git", **source):
    return {"benchmarks": ["b.py"], "source": {"git": url, **source}}


REFUSED = [
    ({**SMOKE, "mode": "eager"}, 'unknown key "mode". Did you mean "modes"?'),
    ({"benchmarks": ["builtin:gem"]}, 'Did you mean "gemm"?'),
    ({"benchmarks": ["bench.py"]}, "is not among the job's `files`"),
    ({"benchmarks": ["/etc/bench.py"]}, "not a relative path"),
    ({**from_git(), "benchmarks": ["a/../../b.py"]}, "not a relative path"),
    ({**from_git(), "benchmarks": ["~/b.py"]}, "not a relative path"),
    ({**with_file("a.py"), "directory": ".."}, "directory: no file was sent"),
    *(
        (with_file(path), "not a relative path")
        for path in ("../x", "/x", "a/../../x", "a//b", "", ".", "a\0", "x" * 256)
    ),
    ({**SMOKE, "files": {"a": "", "a/b": ""}}, '"a" is both a file and a folder'),
    (with_file("a", {"base64": "!"}), "valid base64"),
    ({**SMOKE, "files": {str(n): "" for n in range(5001)}}, "may have 5,000"),
    (with_file("big", "x" * (20 * 2**20 + 1)), "may have 20 MiB"),
    ({**SMOKE, "axes": {name: list(range(101)) for name in "abc"}}, "more than 1,000,000 cells"),
    ({**SMOKE, "axes": {"n": list(range(60_000))}}, "256 KiB"),
    ({**SMOKE, "axes": {"n": [0] * 200_001}}, "more than 200,000 values"),
    *(
        (from_git(url), "not a git URL")
        for url in (
            "--upload-pack=x",
            "ext::sh -c x",
            "ssh://-oProxyCommand=x/a",
            "-x:a",
            "a:-b",
            "repo",
        )
    ),
    *(
        (from_git(f"https://{who}@example.com/a"), "may not hold credentials")
        for who in ("me:hunter2", "hunter2")
    ),
    (from_git(ref="--output=x"), "not a name that git would use"),
    (from_git(reff="main"), 'source: unknown key "reff". Did you mean "ref"?'),
    ({**from_git(), "files": {"b.py": ""}}, "not both"),
    (b"[" * 100_000, "nested more than 16"),
    (b'{"axes": ' + b"[" * 17 + b"]" * 17 + b"}", "nested more than 16"),
    (b'{"timeout": NaN}', "not a finite number"),
    (b'{"timeout": 1e999}', "not a finite number"),
    (b'{"project": "a", "project": "b"}', '"project" is given twice'),
    (b'{"benchmarks": ["\\ud800"]}', "half of a surrogate pair"),
    (b"benchmarks: [builtin:smoke]", "Send YAML as application/yaml"),
    (b"\xff", "not JSON"),
]


def test_bad_jobs_are_refused_with_the_cause_and_nothing_is_stored(api):
    for body, cause in REFUSED:
        answer = api("POST", "jobs", **{"content" if isinstance(body, bytes) else "json": body})
        assert (answer.status_code, cause in answer.json()["error"]) == (422, True), answer.text
        assert "hunter2" not in answer.text
    assert list(api.client.jobs()) == []


ODD_TEXT = st.text(st.sampled_from("ab/.-:\0\n\ud800µ%'"), max_size=4)
ODD = st.recursive(
    ODD_TEXT
    | st.none()
    | st.booleans()
    | st.sampled_from([0, -1, 2**70, 1e300, "0001-01-01T00:00:00+14:00"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(ODD_TEXT, inner, max_size=2),
    max_leaves=3,
)
PLACES = [
    *([name] for name in Submission.model_fields),
    *(["checkout", name] for name in LocalCommit.model_fields),
    *(["source", name] for name in SourceSpec.model_fields),
    *(["variants", "v", *rest] for rest in (["env", "A"], ["env"], ["flags"], ["python"])),
    *(["axes", "n"], ["files", "a"], ["files", "a", "base64"], ["files", "a", "x"]),
]


def test_an_odd_value_in_a_sound_job_is_refused_or_stored(api):
    """Schemathesis seldom gets this far, since it cannot guess a benchmark's name."""

    @settings(max_examples=250)
    @given(st.sampled_from(PLACES), ODD)
    def check(place, value):
        sound = {"source": {"git": "/a"}, "checkout": {"commit": "abc"}}
        body = inner = {**SMOKE, place[0]: dict(sound.get(place[0], {}))}
        for key in place[:-1]:
            inner = inner.setdefault(key, {})
        inner[place[-1]] = value
        answer = api("POST", "jobs", content=json.dumps(body))
        assert answer.status_code in (201, 422), answer.text
        if answer.is_success:
            with api.database.connect() as connection:
                read_submission(connection, answer.json()["id"])
            api.client.cancel(answer.json()["id"])

    check()


@pytest.mark.parametrize(("role", "status"), [("submit", b"413"), ("read", b"403")])
def test_a_large_body_is_refused_before_it_is_sent(api, role, status):
    with socket.create_connection(("127.0.0.1", urlsplit(api.url).port), 30) as connection:
        head = f"POST /api/v1/jobs HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {api.tokens[role]}"
        connection.sendall(f"{head}\r\nContent-Length: {2**25 + 1}\r\n\r\n".encode())
        assert connection.recv(100).split()[1] == status


def test_a_body_of_unstated_length_is_cut_off_at_the_limit(api):
    assert api("POST", "jobs", content=(b" " * 2**20 for _ in range(33))).status_code == 413


def test_a_full_queue_refuses_until_a_job_ends(api):
    statuses = [api("POST", "jobs", json=SMOKE).status_code for _ in range(51)]
    assert statuses == [201] * 50 + [429]
    api.client.cancel(1)
    assert api("POST", "jobs", json=SMOKE).status_code == 201


def test_real_results_are_paged_and_filtered(api, nightly, store_nightly):
    first, job = store_nightly(api.database), store_nightly(api.database)
    client, rows = api.client, nightly["results"]

    def keys(found):
        return [
            [r[name] for name in ("benchmark", "params", "mode", "variant", "metrics")]
            for r in found
        ]

    assert keys(client.results(job, limit=7)) == keys(rows)
    assert [r["job"] for r in client.results(limit=50)] == [job] * len(rows) + [first] * len(rows)
    one = next(r for r in rows if r["status"] == "ok" and "dtype" in r["params"])
    dtype = one["params"]["dtype"]
    for filters, keep in [
        ({"mode": "cudagraph"}, lambda r: r["mode"] == "cudagraph"),
        ({"status": "ok", "device": "h100"}, lambda r: r["status"] == "ok"),
        ({"params": {"dtype": dtype}}, lambda r: r["params"].get("dtype") == dtype),
        (
            {"benchmark": one["benchmark"], "params": one["params"]},
            lambda r: (r["benchmark"], r["params"]) == (one["benchmark"], one["params"]),
        ),
    ]:
        assert keys(client.results(job, **filters)) == keys(filter(keep, rows)) != []
    for filters in [{"device": "%"}, {"project": "other"}, {"params": {"dtype": dtype.upper()}}]:
        assert list(client.results(job, **filters)) == []
    with pytest.raises(ww.ClientError, match='Did you mean "benchmark"'):
        next(client.results(job, benchmarks="x"))

    identity = {name: one[name] for name in ("benchmark", "params", "mode", "variant")}
    (series,) = client.series(**identity, metric="gpu_time")
    value = one["metrics"]["gpu_time"]["value"]
    assert [(p["job"], p["value"]) for p in client.points(series["id"])] == [
        (job, value),
        (first, value),
    ]
    page = api("GET", f"series/{series['id']}/points?limit=1").json()
    last = api("GET", f"series/{series['id']}/points?limit=1&cursor={page['next']}").json()
    assert ([p["job"] for p in last["points"]], last["next"]) == ([first], None)
    driver = nightly["environments"][one["environment"]]["driver"]
    found = {e["id"]: e["facts"] for e in client.environments(job=job, driver=driver, limit=2)}
    assert found == {r["environment"]: nightly["environments"][r["environment"]] for r in rows}
    assert list(client.environments(driver="1")) == []
    assert api("POST", f"jobs/{job}/cancel").status_code == 409
    assert "it was run locally" in api("POST", f"jobs/{job}/rerun").json()["error"]


def test_health_and_metrics_need_no_token_and_name_nothing(api):
    api.client.submit(SMOKE, project="secret-project")
    assert api.http.get("/healthz").json() == {"status": "ok", "dispatcher": False, "workers": 0}
    text = api.http.get("/metrics").text
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert (samples["warpwatch_jobs", "queued"], samples["warpwatch_database_up",]) == (1, 1)
    assert samples["warpwatch_http_request_seconds_count", "POST", "submit_job", "201"] == 1
    assert "secret-project" not in text


# PostgreSQL refuses more values than SQLite does.
@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_schemathesis_finds_no_server_error_and_no_undocumented_answer(
    api, store_nightly, tmp_path
):
    store_nightly(api.database)
    api.client.set_schedule("nightly", "@daily", SMOKE)
    api.client.submit(SMOKE)
    worker = StoredWorker("GPU-0", "node", "H100", True, "idle", None, None, None, "", {})
    workers.save_workers(api.database, [worker])
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    checks += ",response_schema_conformance"
    command = [
        "run",
        f"{api.url}/openapi.json",
        "--checks",
        checks,
        "--seed",
        "1",
        "--max-examples",
        "5",
    ]
    command += ["--phases", "fuzzing", "--exclude-operation-id", "revoke_token", "--no-color"]
    command += ["--header", f"Authorization: Bearer {api.tokens['admin']}"]
    done = subprocess.run(
        [Path(sys.executable).with_name("schemathesis"), *command],
        cwd=tmp_path,
        env=os.environ | {"NO_PROXY": "127.0.0.1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
