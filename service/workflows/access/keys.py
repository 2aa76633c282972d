"""Authenticates, creates and revokes API keys."""

import hashlib
import hmac
import secrets

from service.domain import clock
from service.domain.access import PERMISSIONS, ApiKey, Caller, IssuedKey
from service.domain.errors import NotFound, Unauthorized
from service.domain.structs import copy_as
from service.domain.validation import Text, ValidationSchema, choice, load, text_error
from service.store import audit, keys
from service.store.database import Connection
from service.workflows.cache import wait_for_caches
from service.workflows.change_request import ChangeRequest
from service.workflows.installation import Installation, reading

_FROM_SETTINGS = Caller("settings", "admin", "admin")


class KeyValidationSchema(ValidationSchema):
    name = Text(required=True)
    role = choice(*PERMISSIONS, required=True)


def hashed(secret: str) -> str:
    # A key holds 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def holder(installation: Installation, secret_hash: str) -> Caller | None:
    admin_key = installation.settings.admin_key
    if admin_key and hmac.compare_digest(secret_hash, hashed(admin_key)):
        return _FROM_SETTINGS
    return installation.cache.caller(secret_hash)


def authenticate(installation: Installation, secret: str) -> Caller:
    if not (caller := holder(installation, hashed(secret))):
        raise Unauthorized("bad_key", "This API key is unknown, or has been revoked.")
    return caller


def _add_key(connection: Connection, caller: Caller, name: str, role: str) -> IssuedKey:
    key = ApiKey(secrets.token_hex(6), name, role, clock.now(), revoked_at=None)
    secret = "cl_" + secrets.token_urlsafe(32)
    keys.add(connection, key, hashed(secret))
    audit.add(connection, caller, "key_created", key=key.id, name=name, role=role)
    return copy_as(key, IssuedKey, key=secret)


def create_key(request: ChangeRequest, body: object) -> IssuedKey:
    given = load(KeyValidationSchema(), body)
    with request.transaction() as connection:
        return _add_key(connection, request.caller, **given)


def first_admin_key(request: ChangeRequest) -> str | None:
    """Creates an admin key and returns its secret, unless an admin key exists already."""
    if request.installation.settings.admin_key:
        return None
    with request.transaction() as connection:
        if any(key.role == "admin" and not key.revoked_at for key in keys.every(connection)):
            return None
        return _add_key(connection, request.caller, "admin", "admin").key


def revoke_key(request: ChangeRequest, key_id: str) -> None:
    with request.transaction() as connection:
        if text_error(key_id) or not keys.revoke(connection, key_id):
            raise NotFound("unknown_key", "There is no key with this id.")
        audit.add(connection, request.caller, "key_revoked", key=key_id)
    wait_for_caches()


list_keys = reading(keys.every)
