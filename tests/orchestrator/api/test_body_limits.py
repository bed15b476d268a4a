"""Bodies that are too large or too complex are refused before they take much memory."""

import json
import tracemalloc

import pytest

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)

SMOKE = {"benchmarks": ["builtin:smoke"]}
SIZE = 6 * 2**20


def as_json(document):
    return json.dumps(document).encode()


def empty_objects():
    return b"[" + b"{}," * (SIZE // 3) + b"{}]"


BODIES = {
    "empty objects": ("POST jobs", empty_objects, "more than 200,000 values"),
    "UTF-16": ("POST bisections", lambda: empty_objects().decode().encode("utf-16"), "200,000"),
    "numbers": ("POST comparisons", lambda: b"[" + b"1.5," * (SIZE // 4) + b"1]", "200,000"),
    "a long key": ("POST jobs", lambda: as_json(SMOKE | {"k" * SIZE: 1}), "256 KiB"),
    "a long outer key": ("PUT schedules", lambda: as_json({"k" * SIZE: 1}), "unknown key"),
    "a long mode": (
        "PUT schedules/nightly",
        lambda: as_json({"cron": "@daily", "spec": SMOKE | {"modes": ["m" * SIZE]}}),
        "256 KiB",
    ),
    "many mistakes": (
        "PUT schedules",
        lambda: as_json({"schedules": {f"s{n}": {} for n in range(60_000)}}),
        "more than 10,000 keys",
    ),
    "deep folders": (
        "POST jobs",
        lambda: as_json(SMOKE | {"files": {f"{n}/{'a/' * 400}b": "" for n in range(100)}}),
        "20,000 folders",
    ),
}


@pytest.mark.parametrize("name", BODIES)
def test_a_costly_body_is_refused_in_little_memory(api, name):
    route, make_body, complaint = BODIES[name]
    body = make_body()
    api("GET", "audit-log")  # FastAPI prepares the routes up to this last one on their first use.
    tracemalloc.start()
    try:
        response = api(*route.split(), content=body, timeout=120)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert response.status_code == 422
    assert complaint in response.json()["error"]
    assert peak < 10 * SIZE


@pytest.mark.parametrize("route", ["POST alerts/1/triage", "PUT thresholds", "POST tokens"])
def test_a_route_that_takes_no_files_has_a_small_limit(api, route):
    response = api(*route.split(), content=b" " * 2**19)
    assert (response.status_code, response.json()["error"]) == (
        413,
        "this request may have at most 256 KiB.",
    )


def test_brackets_and_quotes_in_a_file_do_not_count_as_values(api):
    files = {"data.json": '{"a\\\\": [1, "\\""]},' * 200_000}
    assert api("POST", "jobs", json=SMOKE | {"files": files}, timeout=60).status_code == 201
