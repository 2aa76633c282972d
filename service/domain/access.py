"""Callers, their roles and permissions, API keys and audit entries."""

from typing import NamedTuple

from msgspec import Struct

from service.domain.errors import Forbidden
from service.domain.structs import Json

# Officers must not see monitored fields. A score key reads only the predictions that it sent.
PERMISSIONS = {
    "score": frozenset({"score", "monitored"}),
    "read": frozenset({"read", "monitored"}),
    "officer": frozenset({"score", "read", "what_if", "review"}),
    "admin": frozenset({"score", "read", "what_if", "review", "monitored", "admin"}),
}


def roles_with(permission: str) -> list[str]:
    return [role for role, granted in PERMISSIONS.items() if permission in granted]


class Caller(NamedTuple):
    key_id: str
    name: str
    role: str

    def may(self, permission: str) -> bool:
        return permission in PERMISSIONS[self.role]

    def require(self, permission: str, what: str = "This") -> None:
        if not self.may(permission):
            roles = " or ".join(roles_with(permission))
            raise Forbidden(
                "wrong_role", f"{what} needs the role {roles}; this key has {self.role}."
            )


class ApiKey(Struct, frozen=True):
    id: str
    name: str
    role: str
    created_at: str
    revoked_at: str | None


class IssuedKey(ApiKey, frozen=True):
    """A new key with its secret, which is shown only this once."""

    key: str


class AuditEntry(Struct, frozen=True):
    id: int
    at: str
    actor: str
    key_id: str
    action: str
    detail: Json


class AuditFilters(Struct, frozen=True):
    actor: str | None = None
    # An empty tuple matches any action.
    actions: tuple[str, ...] = ()
    since: str | None = None
    until: str | None = None
    # Only entries with a higher id match.
    after: int = 0


ALL_ENTRIES = AuditFilters()
