"""Erase an application or a person, everywhere."""

from datetime import UTC, datetime

from dateutil.relativedelta import relativedelta
from msgspec import Struct
from msgspec.structs import asdict

from service.domain import clock
from service.domain.access import Caller
from service.domain.book.records import StoredRecord, named_identity
from service.domain.checks import Flag, Shape, Text, load
from service.domain.errors import Conflict, Invalid
from service.store import applicants, audit, outcomes, predictions
from service.store.database import Connection
from service.store.idempotency import Retry
from service.store.predictions import Ownership
from service.store.staging import RECORDS
from service.workflows.book.staged_rows import sweep
from service.workflows.guards import no_import_is_open
from service.workflows.installation import Installation
from service.workflows.once import once


class EraseShape(Shape):
    external_id = Text()
    subject_id = Text()
    force = Flag(load_default=False)


class Erasure(Struct, frozen=True):
    """How much was erased."""

    records: int
    predictions: int
    reviews: int
    outcomes: int = 0


def erase(
    installation: Installation, caller: Caller, body: object, retry: Retry | None = None
) -> Erasure:
    asked = load(EraseShape(), body)
    external_id, subject_id = asked.get("external_id"), asked.get("subject_id")
    if (external_id is None) == (subject_id is None):
        raise Invalid("invalid_values", "Give either external_id or subject_id.")
    months, database = installation.settings.retention_months, installation.database

    def change() -> Erasure:
        no_import_is_open(connection)
        records, answered = _traces(connection, external_id, subject_id)
        retained = _count_retained(records, answered, months)
        if retained and not asked["force"]:
            raise Conflict(
                "retention_period",
                f"{retained} of these records and predictions are under {months} months old, "
                "and must be kept. To erase them anyway, give --force "
                '(over HTTP, "force": true).',
            )
        identities, ids = [x.identity for x in records], [x.id for x in answered]
        RECORDS.delete(connection, identities)
        reviews = predictions.erase(connection, ids)
        erased = Erasure(
            len(records), len(ids), reviews, outcomes.erase(connection, identities, ids)
        )
        by = "subject_id" if subject_id else "external_id"
        audit.add(
            connection, caller, "erased", by=by, within_retention=bool(retained), **asdict(erased)
        )
        return erased

    # The lock waits for a running import, which could bring the person back. The sweep removes the
    # hidden rows of one that was killed.
    with database.book_lock():
        sweep(database)
        with database.write() as connection:
            result = once(connection, retry, Erasure, change)
    database.flush_log()
    return result


def _count_retained(records: list[StoredRecord], answered: list[Ownership], months: int) -> int:
    retained_from = clock.stamp(datetime.now(UTC) - relativedelta(months=months))
    moments = [record.content.decided_at or record.stored_at for record in records]
    moments += [prediction.created_at for prediction in answered]
    return sum(moment > retained_from for moment in moments)


def _traces(
    connection: Connection, external_id: str | None, subject_id: str | None
) -> tuple[list[StoredRecord], list[Ownership]]:
    """A person's applications count even where a record or a request did not name the person.

    That does not hold for an application's id that is also someone else's.
    """
    if not subject_id:
        return _of_applications(connection, {external_id})
    records = applicants.of_subject(connection, subject_id)
    answered = predictions.belonging_to(connection, "subject_id", [subject_id])
    names = {r.content.external_id for r in records} | {p.external_id for p in answered}
    linked_records, linked_answers = _of_applications(connection, names)
    owners = [(r.content.external_id, r.content.subject_id) for r in linked_records]
    owners += [(p.external_id, p.subject_id) for p in linked_answers]
    own = names - {name for name, owner in owners if owner not in (None, subject_id)}
    records += [
        r for r in linked_records if r.content.external_id in own and not r.content.subject_id
    ]
    answered += [p for p in linked_answers if p.external_id in own and not p.subject_id]
    return records, answered


def _of_applications(
    connection: Connection, external_ids: set[str | None]
) -> tuple[list[StoredRecord], list[Ownership]]:
    names = [name for name in external_ids if name]
    records = applicants.by_identity(connection, [named_identity(name) for name in names])
    return list(records.values()), predictions.belonging_to(connection, "external_id", names)
