"""Two jobs, commits, variants or device models."""

from warpwatch.labels import short_device
from warpwatch.units import show_count, show_percent
from warpwatch_dashboard.charts.drawing import draw
from warpwatch_dashboard.charts.ranges import Range, ranges_chart
from warpwatch_dashboard.frame import view
from warpwatch_dashboard.frame.visitor import reader
from warpwatch_dashboard.markup import Content, dotted, heading, quiet, show, tag, title
from warpwatch_dashboard.parts import badges, pickers
from warpwatch_dashboard.parts.tables import MOST_ROWS, Column, table
from warpwatch_dashboard.readings.telling_apart import telling_apart
from warpwatch_dashboard.words import (
    Record,
    cell_name,
    first_line,
    metric_name,
    quantity,
    short_commit,
)

_KINDS = {"jobs": "Jobs", "commits": "Commits", "variants": "Variants", "devices": "Device models"}
_MOST_DRAWN = 15


def page() -> None:
    if not pickers.latest_jobs(1):
        pickers.first_steps()
        return
    title("Compare")
    with pickers.controls():
        kind = view.switch("What", "kind", _KINDS, leads=True)
        ask = {"jobs": _jobs, "commits": _commits, "variants": _variants, "devices": _devices}
        question = ask[kind]()
        if question:
            facets = reader().facets(project=question["project"])
            options = {"": "All"} | {name: name for name in facets["benchmarks"]}
            question["benchmark"] = view.choose("Benchmark", "benchmark", options) or None
            if kind in ("jobs", "commits") and question["b"] and len(facets["devices"]) > 1:
                question["across_devices"] = view.toggle("Across device models", "across")
    if not question:
        show(quiet(f"There are no two {_KINDS[kind].lower()} to compare here."))
        return
    client = reader()
    found = client.compare(**question, limit=MOST_ROWS)
    show(_verdict(found))
    if ranges := _ranges(found):
        heading("Largest changes", "With their 95% intervals. To the right, B takes more.")
        draw(ranges_chart(ranges, "B over A"), "changes")
    if found["rows"]:
        heading("Cells", "Those that decide the verdict come first")
        table(
            "comparison",
            _columns(found),
            found["rows"],
            total=sum(found["counts"].values()),
            everything=lambda: client.compare(**question)["rows"],
        )


def _two(options: dict[str, str], width: int) -> tuple[str, str] | None:
    """By default, the first is B and the second A."""
    if len(options) < 2:
        return None
    b, a = list(options)[:2]
    return view.choose("A", "a", options, a, width=width), view.choose(
        "B", "b", options, b, width=width
    )


def _jobs() -> Record | None:
    jobs = pickers.jobs_to_choose_from("b", *["a"] * (view.asked("a") != "baseline"))
    if not (pair := _two(pickers.job_options(jobs) | {"baseline": "The baseline"}, 280)):
        return None
    a, b = pair if "baseline" not in pair else (pair[pair[0] == "baseline"], None)
    return None if a == "baseline" else {"a": a, "b": b, "project": view.chosen("project")}


def _commits() -> Record | None:
    jobs = pickers.jobs_to_choose_from()
    project = view.chosen("project")
    for sha in filter(None, map(view.asked, "ab")):
        jobs += pickers.latest_jobs(1, project=project, commit=sha, status="done")
    options = {
        job["commit"]: f"{short_commit(job['commit'])} {first_line(job['subject'], 50)}"
        for job in jobs
        if job["commit"] and job["status"] == "done"
    }
    pair = _two(options, 280)
    return pair and {"a": pair[0], "b": pair[1], "project": project}


def _variants() -> Record | None:
    if not (job := pickers.choose_job(pickers.jobs_to_choose_from("job"))):
        return None
    names = list(reader().facets(project=job["project"])["variants"])
    names.sort(key=lambda name: name == "default")
    pair = _two({name: name for name in [*names[:1], *reversed(names[1:])]}, 170)
    return pair and {"a": pair[0], "b": pair[1], "job": job["id"], "project": job["project"]}


def _devices() -> Record | None:
    project = pickers.choose_project()
    models = reader().facets(project=project)["devices"]
    pair = _two({model: model.removeprefix("NVIDIA ") for model in models}, 240)
    return pair and {"a": pair[0], "b": pair[1], "project": project}


def _verdict(found: Record) -> Content:
    tone = badges.tone_of(found["verdict"])
    counts = [badges.state(name, f"{n:,} {name}") for name, n in found["counts"].items() if n]
    means = [
        f"{metric_name(mean['metric'])} {show_percent(mean['change'])} "
        f"over {show_count(mean['rows'], 'cell')}"
        for mean in found["means"]
    ]
    said = f"{badges.SIGNS[tone]} {found['verdict'].capitalize()}: {found['reason']}"
    if found["b"]["kind"] == "device":  # One model is no regression of another.
        tone, said = "busy", f"B against A: {found['reason']}"
    return tag(
        f"div.verdict.{tone}",
        tag("div.lead", tag("b", said)),
        (tag("p", quiet(f"{name.upper()}: "), _side(found[name])) for name in "ab"),
        tag("p", quiet("Geometric mean: "), dotted(*means)) if means else None,
        tag("p", ([count, " "] for count in counts)),
    )


def _side(side: Record) -> Content:
    return dotted(
        "the tracked baseline" if side["kind"] == "baseline" else badges.job_link(side["job"]),
        side["variant"] and f"variant {side['variant']}",
        badges.commit(side),
        *map(short_device, side["devices"]),
    )


def _ranges(found: Record) -> list[Range]:
    moved = [
        row
        for row in found["rows"]
        if row["outcome"] in ("worse", "better", "unclear") and row["before"] and row["after"]
    ]
    moved.sort(key=lambda row: -max(row["after"] / row["before"], row["before"] / row["after"]))
    rows = sorted(moved[:_MOST_DRAWN], key=lambda row: -row["after"] / row["before"])
    ranges = []
    for name, row in zip(telling_apart(rows, ("metric", "benchmark")), rows, strict=True):
        ratio, span = row["after"] / row["before"], row["interval"]
        low, high = (max(1 + span[end], 1e-3) if span else ratio for end in ("low", "high"))
        tone = badges.tone_of(row["outcome"])
        ranges.append(Range(name, ratio, low, high, show_percent(ratio - 1), tone, cell_name(row)))
    return ranges


def _device(found: Record, row: Record) -> str | None:
    return short_device(row["device"]) if len(found["b"]["devices"]) > 1 else None


def _columns(found: Record) -> list[Column]:
    return [
        Column("Cell", cell_name, "long"),
        Column("Device", lambda row: _device(found, row)),
        Column("Metric", lambda row: metric_name(row["metric"] or "")),
        Column("Outcome", lambda row: badges.state(row["outcome"])),
        Column("A", lambda row: quantity(row["before"], row["unit"]), "number"),
        Column("B", lambda row: quantity(row["after"], row["unit"]), "number"),
        Column(
            "Change", lambda r: None if r["change"] is None else show_percent(r["change"]), "number"
        ),
        Column("95% interval", _interval, "number"),
        Column("Note", lambda row: first_line(row["note"]), "long"),
    ]


def _interval(row: Record) -> str | None:
    span = row["interval"]
    if not span or span["low"] == span["high"]:
        return None
    return f"{show_percent(span['low'])} to {show_percent(span['high'])}"
