"""Adds the tags that commits have now to a bisection, which was stored without them."""

from dataclasses import replace

from warpwatch.model.api.alert import Bisection
from warpwatch.model.labels import TagsByCommit, with_commit_labels


def commits_of_bisection(bisection: Bisection) -> list[str | None]:
    named = [bisection.culprit, bisection.merged, bisection.good, bisection.bad]
    return [*named, *(probe.name for probe in bisection.probes)]


def tagged_bisection(bisection: Bisection, tags: TagsByCommit) -> Bisection:
    """`tags` has an entry for each of `commits_of_bisection`."""
    return replace(
        bisection,
        summary=with_commit_labels(bisection.summary, tags),
        tags=tags[bisection.culprit],
        merged_tags=tags[bisection.merged],
        probes=[replace(probe, tags=tags[probe.name]) for probe in bisection.probes],
    )
