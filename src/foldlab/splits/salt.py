"""The secret that decides the hidden split."""

import hashlib
import secrets
from pathlib import Path

from foldlab.base.errors import UserError
from foldlab.base.files import read_text, write_text

SALT_FILE = "salt.txt"
MIN_SALT_LENGTH = 32


def settle_salt(private: Path, given: Path | None) -> str:
    """The hash of the private folder's salt, which is copied from `given` or made at random if there is none yet.

    A stored salt is never replaced, not even by --force: it is the only way to draw that hidden split again.
    """
    stored = private / SALT_FILE
    source = given or stored
    salt = read_text(source).strip() if given or stored.exists() else secrets.token_hex(MIN_SALT_LENGTH)
    if len(salt) < MIN_SALT_LENGTH:
        raise UserError(f"{source} holds {len(salt)} characters, and a salt needs at least {MIN_SALT_LENGTH}.")
    if not stored.exists():
        write_text(stored, salt + "\n")
        stored.chmod(0o600)
    elif read_text(stored).strip() != salt:
        raise UserError(f"{stored} holds another salt than {given}. Move it away, or choose another private folder.")
    return hashlib.sha256(salt.encode()).hexdigest()
