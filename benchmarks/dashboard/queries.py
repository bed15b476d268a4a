"""The queries behind each page, timed through `ww.Client` on ids that vary."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from statistics import median, quantiles
from typing import Any, NamedTuple

import warpwatch as ww

Record = dict[str, Any]


class Timing(NamedTuple):
    """In seconds."""

    median: float
    p95: float


class Choice:
    """What a visitor has chosen to look at: a job of any night, and things of its project."""

    def __init__(self, client: ww.Client, known: "_Known", draw: random.Random) -> None:
        job = draw.choice(known.jobs)
        self.job, self.project = job["id"], job["project"]
        self.other = draw.choice([j["id"] for j in known.jobs if j["project"] == self.project])
        self.alert = draw.choice(known.alerts)
        facets = known.facets[self.project]
        self.benchmark, self.models = draw.choice(facets["benchmarks"]), facets["devices"]
        # From a job that is not the one timed, so that finding these warms none of its rows.
        cells = [c for c in client.values(self.other, self.benchmark)["cells"] if c["values"]]
        self.cell = draw.choice(cells)
        self.series = self.cell["series"][draw.choice(["gpu_time", "wall_time"])]
        self.many_series = [cell["series"]["gpu_time"] for cell in draw.sample(cells, 100)]
        self.environment = client.result(draw.choice(cells)["result"])["environment"]


class _Known:
    def __init__(self, client: ww.Client) -> None:
        self.jobs = list(client.jobs())
        self.alerts = [alert["id"] for alert in client.alerts()]
        self.facets = {project: client.facets(project) for project in client.facets()["projects"]}


def _first(count: int, lister: Callable[..., Iterator[Record]], **filters: Any) -> list[Record]:
    return list(islice(lister(limit=count, **filters), count))


_LIVE = ["open", "acknowledged"]
QUERIES: dict[str, Callable[[ww.Client, Choice], object]] = {
    "whoami": lambda api, _: api.whoami(),
    "jobs, 50": lambda api, _: _first(50, api.jobs),
    "latest job": lambda api, c: _first(
        1, api.jobs, project=c.project, status="done", purpose="tracked"
    ),
    "job": lambda api, c: api.job(c.job),
    "schedules": lambda api, _: list(api.schedules()),
    "workers": lambda api, _: list(api.workers()),
    "builds": lambda api, _: api.builds(),
    "live alerts, 100": lambda api, _: _first(100, api.alerts, state=_LIVE),
    "live alerts of a project": lambda api, c: _first(
        100, api.alerts, state=_LIVE, project=c.project
    ),
    "alerts of a job": lambda api, c: api.alerts_of(c.job),
    "alert, 200 changes": lambda api, c: api.alert(c.alert, 200),
    "sparklines, 100": lambda api, c: api.sparklines(c.many_series),
    "facets": lambda api, _: api.facets(),
    "facets of a project": lambda api, c: api.facets(c.project),
    "facets of a benchmark": lambda api, c: api.facets(c.project, c.benchmark),
    "series, 100": lambda api, c: _first(
        100, api.series, project=c.project, benchmark=c.benchmark, metric="gpu_time"
    ),
    "series by params": lambda api, c: _first(
        100, api.series, benchmark=c.benchmark, params=c.cell["params"], metric="wall_time"
    ),
    "history": lambda api, c: api.history(c.series),
    "result": lambda api, c: api.result(c.cell["result"]),
    "environment": lambda api, c: api.environment(c.environment),
    "values": lambda api, c: api.values(c.job, c.benchmark),
    "roofline": lambda api, c: api.roofline(c.job),
    "graphs": lambda api, c: api.graphs(c.job),
    "compare jobs, one benchmark": lambda api, c: api.compare(
        c.other, c.job, benchmark=c.benchmark, limit=200
    ),
    "compare models, one benchmark": lambda api, c: api.compare(
        *c.models, job=c.job, benchmark=c.benchmark, limit=200
    ),
    "compare jobs": lambda api, c: api.compare(c.other, c.job, limit=200),
    "compare models": lambda api, c: api.compare(*c.models, job=c.job, limit=200),
    "compare with the baseline": lambda api, c: api.compare(c.job, limit=200),
}


def time_queries(client: ww.Client, names: Sequence[str], rounds: int) -> dict[str, Timing]:
    """The queries take turns, so that a passing load falls on all. The first round is not kept."""
    known, draw = _Known(client), random.Random()
    choices = [Choice(client, known, draw) for _ in range(rounds + 1)]
    seconds: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(len(choices)):
        for offset, name in enumerate(names):  # No query follows another onto the same rows.
            began = time.perf_counter()
            QUERIES[name](client, choices[(turn + offset) % len(choices)])
            seconds[name].append(time.perf_counter() - began)
    return {
        name: Timing(median(its[1:]), quantiles(its[1:], n=20, method="inclusive")[-1])
        for name, its in seconds.items()
    }
