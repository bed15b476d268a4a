"""Reads the rows of warpwatch's tables from a PostgreSQL backup, with `pg_restore`.

`pg_restore` only turns the file into text. None of the SQL in the file is run, so its owners, its
grants and the tables of other applications do not matter.
"""

import re
import subprocess
from collections.abc import Collection, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from warpwatch.model.errors import BadInput, NoVerdict
from warpwatch_migrations import VERSION_TABLE
from warpwatch_orchestrator.store.sql.backups import postgresql_program

from .backup_files import checked_schema, damaged

_COPY = re.compile(r'COPY (?P<namespace>.+)\."?(?P<table>\w+)"? \((?P<columns>.*)\) FROM stdin;\n')
_SETVAL = re.compile(r"SELECT pg_catalog\.setval\('(.+)\.(\w+)', (\d+), true\);\n")
_ENCODING = re.compile(r"SET client_encoding = '(\w+)';\n")
_END_OF_ROWS = b"\\.\n"


class DumpedTable(NamedTuple):
    namespace: str
    """The PostgreSQL schema that held it."""
    name: str
    columns: list[str]
    rows: Iterator[bytes]
    """In the text format of COPY. They must be read before the next table is."""


@dataclass
class Dump:
    """A backup that has been read to its end once."""

    file: Path
    schema: str = ""
    """warpwatch's schema revision."""
    encoding: str = "UTF8"
    _namespace: str = ""
    _last_values: dict[tuple[str, ...], int] = field(default_factory=dict)

    @classmethod
    def checked(cls, file: Path, namespace: str) -> "Dump":
        """If the backup has several stores, this chooses the one in the PostgreSQL `namespace`."""
        dump = cls(file)
        schemas = {
            table.namespace: next(table.rows, b"").decode(errors="replace").strip()
            for table in dump._all_tables()
            if table.name == VERSION_TABLE
        }
        if len(schemas) > 1 and namespace not in schemas:
            raise BadInput(
                f"it has stores in the PostgreSQL schemas {', '.join(schemas)}. Choose one with "
                "the search_path of WARPWATCH_DB."
            )
        dump._namespace = namespace if namespace in schemas else next(iter(schemas), "")
        dump.schema = checked_schema(schemas.get(dump._namespace) or None)
        return dump

    def tables(self, names: Collection[str]) -> Iterator[DumpedTable]:
        """Yields the tables with these names. Raises `BadInput` at the end if one is missing."""
        missing = set(names)
        for table in self._all_tables():
            if table.namespace == self._namespace and table.name in missing:
                missing.remove(table.name)
                yield table
        if missing:
            raise damaged(f"it lacks the table {min(missing)}")

    def last_value(self, sequence: str) -> int:
        """The last id that a sequence gave out, which may be that of a deleted row."""
        return self._last_values.get((self._namespace, sequence), 0)

    def _all_tables(self) -> Iterator[DumpedTable]:
        with closing(_script_of(self.file)) as lines:
            for line in lines:
                text = line.decode(errors="replace")
                if text.startswith("COPY ") and text.endswith(" FROM stdin;\n"):
                    rows = takewhile(_END_OF_ROWS.__ne__, lines)
                    if copy := _COPY.fullmatch(text):
                        columns = [name.strip('"') for name in copy["columns"].split(", ")]
                        yield DumpedTable(copy["namespace"], copy["table"], columns, rows)
                    for _ in rows:  # Skips what the caller has not read.
                        pass
                elif setval := _SETVAL.fullmatch(text):
                    self._last_values[setval[1], setval[2]] = int(setval[3])
                elif encoding := _ENCODING.fullmatch(text):
                    self.encoding = encoding[1]


def _script_of(file: Path) -> Generator[bytes, None, None]:
    """Yields the lines of the SQL script that would restore the file's data."""
    command = [postgresql_program("pg_restore"), "--data-only", "--file=-", str(file.absolute())]
    with TemporaryFile() as errors:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as process:
            assert process.stdout is not None
            yield from process.stdout
        errors.seek(0)
        message = " ".join(errors.read().decode(errors="replace").split())
    if "unsupported version" in message:
        raise NoVerdict(f"{message}. Install a PostgreSQL client as new as the backup's pg_dump.")
    if process.returncode:
        raise damaged(message or f"pg_restore ended with the status {process.returncode}")
