"""Adds, reads, corrects, deletes and exports historical records."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec.structs import asdict

from service.domain import clock, limits
from service.domain.access import Caller
from service.domain.book.loans import IncomingReport, RecordFacts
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
from service.domain.decisioning.application import ANOTHER_PERSON, id_in_use
from service.domain.errors import Conflict, Erased, NotFound, TooLarge
from service.domain.schema.applicants import (
    RecordValidationSchema,
    applicant_validation_schema,
    load_rows,
)
from service.domain.schema.fields import IDS, RECORD_NAMES, Schema, unmonitored
from service.domain.structs import Json, copy_as
from service.domain.text import quoted
from service.domain.validation import invalid
from service.domain.warnings import WarningMessage
from service.files.headers import IDENTITY_COLUMN
from service.files.writer import (
    OutputColumn,
    TableFormat,
    TablePage,
    by_column,
    column_for,
    type_of,
    write_table,
)
from service.store import applicants, applications, audit, loans, schemas
from service.store.database import Connection
from service.store.paging import Page, page_of
from service.store.staging import LOANS, RECORDS, Staging
from service.workflows.book.loan_changes import LoanChanges, warnings_on
from service.workflows.book.staged_rows import require_unstaged, write_unstaged
from service.workflows.change_request import ChangeRequest
from service.workflows.installation import Installation, reading
from service.workflows.worker_pools import WorkerPool, in_pool


class RecordChanges:
    """What storing some records, and the outcomes that they carry, would change."""

    def __init__(
        self,
        connection: Connection,
        records: Mapping[str, Content],
        stored: Mapping[str, StoredRecord],
        reports: Sequence[IncomingReport],
        correct: bool = False,
    ) -> None:
        """`stored` has the records that exist already. `correct` replaces the loans' histories."""
        self._connection, self._rows, self._ids = connection, dict(records), {}
        for identity, record in stored.items():
            if record.content == records[identity]:
                del self._rows[identity]
            else:
                self._ids[identity] = record.id
        now = clock.now()
        facts = {
            x: RecordFacts(
                records[x].decided_at,
                now if x in self._rows else stored[x].stored_at,
                records[x].approved,
            )
            for x, *_ in reports
        }
        groups = [[report] for report in reports]
        self.loans = LoanChanges(connection, groups, correct, facts, are_outcomes=True)
        updated = len(self._ids.keys() | (self.loans.changed.keys() & stored.keys()))
        self.counts = RecordCounts(len(records) - len(stored), updated, len(stored) - updated)

    def store(self, staged: Staging | None) -> bool:
        """Returns whether anything stored was replaced."""
        RECORDS.put(self._connection, self._rows, self._ids, staged)
        return self.loans.store(staged) or bool(self._ids)


def put(
    connection: Connection,
    records: Mapping[str, Content],
    defaults: Mapping[str, bool] | None = None,
    correct: bool = False,
) -> RecordChanges:
    """A record that `defaults` does not name keeps the outcome that it has."""
    stored = applicants.by_identity(connection, list(records))
    reports = [
        IncomingReport(x, 0, None, defaulted, None, None)
        for x, defaulted in (defaults or {}).items()
    ]
    changes = RecordChanges(connection, records, stored, reports, correct)
    changes.store(staged=None)
    return changes


def of_other_people(
    connection: Connection, contents: Sequence[Content], replaced: Iterable[StoredRecord]
) -> set[str]:
    """Returns the external ids whose application or stored loan belongs to another person."""
    people = {x.external_id: x.subject_id for x in contents if x.subject_id and x.external_id}
    borrowers = (x.content for x in replaced if x.defaulted is not None)
    owners = [(x.external_id, x.subject_id) for x in borrowers if x.external_id in people]
    owners += [(name, x.subject_id) for name, x in applications.read(connection, [*people]).items()]
    return {name for name, owner in owners if name and owner not in (None, people[name])}


def _check_people(
    connection: Connection,
    contents: Sequence[Content],
    replaced: Iterable[StoredRecord],
    single: bool,
) -> None:
    taken = of_other_people(connection, contents, replaced)
    for row, content in enumerate(contents):
        if content.external_id in taken:
            raise id_in_use(content.external_id, ANOTHER_PERSON, None if single else row)


def _existing(connection: Connection, record_id: int) -> StoredRecord:
    if not (record := applicants.by_id(connection, [record_id]).get(record_id)):
        raise NotFound("unknown_applicant", f"There is no record {record_id}.")
    return record


class AddedRows(RecordCounts, frozen=True):
    """The result of adding records or outcomes, as it is stored under an idempotency key."""

    ids: list[int]
    warnings: tuple[WarningMessage, ...] = ()


def add(
    request: ChangeRequest, rows: Sequence[object], single: bool
) -> tuple[list[StoredRecord], AddedRows]:
    """With `single`, errors are keyed by field alone, and not by row first."""
    if len(rows) > limits.BATCH_ROWS:
        raise TooLarge("too_large", f"A list holds at most {limits.BATCH_ROWS:,} records.")

    def checked(schema: Schema) -> list[Json]:
        return load_rows(applicant_validation_schema(RecordValidationSchema, schema), rows, single)

    def change(connection: Connection) -> AddedRows:
        is_same = (latest := schemas.current(connection)).document == schema.document
        records = _identified(
            connection, contents if is_same else [*map(content_of, checked(latest))]
        )
        carried = zip(records, (row.get("defaulted") for row in loaded), strict=True)
        defaults = {identity: x for identity, x in carried if x is not None}
        require_unstaged(connection, loans=list(defaults))
        replaced = applicants.by_identity(connection, list(records)).values()
        _check_people(connection, list(records.values()), replaced, single)
        changes = put(connection, records, defaults)
        stored = applicants.by_identity(connection, list(records))
        audit.add(connection, request.caller, "records_added", **asdict(changes.counts))
        ids, warnings = [stored[x].id for x in records], warnings_on(changes.loans.warnings)
        return copy_as(changes.counts, AddedRows, ids=ids, warnings=warnings)

    def add_once(connection: Connection) -> tuple[list[StoredRecord], AddedRows]:
        return _as_stored(connection, request.run_in(connection, AddedRows, change))

    database = request.installation.database
    # The schema of the first request may have accepted what today's refuses.
    added = request.stored_result(AddedRows)
    with database.read() as connection:
        if added:
            return _as_stored(connection, added)
        schema = schemas.current(connection)
    contents = list(map(content_of, loaded := checked(schema)))
    return write_unstaged(database, add_once)


def _as_stored(connection: Connection, added: AddedRows) -> tuple[list[StoredRecord], AddedRows]:
    stored = applicants.by_id(connection, added.ids)
    if len(stored) < len(added.ids):
        raise Erased("erased", "These records were stored, and some have since been erased.")
    return [stored[record_id] for record_id in added.ids], added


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


def values_of(
    installation: Installation, caller: Caller, found: Sequence[StoredRecord]
) -> list[Json]:
    """Returns each record's values, without those that the caller may not read."""
    values = [flat(record.content) for record in found]
    if caller.may("monitored"):
        return values
    with installation.database.read() as connection:
        visible = {*RECORD_NAMES, *unmonitored(schemas.current(connection))}
    return [{name: x for name, x in own.items() if name in visible} for own in values]


def page(
    installation: Installation, limit: int, cursor: int | None, **ids: str
) -> tuple[Page[StoredRecord], int]:
    """Returns a page, and how many records match in all."""
    with installation.database.read() as connection:
        found = applicants.after(connection, cursor or 0, limit + 1, **ids)
        return page_of(found, limit, lambda record: record.id), applicants.count(connection, **ids)


def correct(request: ChangeRequest, record_id: int, body: object) -> StoredRecord:
    def change(connection: Connection) -> StoredRecord:
        request.begin(connection)
        record = _existing(connection, record_id)
        validation_schema = applicant_validation_schema(
            RecordValidationSchema, schemas.current(connection)
        )
        # An older record may lack a field that is required today.
        validation_schema.partial = True
        [changes] = load_rows(validation_schema, [body], single=True)
        content = content_of(flat(record.content) | changes)
        identity = record.identity
        if content.external_id != record.content.external_id:
            if content.external_id is None:
                raise invalid({"external_id": ["Can be changed, but not removed."]})
            identity = named_identity(content.external_id)
        touched, is_renamed = [record.identity, identity], identity != record.identity
        require_unstaged(
            connection, touched, touched if is_renamed or "defaulted" in changes else ()
        )
        if changes.keys() & {*IDS}:
            _check_people(connection, [content], (), single=True)
        if is_renamed:
            _rename(connection, record.identity, identity)
        RECORDS.put(connection, {identity: content}, {identity: record_id}, staged=None)
        if changes.get("defaulted") is not None:
            put(connection, {identity: content}, {identity: changes["defaulted"]}, correct=True)
        elif "defaulted" in changes:
            LOANS.delete(connection, [identity])
        audit.add(
            connection,
            request.caller,
            "record_corrected",
            record_id=record_id,
            fields=list(changes),
        )
        return _existing(connection, record_id)

    return write_unstaged(request.installation.database, change)


def _rename(connection: Connection, identity: str, renamed: str) -> None:
    name = quoted(external_id_in(renamed))
    if applicants.by_identity(connection, [renamed]):
        raise Conflict("id_in_use", f"Another record has the id {name}.")
    if len(loans.by_identity(connection, [identity, renamed])) == 2:
        raise Conflict("id_in_use", f"Both this record and {name} have an outcome. Delete one.")
    RECORDS.delete(connection, [identity])
    loans.follow_record(connection, identity, renamed)


def delete(request: ChangeRequest, record_id: int) -> None:
    with request.transaction() as connection:
        RECORDS.delete(connection, [identity := _existing(connection, record_id).identity])
        loans.delete_with_record(connection, identity)
        audit.add(connection, request.caller, "record_deleted", record_id=record_id)
    request.installation.database.checkpoint_wal()


@in_pool(WorkerPool.EXPORTS)
def export(
    installation: Installation, caller: Caller, form: TableFormat, **ids: str
) -> Iterator[bytes]:
    """Yields the book as a file, from one snapshot."""

    def pages() -> Iterator[TablePage]:
        cursor, names = 0, [*RECORD_NAMES, *(field.name for field in fields)]
        while found := applicants.after(connection, cursor, limits.PAGE_ROWS, **ids):
            cursor = found[-1].id
            yield by_column(
                [*map(flat(content).get, names), None if content.external_id else identity, outcome]
                for _, identity, _, content, outcome in found
            )

    with installation.database.snapshot() as connection:
        visible = unmonitored(schema := schemas.current(connection))
        fields = [x for x in schema.fields.values() if x.name in visible or caller.may("monitored")]
        columns = [
            *(column_for(name, Content.__annotations__[name]) for name in RECORD_NAMES),
            *(OutputColumn(field.name, type_of(field)) for field in fields),
            OutputColumn(IDENTITY_COLUMN),
            OutputColumn("defaulted", "bool"),
        ]
        yield from write_table(columns, pages(), form)


read = reading(_existing)
count = reading(applicants.count)
