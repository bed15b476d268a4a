"""A cell that was re-run has one value in its job, wherever that value is shown."""

import csv
import io
import json

import pytest
from judged_jobs import Nights, micros, on_both_databases, took
from rich.console import Console

from warpwatch.model.result import Metric
from warpwatch_orchestrator.app.comparisons.compare import ComparisonQuery, compare
from warpwatch_orchestrator.app.export_results import export
from warpwatch_orchestrator.app.summaries.jobs import read_benchmark, read_graphs, read_roofline
from warpwatch_orchestrator.app.summaries.series import read_history
from warpwatch_orchestrator.render.job import print_job
from warpwatch_orchestrator.store.imports.export_rows import ExportScope
from warpwatch_orchestrator.store.results.result_queries import read_job_report

pytestmark = on_both_databases


def with_rates(time):
    rates = {"throughput": Metric(1e14 / time, "FLOP/s"), "bandwidth": Metric(1e12 / time, "B/s")}
    return took(time, time, rates)


@pytest.mark.parametrize(
    ("first", "reruns", "expected"),
    [(184, [100.1], 100.1), (184, [118, 119, 119], 119), (84, [119], 84)],
    ids=["an outlier", "a regression", "two outliers"],
)
def test_every_summary_and_export_has_the_same_value(database, first, reruns, expected):
    nights, modes = Nights(database), ("eager", "cudagraph")
    before = nights.quiet(*map(with_rates, (100, 100.1, 99.9, 100)), modes=modes).job
    again = [with_rates(time) for time in [*reruns, *reruns[-1:] * 9]]
    night = nights.run(with_rates(first), again=again, modes=modes)
    job, time = night.job, micros(expected)

    cell = read_benchmark(database, job, "mm").cells[0]
    assert (cell.values["gpu_time"], cell.was_rerun) == (time, True)
    for query in (ComparisonQuery(str(job)), ComparisonQuery(str(before), str(job))):
        rows = compare(database, query).rows
        (row,) = (row for row in rows if (row.mode, row.metric) == ("eager", "gpu_time"))
        assert (row.after, row.result) == (cell.values["gpu_time"], cell.result)
        assert row.change == pytest.approx(cell.changes["gpu_time"], abs=1e-3)
    assert {change.after for alert in night.alerts for change in alert.changes} <= {row.after}
    assert read_roofline(database, job).cells[0].flops == pytest.approx(1e14 / expected)
    assert read_graphs(database, job).best[0].before == time
    points = read_history(database, row.series, 100).points
    assert [(p.value, p.job_value) for p in points if p.job_value] == [(micros(first), time)]

    report, output = read_job_report(database, job), io.StringIO()
    assert report.results[0].metrics["gpu_time"].value == micros(first)
    assert report.results[0].job_values == cell.values
    print_job(Console(file=output, width=200), report)
    table_line = next(line for line in output.getvalue().splitlines() if " gpu " in line)
    assert float(table_line.split()[1]) == round(expected)

    def exported(format):
        return b"".join(export(database, format, ExportScope(job=job))).decode("utf-8-sig")

    lines = [
        line for line in csv.DictReader(io.StringIO(exported("csv"))) if line["mode"] == "eager"
    ]
    assert {line["metric"]: float(line["value"]) for line in lines} == cell.values
    assert float(next(x for x in lines if x["metric"] == "gpu_time")["first_value"]) == micros(
        first
    )
    records = map(json.loads, exported("pytorch-v3").splitlines())
    metrics = [record["metric"] for record in records if record["benchmark"]["mode"] == "eager"]
    assert {metric["name"]: metric["benchmark_values"][0] for metric in metrics} == cell.values
