"""The `data.js` in which github-action-benchmark keeps a history."""

from collections.abc import Iterator

from warpwatch.records import Better, Json
from warpwatch.written_units import any_unit
from warpwatch_orchestrator.exchange import fields
from warpwatch_orchestrator.exchange.dates import moment
from warpwatch_orchestrator.exchange.files import File
from warpwatch_orchestrator.exchange.options import Hints
from warpwatch_orchestrator.exchange.rows import Row, Run, one_line

_SAID: dict[str, Better] = {"customBiggerIsBetter": "higher", "customSmallerIsBetter": "lower"}
# The action takes all of a tool's values one way, though `go` and `jmh` report rates too.
_HIGHER = ("benchmarkjs", "pytest")


def recognises(document: Json) -> bool:
    return isinstance(document, dict) and isinstance(document.get("entries"), dict)


def read(file: File, hints: Hints) -> Iterator[Row]:
    with fields.reading("entries"):
        suites = {name: list(runs) for name, runs in file.document["entries"].items()}
    for suite, runs in suites.items():
        for index, entry in enumerate(runs):
            with fields.reading(place := f'entries["{suite}"][{index}]'):
                source, benches = entry.get("commit") or {}, fields.items(entry, "benches")
                commit = fields.commit_of(*map(source.get, ("id", "timestamp", "message")))
                run = Run(moment(entry["date"]), commit, label=one_line(suite))
            for position, bench in enumerate(benches):
                with fields.reading(f"{place}.benches[{position}]"):
                    row = _row(bench, suite, run, entry.get("tool"), hints)
                yield row


def _row(bench: Json, suite: str, run: Run, tool: Json, hints: Hints) -> Row:
    # For Go, older releases left the line's other values in the unit: "ns/op\t 16 B/op".
    written = (bench.get("unit") or "").partition("\t")[0]
    unit = any_unit(one_line(written)) if written.strip() else hints.unit_for(None) or any_unit("")
    own = _SAID.get(tool) or unit.better or ("higher" if tool in _HIGHER else "lower")
    unit = unit._replace(better=hints.better_for(unit.metric, own))
    metrics = {unit.metric: unit.of(fields.number(bench["value"], "value"))}
    timer = fields.known(tool)
    return Row(fields.text(bench, "name"), {"suite": suite}, metrics, run, timer=timer)
