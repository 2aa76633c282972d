"""A synthetic book and a version trained on it, for a first look."""

from msgspec.structs import asdict

from service.domain.access import Caller
from service.domain.book.records import SYNTHETIC_PREFIX, content_of, named_identity
from service.domain.book.synthetic import synthetic_records
from service.domain.errors import Conflict
from service.domain.schema.document import DEFAULT_SCHEMA
from service.domain.training.options import training_options
from service.store import applicants, audit, keys, schemas, state
from service.workflows.access.keys import revoke_key
from service.workflows.book.records import put
from service.workflows.installation import Installation
from service.workflows.versions.retrain import retrain

KEY = {"name": "demo", "role": "officer"}


def install(installation: Installation, caller: Caller) -> None:
    """Does nothing the second time, and never touches a lender's own book."""
    records = {named_identity(row["external_id"]): content_of(row) for row in synthetic_records()}
    with installation.database.write() as connection:
        live = state.lock(connection).live_version
        if live and installation.cache.version(live).data.synthetic_rows:
            return
        others = applicants.count(connection) - len(applicants.by_identity(connection, [*records]))
        if live or others or schemas.current(connection).document != DEFAULT_SCHEMA:
            raise Conflict(
                "not_empty", "This database has a book of its own, so the demo was not added."
            )
        audit.add(connection, caller, "demo_added", **asdict(put(connection, records)))
    retrain(installation, caller, training_options({"promote": True, "note": "Synthetic demo"}))


def remove(installation: Installation, caller: Caller) -> int:
    with installation.database.write() as connection:
        state.lock(connection)
        removed = applicants.delete_named(connection, SYNTHETIC_PREFIX)
        audit.add(connection, caller, "demo_removed", records=removed)
        open_keys = [key for key in keys.every(connection) if not key.revoked_at]
    for key in open_keys:
        if (key.name, key.role) == (KEY["name"], KEY["role"]):
            revoke_key(installation, caller, key.id)
    return removed
