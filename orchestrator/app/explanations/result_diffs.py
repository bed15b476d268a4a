"""Loads the machine code and the profiles of two results, and compares the results."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import Connection

from warpwatch.model.api.result_diff import KernelDiff, ResultDiff
from warpwatch_orchestrator.analysis.explanation.causes import Measured
from warpwatch_orchestrator.analysis.kernels import sass
from warpwatch_orchestrator.analysis.kernels.matching import leading_changes
from warpwatch_orchestrator.analysis.kernels.result_diff import (
    Sources,
    changed_listings,
    code_to_read,
    compare_results,
)
from warpwatch_orchestrator.store.kernels.profiles import StoredProfiles
from warpwatch_orchestrator.store.kernels.stored_code import read_code

from .disassembler import CannotDisassemble, disassemble


def diff_of(
    connection: Connection,
    before: Measured,
    after: Measured,
    profiles: StoredProfiles | None = None,
) -> ResultDiff | None:
    """Returns the diff without SASS, or None if either result has no kernels."""
    if not (before.kernels and after.kernels):
        return None
    listings, notes = _listings(connection, leading_changes(before.kernels, after.kernels))
    diff = compare_results(
        before, after, Sources(listings, profiles.counters if profiles else None)
    )
    if profiles and profiles.problem:
        notes.append(f"There are no hardware counters: {profiles.problem}.")
    elif profiles and not any(kernel.counters for kernel in diff.kernels):
        notes.append("Nsight Compute profiled both sides, and no counter moved.")
    return replace(diff, notes=diff.notes + notes)


def with_sass(connection: Connection, diff: ResultDiff) -> ResultDiff:
    """Adds the diff of each kernel whose code changed."""
    listings, notes = _listings(connection, diff.kernels)

    def completed(pair: KernelDiff) -> KernelDiff:
        both = changed_listings(pair, listings)
        return replace(pair, sass=sass.unified_diff(*both)) if both else pair

    all_notes = list(dict.fromkeys(diff.notes + notes))
    return replace(diff, kernels=list(map(completed, diff.kernels)), notes=all_notes)


def _listings(
    connection: Connection, kernels: Sequence[KernelDiff]
) -> tuple[dict[str, sass.Listing], list[str]]:
    """Also returns a note if some of the code cannot be read."""
    stored = read_code(connection, hashes := code_to_read(kernels))
    try:
        listings = disassemble(stored)
    except CannotDisassemble as error:
        return {}, [f"The instructions are not compared: {error}."]
    if stored.keys() != hashes:
        return listings, ["Some machine code has been pruned, or was too large to store."]
    return listings, []
