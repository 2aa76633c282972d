"""Reads and changes the schema."""

from collections import Counter
from collections.abc import Sequence

import orjson

from service.domain.access import Caller
from service.domain.book.records import SYNTHETIC_PREFIX
from service.domain.errors import Conflict, NotFound
from service.domain.schema.document import DEFAULT_SCHEMA, changed_fields
from service.domain.schema.fields import Field, Schema
from service.domain.structs import Json
from service.domain.text import listed, quoted, suggestion
from service.domain.warnings import WarningMessage, warning
from service.store import applicants, audit, schemas
from service.store.database import Connection
from service.workflows.cache import wait_for_caches
from service.workflows.change_request import ChangeRequest
from service.workflows.installation import Installation, reading
from service.workflows.preconditions import no_import_is_open


def of_stored_book(installation: Installation) -> Schema | None:
    """Returns the current schema, or None if the book is empty or has only the demo's records."""
    with installation.database.read() as connection:
        is_there = applicants.any_without_prefix(connection, SYNTHETIC_PREFIX)
        return schemas.current(connection) if is_there else None


def unit_warnings(before: Schema | None, schema: Schema) -> tuple[WarningMessage, ...]:
    if not before:
        return ()
    found = [
        warning(
            "percent_changed",
            f"Stored values of {name} are {old.percent}, and are not converted. Import the whole "
            "book again, into a new database if it has no ids, and then train.",
            name,
        )
        for name, old in before.fields.items()
        if old.percent and schema.fields.get(name, old).percent not in (None, old.percent)
    ]
    if before.currency != schema.currency:
        detail = (
            f"Stored amounts are in {before.currency}, and are not converted. Training will take "
            f"them for {schema.currency}, and so will the policy's limits."
        )
        found.append(warning("currency_changed", detail))
    return tuple(found)


def cautions(installation: Installation, schema: Schema) -> list[str]:
    """Returns the signs that this schema is for another book than the one that is stored."""
    if not (before := of_stored_book(installation)):
        return []
    signs = [found.detail for found in unit_warnings(before, schema)]
    if dropped := [name for name in before.fields if name not in schema.fields]:
        signs.append(f"Stored records have {listed(dropped)}, which this schema leaves out.")
    advice = "Training still uses the stored records. Give another book a database of its own."
    return [*signs, advice] if signs else []


def save_schema(connection: Connection, caller: Caller, before: Schema, schema: Schema) -> None:
    schemas.make_current(connection, schema.document)
    added, removed, changed = changed_fields(before.document, schema.document)
    audit.add(connection, caller, "schema_set", added=added, removed=removed, changed=changed)


def change(request: ChangeRequest, schema: Schema) -> None:
    def save(connection: Connection) -> bool:
        # A queued import reads the schema when it starts, and must find the one it was sent for.
        if (before := schemas.current(connection)).document != schema.document:
            no_import_is_open(connection)
        # The scan held no lock, so records may have changed since.
        if audit.last_id(connection) != last_change:
            _refuse_contradictions(connection, schema)
        save_schema(connection, request.caller, before, schema)
        return True

    # A repeat must not wait for the book, which the import that followed may hold.
    if request.stored_result(bool):
        return
    database = request.installation.database
    with database.book_lock():
        with database.read() as connection:
            last_change = audit.last_id(connection)
            _refuse_contradictions(connection, schema)
        request.run(bool, save)
    wait_for_caches()


def confirm(request: ChangeRequest, names: Sequence[str] = ()) -> list[str]:
    """Confirms the named fields, or all fields. Returns those that were unconfirmed."""
    with request.transaction() as connection:
        before = schemas.current(connection)
        if unknown := next((name for name in names if name not in before.fields), None):
            detail = f"{quoted(unknown)} is not a field.{suggestion(unknown, before.fields)}"
            raise NotFound("unknown_field", detail)
        if marked := [name for name in before.unconfirmed if name in names or not names]:
            confirmed = before.document.with_key("unconfirmed", dict.fromkeys(marked))
            save_schema(connection, request.caller, before, Schema(confirmed))
    return marked


def _allowed(field: Field | None) -> object:
    return field and (field.type, field.min, field.max, field.values, field.missing_codes)


def _refuse_contradictions(connection: Connection, schema: Schema) -> None:
    before = schemas.current(connection)
    # A field that was removed and now returns still has its old values.
    used = {*DEFAULT_SCHEMA.fields, *schemas.names_ever_set(connection)}
    fields = [
        field
        for name, field in schema.fields.items()
        if name in used and _allowed(field) != _allowed(before.fields.get(name))
    ]
    counts: Counter[str] = Counter()
    examples: Json = {}
    for page in applicants.pages(connection) if fields else ():
        for record_id, *_, text in page:
            values = orjson.loads(text)
            for field in fields:
                if field.name in values and (error := field.error(values[field.name])):
                    counts[field.name] += 1
                    example = {"id": record_id, "value": values[field.name], "cause": error}
                    examples.setdefault(field.name, example)
    if counts:
        found = " ".join(
            f"{name}: {counts[name]:,} stored, such as {quoted(x['value'])} in record {x['id']}. "
            f"{x['cause']}"
            for name, x in list(examples.items())[:5]
        )
        raise Conflict(
            "schema_conflict",
            f"Stored values contradict this schema. {found} Correct them, or use a new name.",
            {name: {"count": counts[name], "example": examples[name]} for name in counts},
        )


current = reading(schemas.current)
# Raises if stored values contradict the given schema.
check = reading(_refuse_contradictions)
