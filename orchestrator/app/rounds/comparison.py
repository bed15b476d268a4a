"""The rounds of a comparison: A and B are measured alternately until every cell is settled."""

from warpwatch.model.units import show_count
from warpwatch_orchestrator.analysis.comparison.interleaved import A, B
from warpwatch_orchestrator.analysis.comparison.verdict import verdict_of
from warpwatch_orchestrator.app.alerts.finish_trial import end_side
from warpwatch_orchestrator.app.comparisons.compare import read_interleaved_inputs
from warpwatch_orchestrator.app.run_configs import config_of
from warpwatch_orchestrator.spec.run_config import RunConfig
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record

from .round_plan import MeasuredJob, RoundPlan, RoundPlans, as_cell


def comparison_rounds(b: MeasuredJob, a_config: RunConfig | None) -> RoundPlans[None]:
    """Plans the rounds, and stores B's verdict. Without `a_config`, A's is read from the store."""
    assert b.record.against is not None
    with b.queue.database.connect() as connection:
        a = read_job_record(connection, b.record.against)
        inputs = read_interleaved_inputs(connection, a, b.record)
        a_config = a_config or config_of(connection, a, b.config)
    while True:
        judged = inputs.judge(b.rounds)
        if not (pairs := judged.unsettled):
            break
        arms = [
            a_config.arm(A, {p: as_cell(pair.a) for p, pair in pairs.items() if pair.a}),
            b.config.arm(B, {p: as_cell(pair.cell) for p, pair in pairs.items()}),
        ]
        note = f"round {b.rounds.last + 1}: {show_count(len(pairs), 'cell')} left to settle"
        if not (yield RoundPlan(arms, pairs, note)):
            break
    verdict = verdict_of(judged.rows) if a.status == "done" else "no verdict"
    end_side(b.queue.database, b.record.id, verdict)
