"""Who changed what."""

from service.domain.access import ALL_ENTRIES, AuditEntry, AuditFilters
from service.store import audit
from service.store.paging import Page
from service.workflows.installation import Installation
from service.workflows.preconditions import WATCHED


def audit_log(
    installation: Installation,
    limit: int,
    cursor: int | None = None,
    filters: AuditFilters = ALL_ENTRIES,
) -> Page[AuditEntry]:
    with installation.database.read() as connection:
        return audit.page(connection, limit, cursor, filters)


def actors_and_actions(installation: Installation) -> tuple[list[str], list[str]]:
    with installation.database.read() as connection:
        return audit.actors_and_actions(connection)


def last_watched_id(installation: Installation) -> int:
    """For `guards.unchanged_since`. Read it before whatever a person is shown."""
    with installation.database.read() as connection:
        return audit.last_id_of(connection, WATCHED)
