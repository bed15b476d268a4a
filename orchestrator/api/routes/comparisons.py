"""Comparisons."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from warpwatch_orchestrator.api.access import Database
from warpwatch_orchestrator.api.answers import answer
from warpwatch_orchestrator.api.parameters import Word
from warpwatch_orchestrator.gate.comparison import Comparison
from warpwatch_orchestrator.gate.question import Question, compare
from warpwatch_orchestrator.store.columns import LARGEST_ID

router = APIRouter(tags=["comparisons"])


@router.get("/comparisons", response_model=Comparison)
def get_comparison(
    database: Database,
    a: Word | None = None,
    b: Word | None = None,
    project: Word | None = None,
    job: Annotated[
        int | None, Query(ge=1, le=LARGEST_ID, description="Whose variants `a` and `b` are.")
    ] = None,
    across_devices: bool = False,
    threshold: Annotated[float | None, Query(description="In percent, for the times.")] = None,
) -> Response:
    """Two jobs, branches, commits or variants. Without `b`: one job, against the baseline."""
    return answer(compare(database, Question(a, b, project, job, across_devices, threshold)))
