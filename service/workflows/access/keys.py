"""API keys, console sessions, and the audit log of what their holders did."""

import hashlib
import hmac
import secrets

from service.domain import clock
from service.domain.checks import Json, Shape, Text, choice, load, text_fault
from service.domain.errors import NotFound, Unauthorized
from service.domain.roles import PERMISSIONS, Caller
from service.store import audit, keys, state
from service.store.database import Connection
from service.store.paging import Page
from service.workflows.cache import wait_for_caches
from service.workflows.installation import Installation

SESSION_HOURS = 12

_FROM_SETTINGS = Caller("settings", "admin", "admin")


class KeyShape(Shape):
    name = Text(required=True)
    role = choice(*PERMISSIONS, required=True)


def _hashed(secret: str) -> str:
    # A key holds 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _holder(installation: Installation, secret_hash: str) -> Caller | None:
    admin_key = installation.settings.admin_key
    if admin_key and hmac.compare_digest(secret_hash, _hashed(admin_key)):
        return _FROM_SETTINGS
    return installation.cache.caller(secret_hash)


def authenticate(installation: Installation, secret: str) -> Caller:
    if not (caller := _holder(installation, _hashed(secret))):
        raise Unauthorized("bad_key", "This API key is unknown, or has been revoked.")
    return caller


def _add_key(connection: Connection, caller: Caller, asked: Json) -> Json:
    key = {"id": secrets.token_hex(6), **asked, "created_at": clock.now(), "revoked_at": None}
    secret = "cl_" + secrets.token_urlsafe(32)
    keys.add(connection, key, _hashed(secret))
    audit.add(connection, caller, "key_created", key=key["id"], **asked)
    return key | {"key": secret}


def create_key(installation: Installation, caller: Caller, body: object) -> Json:
    asked = load(KeyShape(), body)
    with installation.database.write() as connection:
        return _add_key(connection, caller, asked)


def first_admin_key(installation: Installation, caller: Caller) -> str | None:
    """A new key, if there is no way in otherwise."""
    if installation.settings.admin_key:
        return None
    with installation.database.write() as connection:
        state.lock(connection)
        if any(key["role"] == "admin" and not key["revoked_at"] for key in keys.every(connection)):
            return None
        return str(_add_key(connection, caller, {"name": "admin", "role": "admin"})["key"])


def list_keys(installation: Installation) -> list[Json]:
    with installation.database.read() as connection:
        return keys.every(connection)


def revoke_key(installation: Installation, caller: Caller, key_id: str) -> None:
    with installation.database.write() as connection:
        if text_fault(key_id) or not keys.revoke(connection, key_id):
            raise NotFound("unknown_key", "There is no key with this id.")
        audit.add(connection, caller, "key_revoked", key=key_id)
    wait_for_caches()


def sign_in(installation: Installation, secret: str) -> str:
    """A token that stands for the key, until it expires or the key is revoked."""
    authenticate(installation, secret)
    token = secrets.token_urlsafe(32)
    with installation.database.write() as connection:
        keys.add_session(connection, _hashed(token), _hashed(secret), SESSION_HOURS * 3600)
    return token


def signed_in(installation: Installation, token: str) -> Caller | None:
    with installation.database.read() as connection:
        secret_hash = keys.session_secret_hash(connection, _hashed(token))
    return _holder(installation, secret_hash) if secret_hash else None


def sign_out(installation: Installation, token: str) -> None:
    with installation.database.write() as connection:
        keys.drop_session(connection, _hashed(token))


def audit_log(installation: Installation, limit: int, cursor: int | None = None) -> Page:
    with installation.database.read() as connection:
        return audit.page(connection, limit, cursor)
