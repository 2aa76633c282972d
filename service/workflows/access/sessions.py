"""Console sessions. A session's token stands for a key, until it expires or the key is revoked."""

import secrets

from service.domain.access import Caller
from service.store import keys
from service.workflows.access.keys import authenticate, hashed, holder
from service.workflows.installation import Installation

SESSION_HOURS = 12


def sign_in(installation: Installation, secret: str, earlier: str = "") -> str:
    """Ends the browser's `earlier` session, unless that is this key's and other tabs need it."""
    authenticate(installation, secret).require("read", "The console")
    token = secrets.token_urlsafe(32)
    with installation.database.write() as connection:
        if keys.session_secret_hash(connection, hashed(earlier)) == hashed(secret):
            return earlier
        keys.drop_session(connection, hashed(earlier))
        keys.add_session(connection, hashed(token), hashed(secret), SESSION_HOURS * 3600)
    return token


def signed_in(installation: Installation, token: str) -> Caller | None:
    with installation.database.read() as connection:
        secret_hash = keys.session_secret_hash(connection, hashed(token))
    return holder(installation, secret_hash) if secret_hash else None


def sign_out(installation: Installation, token: str) -> None:
    with installation.database.write() as connection:
        keys.drop_session(connection, hashed(token))
