"""Stores each distinct kernel's machine code once, and reads it by its hash."""

import base64
from collections.abc import Collection, Mapping
from datetime import UTC, datetime

from sqlalchemy import Connection, select, update

from warpwatch.model.machine_code import MachineCode
from warpwatch_orchestrator.store.sql.bulk import among, chunks, insert_all, rows_among
from warpwatch_orchestrator.store.sql.tables import machine_code


def store_code(connection: Connection, by_hash: Mapping[str, MachineCode]) -> None:
    """Adds the code that is new, and notes that all of it has just run."""
    now = datetime.now(UTC)
    # Sorted, so that two transactions take their locks in the same order.
    for hashes in chunks(sorted(by_hash)):
        touch = update(machine_code).where(among(connection, machine_code.c.hash, hashes))
        known = set(
            connection.scalars(touch.values(last_run_at=now).returning(machine_code.c.hash))
        )
        rows = [
            {
                "hash": name,
                "architecture": by_hash[name].architecture,
                "instructions": base64.b64decode(by_hash[name].compressed),
                "last_run_at": now,
            }
            for name in hashes
            if name not in known
        ]
        insert_all(connection, machine_code, rows, skip_existing=True)


def read_code(connection: Connection, hashes: Collection[str]) -> dict[str, MachineCode]:
    """Leaves out the code that has been pruned, or was too large to store."""
    return {
        row.hash: MachineCode(row.architecture, base64.b64encode(row.instructions).decode())
        for row in rows_among(connection, select(machine_code), machine_code.c.hash, hashes)
    }
