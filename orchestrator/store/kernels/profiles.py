"""Stores what Nsight Compute measured for the two results of an alert's worst cell."""

import base64
import zlib
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection, select

from warpwatch.model.api.result_diff import PROFILE_SIDES, ProfileSide
from warpwatch.model.profile import Profile
from warpwatch_orchestrator.store.sql.bulk import insert_all
from warpwatch_orchestrator.store.sql.tables import profiles

_Counters = dict[str, dict[str, float]]


@dataclass(frozen=True)
class StoredProfiles:
    """It has either the counters of both sides, or the reason why there are none."""

    counters: tuple[_Counters, _Counters] | None
    problem: str | None
    reports: list[ProfileSide]


def add_profiles(
    connection: Connection, before: int, after: int, outcome: tuple[Profile, Profile] | str
) -> None:
    """`before` and `after` are the results' ids. `outcome` is both profiles, or why they failed."""
    row: dict[str, object] = {"result_id": after, "before_result_id": before}
    row["created_at"] = datetime.now(UTC)
    if isinstance(outcome, str):
        row["problem"] = outcome
    else:
        row["counters"] = [profile.counters for profile in outcome]
        for side, profile in zip(PROFILE_SIDES, outcome, strict=True):
            row[f"{side}_report"] = base64.b64decode(profile.report) if profile.report else None
    insert_all(connection, profiles, [row], skip_existing=True)


def read_profiles(connection: Connection, before: int, after: int) -> StoredProfiles | None:
    """Returns None if no profile of these two results was attempted."""
    has_report = (profiles.c[f"{side}_report"].is_not(None) for side in PROFILE_SIDES)
    query = select(profiles.c.counters, profiles.c.problem, *has_report)
    row = connection.execute(query.filter_by(result_id=after, before_result_id=before)).first()
    if row is None:
        return None
    reports = [side for side, is_stored in zip(PROFILE_SIDES, row[2:], strict=True) if is_stored]
    return StoredProfiles(tuple(row.counters) if row.counters else None, row.problem, reports)


def read_report(connection: Connection, after: int, side: ProfileSide) -> bytes | None:
    packed = connection.scalar(select(profiles.c[f"{side}_report"]).filter_by(result_id=after))
    return zlib.decompress(packed) if packed else None
