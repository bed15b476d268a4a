"""Finds the stored environment of each result of a job."""

import json
from collections.abc import Iterable, Mapping
from functools import cache

from sqlalchemy import Connection

from warpwatch.model.batch import FILES_HASH
from warpwatch.model.json_values import Json, json_digest
from warpwatch_orchestrator.store.projects.shared_rows import environment_ids
from warpwatch_workers.workspaces.requirements import versions_of

# The cache is emptied when it has this many texts, to bound memory. Each has about 2 kB.
_MAX_CACHED_TEXTS = 20_000

EnvironmentKey = tuple[str, str, str]
"""The worker's facts as JSON, the benchmark's source hash, and the cell's variant."""


class JobEnvironments:
    """Adds the job's commit, source hash and packages to a worker's facts, and caches the ids.

    An id stays valid while the job is active, because one of the job's results refers to it.
    """

    def __init__(self, git: Mapping[str, Json], pip_by_variant: Mapping[str, list[str]]) -> None:
        self._git = git
        self._packages = {
            variant: {"packages": versions_of(pip)} for variant, pip in pip_by_variant.items()
        }
        self._ids: dict[str, dict[tuple[str, str], int]] = {}
        """In two levels, so that each long text is kept once."""

    def ids(
        self, connection: Connection, keys: Iterable[EnvironmentKey]
    ) -> dict[EnvironmentKey, int]:
        """The id of each environment. Adds those that are missing."""
        ids = {key: self._ids.get(key[0], {}).get(key[1:], 0) for key in dict.fromkeys(keys)}
        if missing := [key for key, cached in ids.items() if not cached]:
            parse = cache(json.loads)
            facts = [self._facts(parse(key[0]), *key[1:]) for key in missing]
            ids.update(zip(missing, environment_ids(connection, facts), strict=True))
        return ids

    def remember(self, ids: Mapping[EnvironmentKey, int]) -> None:
        """Caches what `ids` returned. Call it only after that transaction has committed."""
        if len(self._ids) > _MAX_CACHED_TEXTS:
            self._ids.clear()
        for key, found in ids.items():
            self._ids.setdefault(key[0], {})[key[1:]] = found

    def _facts(self, of_worker: dict[str, Json], source_hash: str, variant: str) -> dict[str, Json]:
        if files_hash := of_worker.get(FILES_HASH):
            source_hash = json_digest([source_hash, files_hash], 16)
        facts = {**of_worker, **self._git, "source_hash": source_hash}
        facts |= self._packages.get(variant, {})
        facts.pop(FILES_HASH, None)
        return facts
