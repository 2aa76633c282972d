"""Reads the audit log, which says who changed what."""

from service.domain.access import ALL_ENTRIES, AuditEntry, AuditFilters
from service.store import audit
from service.store.paging import Page
from service.workflows.installation import Installation, reading
from service.workflows.preconditions import WATCHED


def audit_log(
    installation: Installation,
    limit: int,
    cursor: int | None = None,
    filters: AuditFilters = ALL_ENTRIES,
) -> Page[AuditEntry]:
    with installation.database.read() as connection:
        return audit.page(connection, limit, cursor, filters)


actors_and_actions = reading(audit.actors_and_actions)


def last_watched_id(installation: Installation) -> int:
    """Returns the id for `unchanged_since`. Read it before reading what a page shows."""
    with installation.database.read() as connection:
        return audit.last_id(connection, WATCHED)
