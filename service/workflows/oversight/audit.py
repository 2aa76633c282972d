"""Who changed what."""

from service.domain.access import AuditEntry
from service.store import audit
from service.store.paging import Page
from service.workflows.installation import Installation


def audit_log(
    installation: Installation, limit: int, cursor: int | None = None
) -> Page[AuditEntry]:
    with installation.database.read() as connection:
        return audit.page(connection, limit, cursor)
