"""The request for a backfill, and the jobs that it is made of."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated

from pydantic import Field

from warpwatch.model.cell import Cell
from warpwatch.model.errors import BadInput
from warpwatch.model.json_encoding import as_json
from warpwatch.model.json_values import json_digest
from warpwatch_orchestrator.model.backfill import Gap
from warpwatch_orchestrator.spec.fields import GitName, Name, Strict
from warpwatch_orchestrator.spec.submission import Submission
from warpwatch_orchestrator.spec.trials import Trial

DEFAULT_SAMPLES = 10


class CommitSpec(Strict):
    """One commit of a backfill's range."""

    sha: GitName
    subject: Annotated[str, Field(max_length=200)] = ""
    author: Annotated[str, Field(max_length=200)] = ""
    tags: list[str] = Field(default=[])


class BackfillRequest(Strict):
    """Measures some of the `commits` of the spec's `source`, and searches them for steps."""

    spec: Submission
    commits: Annotated[list[CommitSpec], Field(min_length=2)]
    """The whole range, oldest first, with full hashes. Each is the first parent of the next."""
    samples: Annotated[int, Field(ge=2)] | None = DEFAULT_SAMPLES
    """How many evenly spaced commits to measure. With null, the two ends and those with tags."""
    metric: Name | None = None
    """The only metric whose steps are searched for."""
    retry: bool = False
    """Whether to try the commits again that an earlier backfill could not measure."""
    jobs: list[int] = Field(default=[])
    """The ids of the `jobs` in the previous response."""

    def check(self) -> None:
        if not self.spec.source:
            raise BadInput("spec: to measure past commits, it needs a git `source`.")
        if len({commit.sha for commit in self.commits}) < len(self.commits):
            raise BadInput("commits: a commit is listed twice.")
        self.spec.check(with_fill_ins=True)

    def at(self, index: int, project: str) -> Submission:
        """Returns the spec at one of the commits."""
        assert self.spec.source is not None
        source = self.spec.source.model_copy(update={"ref": self.commits[index].sha})
        priority = self.spec.priority or "low"
        return self.spec.model_copy(
            update={"source": source, "project": project, "priority": priority}
        )

    @cached_property
    def files_digest(self) -> str:
        """Identifies today's benchmark files, which are added to commits that lack them."""
        return json_digest(self.spec.upload(), 16)

    def measuring(self, cells: Sequence[Cell] | None, *, is_lenient: bool = True) -> Trial:
        """Returns the role of a job that adds a commit's cells to history: all, or those given."""
        question = {"cells": cells, "is_lenient": is_lenient, "files": self.files_digest}
        return Trial("backfill", as_json(question))

    def searching(self, gap: Gap, commits: Sequence[str], likely: Sequence[str]) -> Trial:
        """Returns the role of a job that looks for a step in `commits`. It runs at the last one."""
        question = self.measuring([suspect.cell for suspect in gap.suspects]).question
        question |= as_json({"commits": commits, "likely": likely, "suspects": gap.suspects})
        return Trial("search", question)
