"""The JSON that `run` and `results` print."""

from warpwatch.records import Json
from warpwatch_orchestrator.store.reading import JobReport

_ONLY_ON_REQUEST = ("samples", "log")


def job_document(report: JobReport) -> Json:
    results = [
        {
            name: value
            for name, value in vars(result).items()
            if value is not None or name not in _ONLY_ON_REQUEST
        }
        for result in report.results
    ]
    return {
        "job": report.job,
        "results": results,
        "environments": report.environments,
        "alerts": [],
    }
