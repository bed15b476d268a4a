"""Loads the databases that `tests/fixtures/frozen/freeze.py` has saved."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
from folders import FIXTURES

RELEASED = "0006"


def thaw(schema, url):
    """Gives what the code of that schema printed from it."""
    kind = url.partition(":")[0]
    file = FIXTURES / "frozen" / f"{schema}-{kind}.json.gz"
    frozen = json.loads(gzip.decompress(file.read_bytes()))
    if kind == "sqlite":
        (path := Path(url.removeprefix("sqlite:///"))).parent.mkdir()
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(frozen["dump"])
    else:
        with psycopg.connect(url) as connection:
            connection.execute(frozen["dump"])
    return frozen["printed"]
