import pytest
from imported_histories import Importer
from judged_jobs import TARGETS

from warpwatch_orchestrator.app.corrections import jobs


@pytest.fixture
def load(nights, tmp_path):
    return Importer(nights.database, tmp_path)


@pytest.fixture
def correct(nights):
    """`correct("exclude", 7)` returns the id and the state of each alert that changed."""

    def correct(verb, job, whole_import=False):
        function = getattr(jobs, f"{verb}_jobs")
        done = function(nights.database, job, "ada", TARGETS, whole_import=whole_import)
        return [(alert.id, alert.state) for alert in done.alerts]

    return correct
