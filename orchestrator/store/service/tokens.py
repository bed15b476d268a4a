"""Creates, finds and revokes the tokens of the HTTP API. Only a token's hash is stored.

Through an engine that is limited to some projects, only tokens within those projects exist.
"""

import hashlib
import re
import secrets
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, Connection, Engine, insert, select, update
from sqlalchemy.exc import IntegrityError

from warpwatch.model.api.token import ROLES, Token
from warpwatch.model.errors import BadInput, Conflict, NotFound, describe_unknown
from warpwatch.model.unicode import to_bytes
from warpwatch_orchestrator.store.projects.shared_rows import project_id
from warpwatch_orchestrator.store.projects.visibility import visible_projects
from warpwatch_orchestrator.store.sql.database import submit_transaction, write_transaction
from warpwatch_orchestrator.store.sql.row_mapping import from_row
from warpwatch_orchestrator.store.sql.tables import projects, schedules, token_projects, tokens

from . import audit_log

_NAME = r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,99}"


def create_token(
    database: Engine,
    name: str,
    role: str,
    limited_to: Sequence[str] | None = None,
    *,
    by: str = audit_log.SERVER,
) -> str:
    """Returns the new secret. Names are never reused, so `submitted_by` identifies one token.

    Projects in `limited_to` are created if they are missing. Without it, the token gets all the
    projects that `database` sees.
    """
    if not re.fullmatch(_NAME, name):
        raise BadInput(
            "a token's name has 1 to 100 letters, digits and `_.@-`, and must start with a "
            "letter or digit."
        )
    if role not in ROLES:
        raise BadInput(f'unknown role "{role}". Choose from: {", ".join(ROLES)}.')
    names = visible_projects(database) if limited_to is None else sorted(set(limited_to))
    secret = f"ww_{secrets.token_urlsafe(32)}"
    row = {"name": name, "role": role, "digest": _hash(secret), "created_at": datetime.now(UTC)}
    new_token = insert(tokens).values(**row, limited=names is not None).returning(tokens.c.id)
    try:
        with write_transaction(database) as connection:
            token_id = connection.scalar(new_token)
            for project in names or ():
                link = {"token_id": token_id, "project_id": project_id(connection, project)}
                connection.execute(insert(token_projects).values(link))
            _record(connection, by, "created", _read(connection, tokens.c.id == token_id)[0])
    except IntegrityError:
        raise Conflict(f'a token has already been called "{name}". Choose another name.') from None
    return secret


def find_token(database: Engine, secret: str) -> Token | None:
    """The token with this secret, even if it has been revoked."""
    with database.connect() as connection:
        return next(iter(_read(connection, tokens.c.digest == _hash(secret))), None)


def list_tokens(database: Engine) -> list[Token]:
    with database.connect() as connection:
        stored = _read(connection)
    if (visible := visible_projects(database)) is None:
        return stored
    return [token for token in stored if token.projects and set(token.projects) <= set(visible)]


def revoke_token(database: Engine, name: str, by: str) -> Token:
    """Revokes a token, and pauses the schedules that it last changed, so its code stops running."""
    if name not in (names := [token.name for token in list_tokens(database)]):
        raise NotFound(describe_unknown("token", name, names))
    with submit_transaction(database) as connection:
        changed_by_token = update(schedules).where(schedules.c.changed_by == name)
        connection.execute(changed_by_token.values(paused=True, next_at=None))
        live = update(tokens).where(tokens.c.name == name, tokens.c.revoked_at.is_(None))
        was_live = connection.execute(live.values(revoked_at=datetime.now(UTC))).rowcount
        (token,) = _read(connection, tokens.c.name == name)
        if was_live:
            _record(connection, by, "revoked", token)
        return token


def _read(connection: Connection, *which: ColumnElement[bool]) -> list[Token]:
    rows = connection.execute(select(tokens).where(*which).order_by(tokens.c.id)).all()
    names = defaultdict(list)
    if any(row.limited for row in rows):
        query = select(tokens.c.id, projects.c.name)
        query = query.select_from(token_projects.join(tokens).join(projects))
        for token_id, project in connection.execute(query.where(*which)):
            names[token_id].append(project)
    return [
        from_row(Token, row, projects=sorted(names[row.id]) if row.limited else None)
        for row in rows
    ]


def _record(connection: Connection, by: str, verb: str, token: Token) -> None:
    """The entry belongs to the token's project if it has only one, and otherwise to the server."""
    names = token.projects or []
    owner = project_id(connection, names[0]) if len(names) == 1 else None
    summary = f"{verb} the {token.role} token {token.name}, for {token.describe_projects()}"
    audit_log.record(connection, by, "token", summary, owner)


def _hash(secret: str) -> str:
    """Plain SHA-256 is enough: unlike a password, 256 random bits cannot be guessed."""
    return hashlib.sha256(to_bytes(secret)).hexdigest()
