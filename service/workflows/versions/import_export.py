"""Exports a version as JSON, and imports one from another installation."""

from service.domain.structs import Json
from service.domain.versions import formats
from service.domain.versions.version import NewVersion
from service.store import applicants, audit, schemas, state, versions
from service.store.database import Connection
from service.workflows.cache import wait_for_caches
from service.workflows.change_request import ChangeRequest
from service.workflows.installation import Installation
from service.workflows.versions import catalog
from service.workflows.versions.promotions import promote_if_due


def export_json(installation: Installation, version: int | None) -> Json:
    number = installation.cache.number(version)
    with installation.database.read() as connection:
        return formats.to_file(versions.as_stored(connection, number))


def import_version(request: ChangeRequest, document: object) -> NewVersion:
    imported = formats.from_file(document)
    note = f"Version {imported.version} of another installation"

    def change(connection: Connection) -> NewVersion:
        if state.read(connection).schema_id is None and not applicants.count(connection):
            # A review is stored as a record, so the schema must have this version's fields.
            schemas.make_current(connection, imported.schema)
            audit.add(connection, request.caller, "schema_from_import")
        version = catalog.add(connection, request.caller, imported, "import", note)
        return promote_if_due(connection, request.caller, version, wanted=False)

    result = request.run(NewVersion, change)
    wait_for_caches()
    return result
