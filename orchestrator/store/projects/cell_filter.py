"""The columns of a cell's key, and a filter that selects cells by them."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product

from sqlalchemy import ColumnElement, Connection, func, or_, select

from warpwatch.model.cell_key import CellIdentity
from warpwatch.model.errors import BadInput
from warpwatch.model.json_values import canonical_json
from warpwatch_orchestrator.store.sql.pages import equal_where_given
from warpwatch_orchestrator.store.sql.tables import cells, projects

from .visibility import is_visible

CELL_KEY_COLUMNS = tuple(cells.c[name] for name in CellIdentity._fields)
"""Select these to build a `CellKey`, or a subclass of it, with `from_row`."""


@dataclass(frozen=True)
class CellFilter:
    """Which cells to select. A field that is None matches every cell."""

    project: str | None = None
    benchmark: str | None = None
    mode: str | None = None
    cache: str | None = None
    variant: str | None = None
    device: str | None = None
    """Any part of the model's name, in any case."""
    params: Sequence[str] = ()
    """Each item is NAME=VALUE."""

    def clauses(self, connection: Connection) -> list[ColumnElement[bool]]:
        exact = ("benchmark", "mode", "cache", "variant")
        clauses = equal_where_given(*((cells.c[name], getattr(self, name)) for name in exact))
        clauses.append(is_visible(connection, cells.c.project_id))
        if self.project is not None:
            project = select(projects.c.id).where(projects.c.name == self.project)
            clauses.append(cells.c.project_id == project.scalar_subquery())
        if self.device is not None:
            clauses.append(cells.c.device.icontains(self.device, autoescape=True))
        # Search for a substring with a function, because LIKE ignores case in SQLite.
        find = func.instr if connection.dialect.name == "sqlite" else func.strpos
        for text in self.params:
            clauses.append(or_(*(find(cells.c.params, part) > 0 for part in _spellings(text))))
        return clauses


def _spellings(text: str) -> list[str]:
    """The ways in which NAME=VALUE can appear in stored params. VALUE is JSON or plain text."""
    name, separator, written = text.partition("=")
    if not (name and separator):
        raise BadInput(f'param: write "{text}" as NAME=VALUE, such as n=1024.')
    values = {canonical_json(written)}
    with suppress(ValueError, RecursionError):
        values.add(canonical_json(json.loads(written)))
    # In a JSON object, a pair comes after `{` or `,`, and before `,` or `}`.
    return [
        f"{before}{canonical_json(name)}:{value}{after}"
        for value, before, after in product(values, "{,", ",}")
    ]
