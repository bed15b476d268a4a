"""Finds the stored environment of each result of a job."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache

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

    def ids(self, connection: Connection, keys: Sequence[EnvironmentKey]) -> list[int]:
        """The id of each environment. Adds those that are missing."""
        if len(self._ids) > _MAX_CACHED_TEXTS:
            self.forget()
        ids = {key: self._ids.get(key[0], {}).get(key[1:], 0) for key in dict.fromkeys(keys)}
        if missing := [key for key, cached in ids.items() if not cached]:
            parse = lru_cache(maxsize=None)(json.loads)
            facts = [self._facts(parse(key[0]), *key[1:]) for key in missing]
            for key, found in zip(missing, environment_ids(connection, facts), strict=True):
                ids[key] = self._ids.setdefault(key[0], {})[key[1:]] = found
        return [ids[key] for key in keys]

    def forget(self) -> None:
        """Empties the cache. Call it when a transaction that used `ids` is rolled back."""
        self._ids.clear()

    def _facts(self, of_worker: dict[str, Json], source_hash: str, variant: str) -> dict[str, Json]:
        if files_hash := of_worker.get(FILES_HASH):
            source_hash = json_digest([source_hash, files_hash], 16)
        facts = {**of_worker, **self._git, "source_hash": source_hash}
        facts |= self._packages.get(variant, {})
        facts.pop(FILES_HASH, None)
        return facts
