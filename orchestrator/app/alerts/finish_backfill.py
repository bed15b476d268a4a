"""Finishes the jobs of a backfill. They raise no alerts, but later jobs need the right baseline.

So wherever a backfilled value differs from its neighbour in history, the later of the two starts a
new level. That is done before the difference is confirmed, because the backfill may be interrupted.
A needless start only shortens a baseline, whereas a missing one would cause a false alert.
"""

import math
from collections.abc import Iterable, Sequence

from sqlalchemy import Connection, Engine

from warpwatch.model.json_encoding import decode
from warpwatch.specs.uploads import Files
from warpwatch_orchestrator.app.alerts.baselines import read_baselines
from warpwatch_orchestrator.model.backfill import Reading, SuspectedStep
from warpwatch_orchestrator.model.history import MarkedValue, Marks, place_of
from warpwatch_orchestrator.model.job import JobRecord
from warpwatch_orchestrator.model.metric_rules import Rule, rule_for
from warpwatch_orchestrator.store.alerts.judged_cells import accepted_results
from warpwatch_orchestrator.store.jobs import backfills, verdicts
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record
from warpwatch_orchestrator.store.projects.thresholds import read_thresholds
from warpwatch_orchestrator.store.series import marks
from warpwatch_orchestrator.store.series.baselines import read_values
from warpwatch_orchestrator.store.sql.database import judge_transaction

# A value starts a new level only if it is this many sigmas from the baseline before it.
_SIGMAS = 2


def end_sample(database: Engine, job_id: int, added_files: Files) -> None:
    """Fits the values of a backfill's job in between their neighbours in history.

    `added_files` are today's files that it ran because its commit lacks them.
    """
    with judge_transaction(database) as connection:
        if not verdicts.is_unjudged(connection, job_id):
            return
        backfills.save_added_files(connection, job_id, added_files)
        if (job := read_job_record(connection, job_id)).purpose == "tracked":
            _mark_levels(connection, job)
        verdicts.set_verdict(connection, job_id, None)


def end_search(database: Engine, job_id: int, readings: Sequence[Reading]) -> None:
    """Stores a search's readings, and marks the samples that they show to be outliers."""
    with judge_transaction(database) as connection:
        if not verdicts.is_unjudged(connection, job_id):
            return
        backfills.save_readings(connection, job_id, readings)
        _mark_outliers(connection, read_job_record(connection, job_id), readings)
        verdicts.set_verdict(connection, job_id, None)


def _mark_levels(connection: Connection, job: JobRecord) -> None:
    place, thresholds = place_of(job), read_thresholds(connection, job.project)
    values = read_values(connection, accepted_results(connection, job.id))
    later = marks.next_values(connection, {value.series for value in values}, place)
    backfilled = backfills.read_backfilled_results(connection, [v.result for v in later.values()])
    baselines = read_baselines(connection, values, thresholds, place)
    new_marks, outdated_pins = Marks(), []
    for value, baseline in zip(values, baselines, strict=True):
        rule = rule_for(value.metric, value.benchmark, thresholds, value.better)
        following = later.get(value.series_key)
        if baseline and _differs(rule, value.value, baseline.level, _SIGMAS * baseline.noise):
            new_marks[value.key] = "start"
            if following is None:  # The step would be reported again, as drift from the pin.
                outdated_pins.append(value.series_key)
        if following and _differs(rule, following.value, value.value):
            new_marks[following.key] = "start"
        elif following and following.result in backfilled:
            new_marks[following.key] = None
    marks.set_marks(connection, new_marks)
    marks.remove_pins(connection, outdated_pins)


def _mark_outliers(connection: Connection, job: JobRecord, readings: Iterable[Reading]) -> None:
    """Marks each sample whose distance from its rounds' median is most of what was suspected."""
    suspects = {s.name: s for s in decode(list[SuspectedStep], job.question["suspects"])}
    ends = job.question["commits"][0], job.question["commits"][-1]
    first, last = (backfills.read_samples_at(connection, job.project_id, sha) for sha in ends)
    outliers: list[MarkedValue] = []
    for reading in (reading for reading in readings if not reading.is_step):
        suspect = suspects[reading.name]
        rule = suspect.rule
        sides = ((first.get(reading.name), reading.before), (last.get(reading.name), reading.after))
        off = [
            (abs(rule.change(sample.value, level)), sample)
            for sample, level in sides
            if sample
            and level is not None
            and _differs(rule, sample.value, level, abs(suspect.change) / 2)
        ]
        if off:  # If both are off, the host's speed has changed. One must remain as a baseline.
            outliers.append(max(off, key=lambda pair: pair[0])[1])
    marks.set_marks(connection, {outlier.key: "stray" for outlier in outliers})
    for outlier in (outlier for outlier in outliers if outlier.mark == "start"):
        # The outlier may have hidden a real step, which the next value must then start.
        following = marks.next_values(connection, [outlier.series], outlier.place)
        if successor := following.get((outlier.series, outlier.method)):
            marks.set_marks(connection, {successor.key: "start"})


def _differs(rule: Rule, value: float, origin: float, at_least: float = 0) -> bool:
    """True if two values are further apart than the threshold and the assumed noise together."""
    if min(value, origin) + rule.offset <= 0:
        return False
    rule = rule.at(origin)
    return abs(rule.change(value, origin)) > max(math.log1p(rule.floor) + rule.prior, at_least)
