"""Encrypts secrets for the database, with keys that are not in the database or in its backups."""

import base64
import hashlib
import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from warpwatch.client import state_folder

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

KEY_FILE = "secret-key"
_MIN_TOKEN_LENGTH = 20  # Characters. A shorter Ray token could be guessed.


def encrypt(secret: str) -> list[str]:
    """Returns the secret's ciphertext under each of this machine's keys."""
    _make_key_if_missing()
    return [cipher.encrypt(secret.encode()).decode() for cipher in _ciphers()]


def decrypt(ciphertexts: Sequence[str]) -> str | None:
    """The inverse of `encrypt`. Returns None if this machine has none of the keys."""
    from cryptography.fernet import InvalidToken

    for cipher in _ciphers():
        for ciphertext in ciphertexts:
            with suppress(InvalidToken):
                return cipher.decrypt(ciphertext).decode()
    return None


def _ciphers() -> Iterator["Fernet"]:
    """Yields a cipher for the state folder's key, and one for the cluster's shared Ray token."""
    from cryptography.fernet import Fernet

    token = os.environ.get("RAY_AUTH_TOKEN", "")
    keys = (
        state_folder.read_state_file(KEY_FILE),
        token if len(token) >= _MIN_TOKEN_LENGTH else None,
    )
    for key in filter(None, keys):
        derived = hashlib.sha256(b"warpwatch variant secrets\0" + os.fsencode(key)).digest()
        yield Fernet(base64.urlsafe_b64encode(derived))


def _make_key_if_missing() -> None:
    if state_folder.read_state_file(KEY_FILE):
        return
    from filelock import FileLock

    state_folder.state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    # Without the lock, one server could overwrite the key that another has just made.
    with FileLock(state_folder.state_folder() / f"{KEY_FILE}.lock"):
        if not state_folder.read_state_file(KEY_FILE):
            state_folder.write_state_file(KEY_FILE, secrets.token_urlsafe(32))
