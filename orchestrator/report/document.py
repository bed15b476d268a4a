"""The JSON that `run` and `results` print."""

from dataclasses import fields

from warpwatch.records import Findings, Json
from warpwatch_orchestrator.report.folding import fold_warnings
from warpwatch_orchestrator.store.reading import JobReport

_ONLY_ON_REQUEST = ("samples", "log")
_FINDINGS = {found.name for found in fields(Findings)}  # They come last.


def job_document(report: JobReport) -> Json:
    results = [
        {
            name: value
            for name, value in sorted(vars(result).items(), key=lambda item: item[0] in _FINDINGS)
            if value is not None or name not in _ONLY_ON_REQUEST
        }
        for result in report.results
    ]
    return {
        "job": report.job,
        "results": results,
        "warnings": [
            {
                "message": folded.message,
                "count": len(folded.cells),
                "benchmarks": list(dict.fromkeys(cell.benchmark for cell in folded.cells)),
            }
            for folded in fold_warnings(report.results)
        ],
        "environments": report.environments,
        "alerts": [],
    }
