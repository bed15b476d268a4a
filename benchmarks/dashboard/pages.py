"""Measures how long Chromium takes to draw each page, on the generated stores.

    python benchmarks/dashboard/pages.py [SIZE...] [--keep FOLDER] [--rounds N] [-k TEXT]

It needs `chromium` on the PATH. A page is drawn once its script has ended and all its charts are
painted. "after a click" is the time from following a link in the dashboard. "first load" is the
time from opening the URL, with Streamlit's static files cached. Each round uses different records.
"""

import os
import shutil
import socket
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, islice
from statistics import median
from urllib.parse import urlencode

from playwright.sync_api import Page, sync_playwright
from report import Timing, parse_arguments, print_timings
from stores import serve_store

import warpwatch as ww
from warpwatch_dashboard import launch_settings

_TARGET_SECONDS = {"4 series, a year": 1.0, "compare whole jobs": 0.5}
_USUAL_TARGET_SECONDS = 1.5
# Defines `window.drawn()`. A page's script writes the URL last, which shows that it has ended.
# It checks on a timer: asking for every frame would keep the browser painting while it waits.
_WATCH = """
const replace = history.replaceState.bind(history);
history.replaceState = (...given) => { window.hasEnded = true; replace(...given); };
window.drawn = () => new Promise((resolve, reject) => {
  setTimeout(() => reject(new Error(`${location.href} was not drawn in a minute`)), 60000);
  const has = (selector) => document.querySelector(selector);
  const look = () => window.hasEnded && has('.ww-text')
    && has('[data-test-script-state=notRunning]')
    && !has('[data-stale=true], [data-testid=stSkeleton]')
    && !has('.stVegaLiteChart:not(:has(.role-mark, canvas))')
    ? requestAnimationFrame(() => resolve(performance.now())) : setTimeout(look, 10);
  look();
});
"""
_FOLLOW = """async (url) => {
  const began = performance.now();
  window.hasEnded = false;
  history.pushState({}, '', url);
  dispatchEvent(new PopStateEvent('popstate'));
  return await window.drawn() - began;
}"""


def _paths(client: ww.Client, visit: int) -> dict[str, str]:
    """Returns a URL path for each page. Each `visit` selects different records."""
    projects = client.facets()["projects"]
    project = projects[visit % len(projects)]
    benchmarks = client.facets(project)["benchmarks"]
    benchmark = benchmarks[visit % len(benchmarks)]
    jobs = [job["id"] for job in islice(client.jobs(project=project, limit=30), 30)]
    alerts = list(islice(client.alerts(kind="regression", limit=50), 50))
    all_series = client.series(project=project, benchmark=benchmark, metric="gpu_time", limit=4)
    series = [one["id"] for one in islice(all_series, 4)]
    job = jobs[visit % (len(jobs) - 1)]
    matrix = {"project": project, "job": job, "benchmark": benchmark}
    pair: dict[str, object] = {"a": jobs[jobs.index(job) + 1], "b": job}
    result = next(client.results(job, limit=1))["id"]
    views: dict[str, tuple[str, dict[str, object]]] = {
        "overview": ("", {}),
        "alerts": ("alert", {"state": "all"}),
        "alert": ("alert", {"id": alerts[visit % len(alerts)]["id"]}),
        "series": ("series", {"project": project, "benchmark": benchmark}),
        "4 series, a year": ("series", {"id": series, "last": 400}),
        "heat map": ("matrix", matrix | {"show": "change"}),
        "scaling": ("matrix", matrix | {"view": "scaling"}),
        "roofline": ("matrix", matrix | {"view": "roofline"}),
        "graphs": ("graphs", {"job": job}),
        "compare a benchmark": ("compare", pair | {"benchmark": benchmark}),
        "compare whole jobs": ("compare", pair),
        "fleet": ("fleet", {}),
        "jobs": ("jobs", {}),
        "job": ("jobs", {"job": job}),
        "result": ("result", {"id": result}),
    }
    return {
        name: f"/{page}?{urlencode(query, doseq=True)}" for name, (page, query) in views.items()
    }


@contextmanager
def _dashboard(api_url: str, token: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with subprocess.Popen(
            launch_settings.command("127.0.0.1", listener.fileno()),
            env=launch_settings.environment(api_url, token, os.environ),
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
        ):
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"


def _time_pages(
    page: Page, site: str, client: ww.Client, name_filter: str, rounds: int
) -> dict[str, Timing]:
    """The first round fills the caches, and is left out."""
    seconds: dict[str, list[float]] = defaultdict(list)
    visits = count()
    for _ in range(rounds + 1):
        for way in ("first load", "after a click"):
            for name, path in _paths(client, next(visits)).items():
                if name_filter not in name:
                    continue
                if way == "first load":
                    page.goto(site + path, wait_until="commit")
                    milliseconds = page.evaluate("window.drawn()")
                else:
                    milliseconds = page.evaluate(_FOLLOW, site + path)
                errors = page.locator("[data-testid=stException], .st-key-notices .ww-notice")
                if errors.count() or page.get_by_text("Go to the overview.").count():
                    sys.exit(f"{path} was not drawn:\n{page.inner_text('body')}")
                seconds[f"{name}, {way}"].append(milliseconds / 1000)
    return {name: Timing(median(times[1:]), max(times[1:])) for name, times in seconds.items()}


def _target_seconds(name_and_way: str) -> float:
    return _TARGET_SECONDS.get(name_and_way.rpartition(", ")[0], _USUAL_TARGET_SECONDS)


def main() -> None:
    arguments = parse_arguments(__doc__, default_rounds=5, min_rounds=1)
    program = shutil.which("chromium") or sys.exit("chromium is not on the PATH.")
    timings = {}
    for size in arguments.sizes:
        with (
            serve_store(size, arguments.keep) as (url, token),
            ww.Client(url, token) as client,
            _dashboard(url, token) as site,
            sync_playwright() as playwright,
        ):
            no_dns = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
            browser = playwright.chromium.launch(executable_path=program, args=[no_dns])
            page = browser.new_page(viewport={"width": 1366, "height": 768})
            page.add_init_script(_WATCH)
            timings[size] = _time_pages(page, site, client, arguments.k, arguments.rounds)
    print_timings("ms: median, maximum", timings, _target_seconds, growth_of="median")


if __name__ == "__main__":
    main()
