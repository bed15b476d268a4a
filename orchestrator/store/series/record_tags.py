"""Adds the tags of their commits to a series' values, steps and failures."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from sqlalchemy import Connection

from warpwatch.model.api.series import Point, Step
from warpwatch.model.api.series_history import FailedResult, PlacedPoint
from warpwatch_orchestrator.store.projects.tags import tags_by_commit

R = TypeVar("R", Point, PlacedPoint, Step, FailedResult)


def with_tags(connection: Connection, project: str, records: Sequence[R]) -> list[R]:
    tags = tags_by_commit(connection, project, (record.commit for record in records))
    return [replace(r, tags=tags[r.commit]) if tags[r.commit] else r for r in records]
