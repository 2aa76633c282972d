"""Authenticates, creates, rotates and revokes API keys."""

import hashlib
import hmac
import secrets
import time
from functools import lru_cache

from marshmallow import validate
from msgspec.structs import asdict, replace

from service.domain import clock
from service.domain.access import PERMISSIONS, SETTINGS_KEY, ApiKey, Caller, IssuedKey, User
from service.domain.errors import Conflict, NotFound, Unauthorized
from service.domain.structs import copy_as
from service.domain.validation import (
    Email,
    Text,
    Timestamp,
    ValidationSchema,
    Whole,
    choice,
    invalid,
    load,
    text_error,
)
from service.store import audit, keys, users
from service.store.database import Connection
from service.workflows.access.controls import check_command_line
from service.workflows.cache import wait_for_caches
from service.workflows.change_request import ChangeRequest
from service.workflows.installation import Installation, reading

_FROM_SETTINGS = Caller(SETTINGS_KEY, "admin", "admin")
_MINUTES_IN_A_WEEK = 7 * 24 * 60


class KeyValidationSchema(ValidationSchema):
    name = Text(required=True)
    role = choice(*PERMISSIONS, required=True)
    user = Email(allow_none=True)
    expires_at = Timestamp(allow_none=True)


class RotationValidationSchema(ValidationSchema):
    expires_at = Timestamp(allow_none=True)
    overlap_minutes = Whole(
        validate=validate.Range(0, _MINUTES_IN_A_WEEK),
        metadata={"description": "How long the old secret still works. By default it does not."},
    )


def hashed(secret: str) -> str:
    # A key holds 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


_hashed_setting = lru_cache(1)(hashed)


def holder_of(installation: Installation, secret_hash: str) -> Caller:
    admin_key = installation.settings.admin_key
    if admin_key and hmac.compare_digest(secret_hash, _hashed_setting(admin_key)):
        return _FROM_SETTINGS
    if not (caller := installation.cache.caller(secret_hash)):
        raise Unauthorized("bad_key", "This API key is unknown, or has been revoked.")
    return caller


def authenticate(installation: Installation, secret: str) -> Caller:
    return holder_of(installation, hashed(secret))


def _issued(connection: Connection, caller: Caller, key: ApiKey, action: str) -> IssuedKey:
    """Checks that the caller may have a new secret for this key, and makes the secret."""
    if key.role == "admin" and not (caller.user and caller.user.email == key.user):
        check_command_line(connection, caller, "make an admin key for someone else")
    if not key.works_at(clock.now()):
        raise invalid(
            {"expires_at": [f"The key's expiry, {key.expires_at}, has passed. Give a later one."]}
        )
    detail = {n: x for n, x in asdict(key).items() if x and n not in ("id", "created_at")}
    audit.add(connection, caller, action, key=key.id, **detail)
    return copy_as(key, IssuedKey, key="cl_" + secrets.token_urlsafe(32))


def _owner(connection: Connection, email: str, role: str | None) -> User:
    if not (user := users.find(connection, email)) or user.disabled:
        raise invalid({"user": [f"{email} is not a user, or is disabled."]})
    # An officer may have a score or read key. It will hide monitored fields all the same.
    if role and not all(map(user.may, PERMISSIONS[role] - {"monitored"})):
        raise invalid({"role": [f"Allows more than {user.name}'s own role, {user.role}."]})
    return user


def _add_key(
    connection: Connection,
    caller: Caller,
    name: str = "",
    role: str = "",
    user: str | None = None,
    expires_at: str | None = None,
) -> IssuedKey:
    if owner := _owner(connection, user, role) if user else None:
        name, role = name or owner.name, role or owner.role
    key = ApiKey(secrets.token_hex(6), name, role, clock.now(), None, user, expires_at, None)
    issued = _issued(connection, caller, key, "key_created")
    keys.add(connection, key, owner, hashed(issued.key))
    return issued


def create_key(request: ChangeRequest, body: object) -> IssuedKey:
    """A user's key has the user's name and role by default."""
    has_user = isinstance(body, dict) and bool(body.get("user"))
    given = load(KeyValidationSchema(partial=has_user), body)
    with request.transaction() as connection:
        return _add_key(connection, request.caller, **given)


def first_admin_key(request: ChangeRequest) -> str | None:
    """Creates an admin key and returns its secret, unless an admin has a way in already."""
    settings = request.installation.settings
    if settings.admin_key:
        return None
    with request.transaction() as connection:
        has_key = any(x.role == "admin" and x.works_at(clock.now()) for x in keys.every(connection))
        if has_key or (settings.oidc_issuer and users.admins(connection)):
            return None
        return _add_key(connection, request.caller, "admin", "admin").key


def _existing(connection: Connection, key_id: str) -> ApiKey:
    if text_error(key_id) or not (key := keys.read(connection, key_id)):
        raise NotFound("unknown_key", "There is no key with this id.")
    return key


def rotate_key(request: ChangeRequest, key_id: str, body: object) -> IssuedKey:
    """The key keeps its id, and so its applications, its decisions and its retries."""
    given = load(RotationValidationSchema(), body)
    overlap_ends = clock.at_second(int(time.time()) + 60 * given.pop("overlap_minutes", 0))
    with request.transaction() as connection:
        if (key := _existing(connection, key_id)).revoked_at:
            raise Conflict("key_revoked", "This key is revoked. Make a new key.")
        rotated = replace(key, **given)
        old_ends = min(filter(None, (overlap_ends, key.expires_at, rotated.expires_at)))
        rotated = replace(rotated, earlier_secret_expires_at=old_ends)
        issued = _issued(connection, request.caller, rotated, "key_rotated")
        keys.rotate(connection, issued, hashed(issued.key))
    wait_for_caches()
    return issued


def revoke_key(request: ChangeRequest, key_id: str) -> None:
    with request.transaction() as connection:
        keys.revoke(connection, _existing(connection, key_id).id)
        audit.add(connection, request.caller, "key_revoked", key=key_id)
    wait_for_caches()


list_keys = reading(keys.every)
