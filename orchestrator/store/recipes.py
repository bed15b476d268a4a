"""How an earlier job ran its cells, as far as that can be had again."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, Row, select

from warpwatch import suites
from warpwatch.environment.variables import HIDDEN
from warpwatch.specs.uploads import Files
from warpwatch.wire import decode
from warpwatch_orchestrator.spec.schema import Spec
from warpwatch_orchestrator.spec.submission import Repository, Submission
from warpwatch_orchestrator.store.ledger.rows import JobBenchmark
from warpwatch_orchestrator.store.tables import submissions, uploads
from warpwatch_orchestrator.trials.arms import Recipe
from warpwatch_workers.sources.workspaces import Checkout


def sent_with(connection: Connection, job_id: int) -> tuple[Submission, Files] | None:
    """None for a job of `warpwatch run`, or one that has been pruned."""
    query = select(submissions.c.request, uploads.c.files).select_from(
        submissions.outerjoin(uploads)
    )
    found = connection.execute(query.where(submissions.c.job_id == job_id)).first()
    return (Submission.model_validate(found.request), found.files or {}) if found else None


def hidden_in(job: Row[Any], variant: str) -> set[str]:
    """Its variables whose values are not in the job's stored spec."""
    env = (job.spec["variants"] or {}).get(variant, {}).get("env", {})
    return {name for name, value in env.items() if value == HIDDEN}


def stored_spec(job: Row[Any], today: Spec | None, shell: Mapping[str, str] | None = None) -> Spec:
    """A variable whose value was not stored takes `today`'s or the `shell`'s, or is left out."""
    spec, variants = Spec.model_validate(job.spec), {}
    now = (today.variants if today else None) or {}
    for name, variant in (spec.variants or {}).items():
        known = {**(shell or {}), **(now[name].env if name in now else {})}
        env = {k: known.get(k) if v == HIDDEN else v for k, v in variant.env.items()}
        kept = {key: value for key, value in env.items() if value is not None}
        variants[name] = variant.model_copy(update={"env": kept})
    return spec.model_copy(update={"variants": variants or None}).pinned(job.packages)


def recipe_of(connection: Connection, job: Row[Any], today: Recipe) -> Recipe:
    """It lacks the benchmarks whose code is gone. `today` is the job's that asks."""
    if job.imported:  # Whoever may import may not run code.
        return replace(today, benchmarks={})
    benchmarks = decode(dict[str, JobBenchmark], job.benchmarks)
    if sent := sent_with(connection, job.id):
        submission, files = sent
        spec = submission.spec.pinned(job.packages)
        return Recipe(submission.code_at(job.sha, files), submission.directory, spec, benchmarks)
    spec = stored_spec(job, today.spec)
    is_exact = not any(hidden_in(job, variant) for variant in spec.variants or ())
    if spec.source and job.sha:
        return Recipe(spec.source.at(job.sha), ".", spec, benchmarks, is_exact)
    if job.repository and job.sha and not job.dirty:
        repository = Repository.model_validate(job.repository)
        # Its commands' programs are not built in a checkout.
        own = {name: its for name, its in benchmarks.items() if not spec.command_at(its.source)}
        located = ((name, repository.locate(its.source)) for name, its in own.items())
        inside = {name: replace(benchmarks[name], source=path) for name, path in located if path}
        code = Checkout(repository.git, job.sha)
        return Recipe(code, repository.directory, spec, inside, is_exact)
    built_in = {n: its for n, its in benchmarks.items() if its.source.startswith(suites.PREFIX)}
    return replace(today, spec=spec, benchmarks=built_in, is_exact=is_exact)
