"""The cards, what they are doing, and whether each build has code for each."""

from collections import Counter

from warpwatch.client.api import Client
from warpwatch.environment.arch_spellings import parse_archs, parse_capability
from warpwatch.environment.architectures import Verdict, judge
from warpwatch.errors import BadInput
from warpwatch.units import show_count
from warpwatch_dashboard.frame import changes, view
from warpwatch_dashboard.frame.live import live
from warpwatch_dashboard.frame.visitor import reader
from warpwatch_dashboard.markup import Content, dotted, heading, quiet, show, tag, title
from warpwatch_dashboard.parts import badges, pickers
from warpwatch_dashboard.parts.alert_rows import WAITING, alert_rows, latest_alerts
from warpwatch_dashboard.parts.tables import Column, table
from warpwatch_dashboard.words import Record, first_line, listed, quantity, status_name

_COMPATIBILITY = {"native": "native", "ptx": "from PTX", "none": "no code"}
_HELD = ("drained", "draining", "set_aside")


def page() -> None:
    title("Fleet")
    workers = list(reader().workers())
    live(_workers, 5)
    if workers:
        _holds(workers)
    if alerts := latest_alerts(20, kind="machine", state=WAITING):
        heading("Slow machines")
        show(alert_rows(alerts))
    _builds(reader().builds(), workers)


def _workers() -> None:
    workers = sorted(reader().workers(), key=lambda found: (found["node"], found["id"]))
    if not workers:
        joining = tag("code", "warpwatch worker --head ADDRESS")
        show("No worker has joined yet. A server starts its own, and ", joining, " adds others.")
        return
    counts = Counter(status_name(found["status"]) for found in workers)
    states = listed([f"{count} {name}" for name, count in counts.most_common()])
    show(tag("p.lead", f"{show_count(len(workers), 'worker')}: {states}."))
    columns = [
        Column("Device", _device, "long"),
        Column("Node", lambda found: found["node"]),
        Column("Health", lambda found: badges.state(found["status"])),
        Column("Doing", _doing, "long"),
        Column("Since", lambda found: badges.ago(found["changed_at"])),
        Column("Capability", lambda found: _facts(found).get("compute_capability"), "number"),
        Column("Memory", lambda found: quantity(_facts(found).get("gpu_memory"), "B"), "number"),
        Column("Driver", lambda found: _facts(found).get("driver")),
    ]
    table("workers", columns, workers)


def _facts(worker: Record) -> Record:
    return worker["environment"] or {}


def _device(worker: Record) -> Content:
    return [worker["device"] or "not known yet", tag("div.small.faint", worker["id"])]


def _doing(worker: Record) -> Content:
    return dotted(badges.job_link(worker["job"]), worker["doing"], first_line(worker["reason"]))


def _holds(workers: list[Record]) -> None:
    by_id = {found["id"]: found for found in workers}
    with pickers.controls():
        name = view.choose("Worker", "worker", list(by_id), width=400, even_alone=True)
        is_held = by_id[name]["status"] in _HELD

        def flip(client: Client) -> str:
            (client.undrain if is_held else client.drain)(name)
            return f"{name} takes {'work again' if is_held else 'no more work'}."

        changes.button("Bring it back" if is_held else "Drain it", "admin", flip)


def _builds(found: Record, workers: list[Record]) -> None:
    cards = {card["device"]: card["capability"] for card in found["devices"]}
    cards |= {w["device"]: c for w in workers if (c := _facts(w).get("compute_capability"))}
    heading("Builds against cards", "Whether the code in each build runs on each card")
    if not found["builds"]:
        show(quiet("No result has come from a build of torch yet."))
        return
    judged = [
        (build, {m: _judged(build, c) for m, c in cards.items()}) for build in found["builds"]
    ]
    rows = [build | {"verdicts": verdicts} for build, verdicts in judged]
    columns = [
        Column("Build", _build, "long"),
        Column("Arch list and gencode flags", _archs, "long"),
    ]
    columns += [_card_column(model, capability) for model, capability in cards.items()]
    plain = [
        build | {"on": {model: v and v.compatibility for model, v in verdicts.items()}}
        for build, verdicts in judged
    ]
    table("builds", columns, rows, everything=lambda: plain)
    if not cards:
        show(quiet("No GPU has been seen, so there is no card to hold them against."))


def _judged(build: Record, capability: str) -> Verdict | None:
    try:
        text = build["gencode_flags"] or " ".join(build["arch_list"] or [])
        return judge(parse_archs(text), parse_capability(capability))
    except BadInput:
        return None


def _build(build: Record) -> Content:
    name = dotted(f"torch {build['torch']}", build["cuda"] and f"CUDA {build['cuda']}")
    variants = [name for name in build["variants"] if name != "default"]
    used = dotted(
        ["used ", badges.ago(build["last_used"])], variants and f"variants {listed(variants)}"
    )
    return [tag("b", name), tag("div.small.faint", used)]


def _archs(build: Record) -> Content:
    if not build["arch_list"]:
        return quiet("none: it has no CUDA code")
    flags = tag(
        "details", tag("summary.faint", "gencode flags"), tag("code", build["gencode_flags"])
    )
    return [" ".join(build["arch_list"]), flags if build["gencode_flags"] else None]


def _card_column(model: str, capability: str) -> Column:
    def read(build: Record) -> Content:
        if not (verdict := build["verdicts"][model]):
            return badges.state("none", "no code") if not build["arch_list"] else quiet("not known")
        is_native = verdict.compatibility == "native"
        advice = [verdict.explanation, ". Add ", tag("code", verdict.nvcc_flag)]
        below = f"by {verdict.served_by}" if is_native else advice
        state = badges.state(verdict.compatibility, _COMPATIBILITY[verdict.compatibility])
        return [state, tag("div.small.faint", below)]

    return Column(f"{model.removeprefix('NVIDIA ')} ({capability})", read, "long")
