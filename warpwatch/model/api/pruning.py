"""The outcome of pruning the database."""

from dataclasses import dataclass

from warpwatch.model.units import show_count


@dataclass(frozen=True)
class Pruned:
    """How much was deleted, or would be in a dry run."""

    results: int
    """The results that lost their samples and log."""
    jobs: int
    """The jobs that lost their files, and can no longer be re-run."""
    kernels: int
    """The kernels that lost their machine code."""

    def describe(self) -> str:
        results, jobs = show_count(self.results, "result"), show_count(self.jobs, "job")
        code = f"the machine code of {show_count(self.kernels, 'kernel')}"
        return f"the samples and logs of {results}, the files of {jobs}, and {code}"
