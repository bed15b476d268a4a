"""A token that is limited to a project sees nothing of another, on every route of the API.

The requests are generated from the OpenAPI document. A new parameter or body fails these tests
until it is added to `arguments_of`, `NAMES_NOTHING` or `bodies_of`.
"""

import itertools
import json
from dataclasses import dataclass

import pytest
from imported_histories import Importer, nightly, steady
from judged_jobs import Nights, sha
from notification_servers import Webhook
from sqlalchemy import select

import warpwatch as ww
from warpwatch.repository.codebase import of_source
from warpwatch_orchestrator.app.projects.project_choice import record_codebase
from warpwatch_orchestrator.store.projects.shared_rows import project_id
from warpwatch_orchestrator.store.projects.tags import record_tags
from warpwatch_orchestrator.store.sql import tables
from warpwatch_orchestrator.store.sql.database import write_transaction

OURS, THEIRS = "ours", "secret"
"""The teams. Each has its name in every name that it stores."""
PROJECTS = {OURS: "ours", THEIRS: "default"}
"""Much falls back to the project `default`, so that one is the hardest to keep hidden."""
SMOKE = {"benchmarks": ["builtin:smoke"]}
NAMES_NOTHING = {"limit", "cursor", "threshold", "since", "reason", "node", "device", "gpu"}
NAMES_NOTHING |= {"driver", "state", "outcome", "largest", "idempotency-key"}
NAMES_NOTHING |= {"unit", "better", "prefix", "x", "ignore", "date_format", "date"}
NAMES_NOTHING |= {"committed_at", "depth", "ordered_at", "ancestors"}


@pytest.fixture
def hook():
    with Webhook() as server:
        yield server


def store_project(api, folder, hook, name, first_commit):
    """Stores a little of everything in a project. Returns what can name each thing."""
    nights, client, project = Nights(api.database), api.client, PROJECTS[name]
    options = {"project": project, "environment": {"host": f"{name}-host", "torch": f"2.{name}"}}
    for night, time in enumerate([100, 101, 99, 100, 150]):
        cells = {f"{name}_mm {name}_axis=1": time}
        last = nights.run(cells, commit=first_commit + night, **options)
    nights.run(cells, commit=first_commit + 9, branch=f"{name}-branch", **options)
    (folder / name).mkdir()
    load = Importer(api.database, folder / name)
    load(nightly(steady(1, 2), f"{name}_csv"), project=project)
    for day, suffix in ((2, "old"), (4, "new")):
        load(nightly(steady(1, 2), f"{name}_{suffix}", first=day), project=project)
    client.join_series(project=project, benchmark=f"{name}_new", renamed_from=f"{name}_old")
    client.retire_series(project=project, benchmark=f"{name}_new")
    client.set_threshold(7, project=project, benchmark=f"{name}_*")
    api.tokens[name] = client.create_token(name, "admin", [project])
    with ww.Client(api.url, api.tokens[name]) as own:
        schedules = {f"{name}-nightly": {"cron": "@daily", "spec": SMOKE}}
        api("PUT", "schedules", name, json={"schedules": schedules}).raise_for_status()
        own.fire_schedule(f"{name}-nightly")
    with write_transaction(api.database) as connection:
        record_codebase(connection, project, codebase_of(name))
        record_tags(connection, project_id(connection, project), {f"{name}-tag": sha(first_commit)})
    target = client.add_notification_target(hook.url, project=project, label=name)
    client.assign(last.alert.id, f"{name}-person")
    change = last.alert.changes[0]
    result = client.result(change.result)
    ids = {"jobs": last.job, "bisections": last.job, "alerts": last.alert.id}
    return ids | {
        "hook": hook.url,
        "notification-targets": target["id"],
        "series": change.series,
        "results": change.result,
        "environments": result["environment"],
        "commit": sha(first_commit + 4),
    }


def codebase_of(name):
    return of_source(f"/repositories/{name}.git", None, ["bench.py"])


def arguments_of(name, ids):
    """By parameter, the values that name something in the project."""
    job, series, result = ids["jobs"], ids["series"], ids["results"]
    sides = [job, ids["commit"][:12], f"{name}-branch", f"{name}-brunch", "main", "default"]
    sides += [f"{name}-tag", f"{name}-tak"]
    return {
        "project": [PROJECTS[name], f"{PROJECTS[name]}x"],
        "assignee": [f"{name}-person"],
        "job": [job],
        "series": [series],
        "before": [result],
        "a": sides,
        "b": sides,
        "benchmark": [f"{name}_mm", f"{name}_mmm"],
        "param": [f"{name}_axis=1"],
        "variant": ["default"],
        "metric": ["time", "gpu_time"],
        "commit": [ids["commit"][:12], f"{name}-tag", f"{name}-tak"],
        "branch": [f"{name}-branch"],
        "host": [f"{name}-host"],
        "torch": [f"2.{name}"],
        "name": [f"{name}-nightly", f"{name}-nightlyy", name],
        "schedule": [f"{name}-nightly"],
        "submitted_by": [name],
        "by": [name],
        "codebase": [json.dumps(codebase_of(name).as_json())],
        "older_than": ["1h"],
    }


class BodyOfTheProject(dict):
    """A body that names a project, or an id in it."""


def bodies_of(name, ids, export):
    """The bodies to send, by operation."""
    project = PROJECTS[name]
    series = [{"series": [ids["series"]]}, {"project": project, "benchmark": f"{name}_mmm"}]
    spec = SMOKE | {"project": project}
    source = spec | {"source": {"git": f"/repositories/{name}.git"}}
    schedule = {"cron": "@hourly", "spec": spec}
    commits = [{"sha": sha(1)}, {"sha": sha(2)}]
    bodies = {
        "submit_job": [spec],
        "submit_comparison": [{"a": spec, "b": spec}],
        "submit_bisection": [{"spec": source, "good": "v1", "bad": "v2"}],
        "advance_backfill": [
            {"spec": source, "commits": commits},
            {"spec": source | {"project": OURS}, "commits": commits, "jobs": [ids["jobs"]]},
        ],
        "set_threshold": [{"project": project, "percent": 9}],
        "add_notification_target": [{"project": project, "url": f"{ids['hook']}/new"}],
        "retire_series": [*series, {"alert": ids["alerts"]}],
        "restore_series": [*series, {"alert": ids["alerts"]}],
        "unjoin_series": series,
        "rename_project": [{"project": project, "name": "renamed"}],
        "join_series": [
            {"old": ids["series"], "new": ids["series"] + 1},
            {"project": project, "benchmark": f"{name}_mm", "renamed_from": f"{name}_csv"},
        ],
        "create_schedule": [schedule | {"name": "new"}],
        "set_schedule": [schedule],
        "apply_schedules": [{"schedules": {"applied": schedule}}],
        "create_token": [{"name": "new", "role": "read", "projects": [project]}],
    }
    return {key: list(map(BodyOfTheProject, values)) for key, values in bodies.items()} | {
        "import_file": [export],
        "triage_alert": [{"state": "acknowledged"}],
        "assign_alert": [{"assignee": "ada"}],
        "add_alert_note": [{"note": "seen"}],
    }


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    query: tuple
    body: bytes | None
    names_its_target: bool
    """Whether its path, its body or its `project` names something of the chosen project."""

    def send(self, api, token):
        headers = {"Authorization": f"Bearer {api.tokens[token]}"}
        response = api.http.request(
            self.method, self.path, params=list(self.query), content=self.body, headers=headers
        )
        return response.status_code, response.text


def calls(api, name, ids, own_ids):
    """Yields calls of every operation. Each varies one parameter, with the values of `name`."""
    arguments, own_arguments = arguments_of(name, ids), arguments_of(OURS, own_ids)
    bodies = bodies_of(name, ids, b"".join(api.client.export("jsonl", project=PROJECTS[name])))
    for template, methods in api.http.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            parameters = operation.get("parameters", [])
            values = {p["name"]: values_of(p, template, arguments, ids) for p in parameters}
            required = {
                p["name"]: values_of(p, template, own_arguments, own_ids)[0]
                for p in parameters
                if p["required"]
            }
            variations = [{}, *({key: value} for key in values for value in values[key])]
            for a in (own_ids["jobs"], "main") if "b" in values else ():
                variations += [{"a": a, "b": b} for b in values["b"]]
            contents = bodies[operation["operationId"]] if "requestBody" in operation else [None]
            for variation, body in itertools.product(variations, contents):
                chosen = required | variation
                in_path = {key for key in chosen if f"{{{key}}}" in template}
                query = tuple(item for item in chosen.items() if item[0] not in in_path)
                data = json.dumps(body).encode() if isinstance(body, dict) else body
                is_named = not variation.keys().isdisjoint({"project", *in_path})
                is_named |= isinstance(body, BodyOfTheProject | bytes)
                yield Call(method.upper(), template.format(**chosen), query, data, is_named)


def values_of(parameter, template, arguments, ids):
    name, schema = parameter["name"], parameter["schema"]
    schema = schema.get("anyOf", [schema])[0]
    if name == "id":
        return [ids[template.partition("/{id}")[0].rpartition("/")[2]]]
    if "enum" in schema:
        return schema["enum"]
    if schema["type"] == "boolean":
        return ["true"]
    return [] if name in NAMES_NOTHING else arguments[name]


def rows_of(database):
    with database.connect() as connection:
        return {
            (table.name, repr(row))
            for table in tables.metadata.sorted_tables
            for row in connection.execute(select(table))
        }


@pytest.mark.parametrize(
    ("database_url", "more_projects"),
    [("sqlite", []), ("postgresql", ["empty"])],
    indirect=["database_url"],
)
def test_no_response_depends_on_another_project(api, tmp_path, hook, more_projects):
    ours, theirs = (
        store_project(api, tmp_path, hook, OURS, 1),
        store_project(api, tmp_path, hook, THEIRS, 21),
    )
    api.tokens[OURS] = api.client.create_token("walker", "admin", [OURS, *more_projects])
    every_call = list(calls(api, THEIRS, theirs, ours))
    reads = [call for call in every_call if call.method == "GET"]
    changes = [call for call in every_call if call.method != "GET" and call.names_its_target]
    rows = rows_of(api.database)
    responses = {call: call.send(api, OURS) for call in reads + changes}

    assert [call for call in changes if responses[call][0] not in (403, 404, 422)] == []
    assert rows_of(api.database) == rows
    named = [call for call in reads if call.names_its_target and THEIRS not in call.path]
    with_their_id = [call for call in named if "/reports/" not in call.path]
    assert {responses[call][0] for call in with_their_id} == {404}
    assert {status for status, _ in responses.values()} <= {200, 403, 404, 409, 422}

    # The requests do reach the other project's data, with a token that may see it.
    by_path = {call.path: call for call in with_their_id}
    assert sum(THEIRS in call.send(api, "admin")[1] for call in by_path.values()) > 10

    api.client.cancel(api.client.schedule(f"{THEIRS}-nightly")["last_job"])
    api.client.delete_project(PROJECTS[THEIRS])
    for call, response in responses.items():
        assert call.send(api, OURS) == response, call


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_changes_in_one_project_neither_show_nor_change_another(api, tmp_path, hook):
    ours = store_project(api, tmp_path, hook, OURS, 1)
    before = rows_of(api.database)
    store_project(api, tmp_path, hook, THEIRS, 21)
    their_rows = rows_of(api.database) - before
    changes = [call for call in calls(api, OURS, ours, ours) if call.method != "GET"]
    changes = [call for call in changes if call.path != f"/api/v1/tokens/{OURS}"]
    statuses = set()
    for call in sorted(changes, key=lambda call: call.method == "DELETE"):
        status, text = call.send(api, OURS)
        assert THEIRS not in text, call
        statuses.add(status)
    assert {200, 201} <= statuses <= {200, 201, 204, 403, 404, 409, 422}
    assert their_rows <= rows_of(api.database)
