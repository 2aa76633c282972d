"""Who is calling, and what their role lets them do."""

from typing import NamedTuple

from service.domain.errors import Forbidden

PERMISSIONS = {
    "score": frozenset({"score"}),
    "read": frozenset({"read"}),
    "officer": frozenset({"score", "read", "what_if", "review"}),
    "admin": frozenset({"score", "read", "what_if", "review", "admin"}),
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
