"""Requests for trials. A trial is an A/B comparison or a bisection.

`jobs_of` lists the jobs that a request needs, both for a server and for a local command.
"""

from dataclasses import dataclass, field, replace
from typing import Annotated

from pydantic import Field

from warpwatch.model.api.job import TrialKind
from warpwatch.model.errors import BadInput, error_prefix
from warpwatch.model.json_values import Json
from warpwatch_orchestrator.spec.fields import GitName, Name, Seconds, Strict
from warpwatch_orchestrator.spec.schema import VariantSpec
from warpwatch_orchestrator.spec.submission import Priority, Submission
from warpwatch_workers.workspaces.requirements import with_version

_MAX_VERSIONS = 1000


@dataclass(frozen=True)
class Trial:
    """A job's role in a comparison, a bisection or a backfill."""

    kind: TrialKind
    question: dict[str, Json] = field(default_factory=dict)
    """The request's options, such as a threshold or the good and the bad commit."""
    against: int | None = None
    """For B, the id of A's job."""
    alert: int | None = None
    """The alert that is being bisected."""

    def after(self, previous_job: int | None) -> "Trial":
        """Links B to A, which is always the job that was queued just before B."""
        return replace(self, against=previous_job) if self.kind == "b" else self


class ComparisonRequest(Strict):
    """Two specs, which usually differ only in `source.ref` or in `only_variants`."""

    a: Submission
    b: Submission
    threshold: Annotated[float, Field(gt=0, le=10_000)] | None = None
    """The smallest change of `gpu_time` or `wall_time` that counts, in percent."""
    seconds: Seconds = 1800
    """The time limit for all rounds together."""
    changed_only: bool = False
    """Spend rounds only on the cells whose kernels, launches or first values differ."""
    priority: Priority | None = None
    """Of both jobs. By default, that of `b`, or else that of `a`."""

    def check(self) -> None:
        for name, side in (("a", self.a), ("b", self.b)):
            with error_prefix(f"{name}: "):
                side.check(with_fill_ins=True)
        if (self.a.project, self.a.devices) != (self.b.project, self.b.devices):
            raise BadInput(
                "a and b run on the same devices, so give both the same project and devices."
            )


class BisectionRequest(Strict):
    """Searches the commits from `good` to `bad` in the `source`, or a package's `versions`."""

    spec: Submission
    good: GitName | None = None
    bad: GitName | None = None
    package: Name | None = None
    versions: Annotated[list[Name], Field(max_length=_MAX_VERSIONS)] = Field(default=[])
    """In order, from the good version to the bad version."""
    metric: Name | None = None
    priority: Priority | None = None
    """By default, that of `spec`."""

    def check(self) -> None:
        if self.package or self.versions:
            self._check_versions()
        elif not (self.good and self.bad):
            raise BadInput("give a good commit and a bad one, or a package and its versions.")
        elif not self.spec.source:
            raise BadInput("spec: to bisect commits, it needs a git `source`.")

    def _check_versions(self) -> None:
        if self.good or self.bad:
            raise BadInput("give commits or a package's versions, not both.")
        has_duplicates = len(set(self.versions)) < len(self.versions)
        if not self.package or len(self.versions) < 2 or has_duplicates:
            raise BadInput("give a package, and two or more different versions of it, good to bad.")
        with error_prefix("versions: "):
            for version in self.versions:
                with_version([], self.package, version)

    def at_the_good_end(self) -> Submission:
        """Returns the spec at the good commit or version, where the cells are known to run."""
        spec = self.spec.model_copy(update={"priority": self.priority or self.spec.priority})
        if self.package:
            variants = {
                name: variant.model_copy(update={"pip": self._pip_of(variant)})
                for name, variant in (spec.variants or {"default": VariantSpec()}).items()
            }
            return spec.model_copy(update={"variants": variants})
        assert spec.source is not None
        return spec.model_copy(update={"source": spec.source.model_copy(update={"ref": self.good})})

    def trial(self, alert: int | None = None, cells: list[Json] | None = None) -> Trial:
        """If `cells` are given, the job has no other cells."""
        options = self.model_dump(mode="json", exclude={"spec", "priority"})
        return Trial("bisect", options | {"cells": cells}, alert=alert)

    def _pip_of(self, variant: VariantSpec) -> list[str]:
        assert self.package is not None
        return with_version(variant.pip, self.package, self.versions[0])


def jobs_of(
    request: Submission | ComparisonRequest | BisectionRequest,
) -> list[tuple[Submission, Trial | None]]:
    """Returns the jobs that carry out a request, in the order in which to queue them."""
    if isinstance(request, Submission):
        return [(request, None)]
    if isinstance(request, BisectionRequest):
        return [(request.at_the_good_end(), request.trial())]
    shared = {
        "codebase": request.a.codebase or request.b.codebase,  # So both get one project.
        "priority": request.priority or request.b.priority or request.a.priority,  # B waits for A.
    }
    options = request.model_dump(include={"threshold", "seconds", "changed_only"})
    return [
        (request.a.model_copy(update=shared), Trial("a")),
        (request.b.model_copy(update=shared), Trial("b", options)),
    ]
