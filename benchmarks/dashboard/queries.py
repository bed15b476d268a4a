"""The queries that the dashboard's pages make. Each is timed through `ww.Client`, on random ids."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from statistics import median, quantiles
from typing import Any, NamedTuple

from report import Timing

import warpwatch as ww

Record = dict[str, Any]

_SPARKLINES = 100


class Choice(NamedTuple):
    """The arguments for one round of queries: a random job, and other records of its project."""

    project: str
    job: int
    other: int
    alert: int
    benchmark: str
    models: list[str]
    cell: Record
    series: int
    many_series: list[int]
    environment: str


def _choices(client: ww.Client) -> Iterator[Choice]:
    """Yields random choices. With a fixed seed, a second run would find its rows in a cache."""
    rng, jobs, alerts = random.Random(), list(client.jobs()), list(client.alerts())
    facets = {project: client.facets(project) for project in client.facets()["projects"]}
    while True:
        project = rng.choice(list(facets))
        # The cells come from a third job, so that this lookup does not cache the other two.
        job, other, third = rng.sample([j["id"] for j in jobs if j["project"] == project], 3)
        benchmark = rng.choice(facets[project]["benchmarks"])
        cells = [cell for cell in client.values(third, benchmark)["cells"] if cell["values"]]
        if len(cells) < _SPARKLINES:  # That night, the benchmark failed.
            continue
        cell = rng.choice(cells)
        yield Choice(
            *(project, job, other, rng.choice(alerts)["id"], benchmark),
            facets[project]["devices"],
            cell,
            cell["series"][rng.choice(["gpu_time", "wall_time"])],
            [cell["series"]["gpu_time"] for cell in rng.sample(cells, _SPARKLINES)],
            client.result(rng.choice(cells)["result"])["environment"],
        )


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
    "graphs": lambda api, c: api.graphs(c.job, 100, order="worst"),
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
    """Runs the queries in rounds, so that load affects them alike. The first round is a warm-up."""
    choices = list(islice(_choices(client), rounds + 1))
    seconds: dict[str, list[float]] = {name: [] for name in names}
    for round_number in range(len(choices)):
        # Each query gets a different choice, so that it does not read rows that were just cached.
        for offset, name in enumerate(names):
            began = time.perf_counter()
            QUERIES[name](client, choices[(round_number + offset) % len(choices)])
            seconds[name].append(time.perf_counter() - began)
    return {name: _median_and_p95(times[1:]) for name, times in seconds.items()}


def _median_and_p95(seconds: list[float]) -> Timing:
    return Timing(median(seconds), quantiles(seconds, n=20, method="inclusive")[-1])
