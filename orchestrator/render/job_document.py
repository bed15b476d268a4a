"""Builds the JSON that `run` and `results` print, and that the API returns for a result."""

from dataclasses import fields

from warpwatch.model.api.result import StoredResult
from warpwatch.model.findings import Findings
from warpwatch.model.json_values import Json
from warpwatch_orchestrator.model.job import JobReport

from .warning_groups import group_warnings

_LEFT_OUT_IF_NONE = ("samples", "log", "job_values")
_FINDINGS = {field.name for field in fields(Findings)}


def result_document(result: StoredResult) -> Json:
    """The result's fields, with findings last. Samples and log appear only if they were read."""
    return {
        name: value
        for name, value in sorted(vars(result).items(), key=lambda item: item[0] in _FINDINGS)
        if value is not None or name not in _LEFT_OUT_IF_NONE
    }


def job_document(report: JobReport) -> Json:
    return {
        "job": report.job,
        "results": list(map(result_document, report.results)),
        "warnings": [
            {
                "message": group.message,
                "count": len(group.cells),
                "benchmarks": list(dict.fromkeys(cell.benchmark for cell in group.cells)),
            }
            for group in group_warnings(report.results)
        ],
        "environments": report.environments,
        "alerts": report.alerts,
        "ended_alerts": report.ended_alerts,
        "reruns": list(map(result_document, report.reruns)),
    }
