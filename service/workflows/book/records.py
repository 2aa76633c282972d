"""Historical records, one or a few at a time."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from msgspec.structs import asdict

from service.domain import clock, limits
from service.domain.access import Caller
from service.domain.book.outcomes import Claim, RecordDates
from service.domain.book.records import (
    Content,
    RecordCounts,
    StoredRecord,
    content_identity,
    content_of,
    digest,
    external_id_in,
    flat,
    named_identity,
)
from service.domain.checks import Json, invalid, shown
from service.domain.errors import Conflict, Erased, NotFound, TooLarge
from service.domain.schema.applicants import RecordShape, load_rows, shape_of
from service.domain.schema.fields import RECORD_NAMES, Schema
from service.domain.structs import recast
from service.files.headers import IDENTITY_COLUMN
from service.files.writer import csv_text
from service.store import applicants, audit, outcomes, schemas, state
from service.store.database import Connection
from service.store.idempotency import Retry
from service.store.paging import Page, page_of
from service.store.staging import OUTCOMES, RECORDS
from service.workflows.book.outcomes import OutcomeChanges, Source
from service.workflows.book.staged_rows import require_settled, write_settled
from service.workflows.installation import Installation
from service.workflows.lanes import Lane, in_lane
from service.workflows.once import earlier, once


class RecordChanges:
    """What storing some records, and the outcomes that they carry, would change."""

    def __init__(
        self,
        connection: Connection,
        records: Mapping[str, Content],
        stored: Mapping[str, StoredRecord],
        defaults: Mapping[str, bool | None],
        source: Source = "record",
    ) -> None:
        """`stored` has those of the records that exist. A default of None clears the outcome."""
        self._connection, self._rows, self._ids = connection, dict(records), {}
        for identity, record in stored.items():
            if record.content == records[identity]:
                del self._rows[identity]
            else:
                self._ids[identity] = record.id
        now = clock.now()
        dates = {
            x: RecordDates(records[x].decided_at, now if x in self._rows else stored[x].stored_at)
            for x in defaults
        }
        self.outcomes = OutcomeChanges(connection, list(defaults), dates)
        for identity, defaulted in defaults.items():
            if defaulted is None:
                self.outcomes.withdraw(identity)
            else:
                self.outcomes.take(Claim(identity, defaulted, None), source)
        updated = len(self._ids.keys() | (self.outcomes.changed & stored.keys()))
        self.counts = RecordCounts(len(records) - len(stored), updated, len(stored) - updated)

    def store(self, staged: bool) -> bool:
        """Returns whether anything stored was replaced."""
        RECORDS.put(self._connection, self._rows, self._ids, staged)
        return self.outcomes.store(staged) or bool(self._ids)


def put(
    connection: Connection,
    records: Mapping[str, Content],
    defaults: Mapping[str, bool] | None = None,
) -> RecordCounts:
    """A record that `defaults` does not name keeps the outcome that it has."""
    stored = applicants.by_identity(connection, list(records))
    changes = RecordChanges(connection, records, stored, defaults or {})
    changes.store(staged=False)
    return changes.counts


def _existing(connection: Connection, record_id: int) -> StoredRecord:
    if not (record := applicants.read(connection, record_id)):
        raise NotFound("unknown_applicant", f"There is no record {record_id}.")
    return record


class _Added(RecordCounts, frozen=True):
    ids: list[int]


def add(
    installation: Installation,
    caller: Caller,
    rows: Sequence[object],
    single: bool,
    retry: Retry | None = None,
) -> tuple[list[StoredRecord], RecordCounts]:
    """With `single`, errors are keyed by field alone, and not by row first."""
    if len(rows) > limits.BATCH_ROWS:
        raise TooLarge("too_large", f"A list holds at most {limits.BATCH_ROWS:,} records.")

    def checked(schema: Schema) -> list[Json]:
        return load_rows(shape_of(RecordShape, schema), rows, single)

    def change(connection: Connection) -> _Added:
        is_same = (latest := schemas.current(connection)).document == schema.document
        records = _identified(
            connection, contents if is_same else [*map(content_of, checked(latest))]
        )
        carried = zip(records, (row.get("defaulted") for row in loaded), strict=True)
        defaults = {identity: x for identity, x in carried if x is not None}
        require_settled(connection, outcomes=list(defaults))
        counts = put(connection, records, defaults)
        stored = applicants.by_identity(connection, list(records))
        audit.add(connection, caller, "records_added", **asdict(counts))
        return recast(counts, _Added, ids=[stored[identity].id for identity in records])

    def add_once(connection: Connection) -> tuple[list[StoredRecord], RecordCounts]:
        return _as_stored(connection, once(connection, retry, _Added, partial(change, connection)))

    with installation.database.read() as connection:
        # The schema of the first request may have accepted what today's refuses.
        if added := earlier(connection, retry, _Added, time.time()):
            return _as_stored(connection, added)
        schema = schemas.current(connection)
    contents = list(map(content_of, loaded := checked(schema)))
    return write_settled(installation.database, add_once)


def _as_stored(connection: Connection, added: _Added) -> tuple[list[StoredRecord], RecordCounts]:
    stored = applicants.by_id(connection, added.ids)
    if len(stored) < len(added.ids):
        raise Erased("erased", "These records were stored, and some have since been erased.")
    return [stored[record_id] for record_id in added.ids], recast(added, RecordCounts)


def _identified(connection: Connection, contents: list[Content]) -> dict[str, Content]:
    """Unlike a file's row, a posted record with no id is always a further application."""
    records: dict[str, Content] = {}
    occurrences: dict[str, int] = {}
    for index, content in enumerate(contents):
        if content.external_id is None:
            own = digest(content)
            occurrences[own] = 1 + (
                occurrences.get(own) or applicants.last_occurrence(connection, own)
            )
            records[content_identity(own, occurrences[own])] = content
        elif named_identity(content.external_id) in records:
            raise invalid({index: {"external_id": ["An earlier row has this id too."]}})
        else:
            records[named_identity(content.external_id)] = content
    return records


def read(installation: Installation, record_id: int) -> StoredRecord:
    with installation.database.read() as connection:
        return _existing(connection, record_id)


def count(installation: Installation) -> int:
    with installation.database.read() as connection:
        return applicants.count(connection)


def page(
    installation: Installation, limit: int, cursor: int | None, **ids: str
) -> tuple[Page[StoredRecord], int]:
    """A page, and how many records match in all."""
    with installation.database.read() as connection:
        found = applicants.after(connection, cursor or 0, limit + 1, **ids)
        return page_of(found, limit, lambda record: record.id), applicants.count(connection, **ids)


def correct(
    installation: Installation, caller: Caller, record_id: int, body: object
) -> StoredRecord:
    def change(connection: Connection) -> StoredRecord:
        state.lock(connection)
        record = _existing(connection, record_id)
        shape = shape_of(RecordShape, schemas.current(connection))
        # An older record may lack a field that is required today.
        shape.partial = True
        [changes] = load_rows(shape, [body], single=True)
        content = content_of(flat(record.content) | changes)
        identity = record.identity
        if content.external_id != record.content.external_id:
            if content.external_id is None:
                raise invalid({"external_id": ["Can be changed, but not removed."]})
            identity = named_identity(content.external_id)
        touched, is_renamed = [record.identity, identity], identity != record.identity
        require_settled(
            connection, touched, touched if is_renamed or "defaulted" in changes else ()
        )
        if is_renamed:
            _rename(connection, record.identity, identity)
        RECORDS.put(connection, {identity: content}, {identity: record_id}, staged=False)
        if changes.get("defaulted") is not None:
            put(connection, {identity: content}, {identity: changes["defaulted"]})
        elif "defaulted" in changes:
            OUTCOMES.delete(connection, [identity])
        audit.add(connection, caller, "record_corrected", record_id=record_id, fields=list(changes))
        return _existing(connection, record_id)

    return write_settled(installation.database, change)


def _rename(connection: Connection, identity: str, renamed: str) -> None:
    name = shown(external_id_in(renamed))
    if applicants.by_identity(connection, [renamed]):
        raise Conflict("id_in_use", f"Another record has the id {name}.")
    if len(outcomes.by_identity(connection, [identity, renamed])) == 2:
        raise Conflict("id_in_use", f"Both this record and {name} have an outcome. Delete one.")
    RECORDS.delete(connection, [identity])
    outcomes.follow_record(connection, identity, renamed)


def delete(installation: Installation, caller: Caller, record_id: int) -> None:
    with installation.database.write() as connection:
        state.lock(connection)
        RECORDS.delete(connection, [identity := _existing(connection, record_id).identity])
        outcomes.delete_with_record(connection, identity)
        audit.add(connection, caller, "record_deleted", record_id=record_id)
    installation.database.flush_log()


@in_lane(Lane.EXPORTS)
def export(installation: Installation, **ids: str) -> Iterator[str]:
    """The book as of one moment, however long it takes to read."""
    with installation.database.snapshot() as connection:
        names = [*RECORD_NAMES, *schemas.current(connection).fields]
        yield csv_text([[*names, IDENTITY_COLUMN, "defaulted"]])
        cursor = 0
        while found := applicants.after(connection, cursor, limits.PAGE_ROWS, **ids):
            cursor = found[-1].id
            rows = (
                [*map(flat(content).get, names), None if content.external_id else identity, outcome]
                for _, identity, _, content, outcome in found
            )
            yield csv_text(rows)
