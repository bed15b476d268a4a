import pytest
from api_records import record

from warpwatch.model.api.job import StoredJob
from warpwatch_dashboard.viewmodels.job_outcome import Outcome, verdict_sentence


@pytest.mark.parametrize(
    ("fields", "tone", "sentence"),
    [
        ({"verdict": "pass"}, "better", "Pass: nothing is worse than the baseline. Measured 3"),
        ({"verdict": "pass", "against": 6}, "better", "Pass: nothing is worse than job 6."),
        ({"verdict": "fail", "against": 6}, "worse", "Fail: this job is worse than job 6."),
        ({"verdict": "no verdict"}, "doubt", "No verdict: a slowdown is unconfirmed"),
        ({"verdict": "no verdict", "against": 6}, "doubt", "No verdict: the comparison with job 6"),
        ({"cells_ok": 2, "cells_failed": 1}, "worse", "1 cell of 3 failed. Measured 2 cells."),
        ({"cells_ok": 0, "cells_failed": 3}, "worse", "3 cells of 3 failed."),
        ({"cells_ok": 0, "verdict": "pass"}, "doubt", "No cell was measured."),
    ],
)
def test_a_job_is_green_only_if_it_measured_something_and_found_nothing(fields, tone, sentence):
    job = record(StoredJob, {"status": "done", "cells": 3, "cells_ok": 3} | fields)
    outcome = verdict_sentence(job, [])
    assert Outcome(outcome.tone, outcome.text[: len(sentence)]) == Outcome(tone, sentence)
