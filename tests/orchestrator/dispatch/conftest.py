from functools import partial

import pytest
from scripted_cluster import ScriptedCluster

from warpwatch_orchestrator.settings import sqlite_url
from warpwatch_orchestrator.store.sql.database import open_database


@pytest.fixture
def cluster_of(tmp_path, monkeypatch):
    with open_database(sqlite_url(tmp_path / "store.db")) as database:
        yield partial(ScriptedCluster, database, monkeypatch)
