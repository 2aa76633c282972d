"""Adds performance reports, and reads, deletes and exports loans' outcomes."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec

from service.domain import limits
from service.domain.book.loans import IncomingReport
from service.domain.book.outcomes import (
    ListedOutcome,
    ListedReport,
    NewOutcome,
    OutcomeValidationSchema,
)
from service.domain.book.records import RecordCounts, named_identity, prediction_identity
from service.domain.errors import Conflict, Erased, NotFound, TooLarge
from service.domain.schema.applicants import load_rows
from service.domain.structs import copy_as
from service.domain.validation import invalid
from service.domain.warnings import WarningMessage
from service.files.headers import IDENTITY_COLUMN
from service.files.writer import TableFormat, TablePage, by_column, column_for, write_table
from service.store import audit, loans, predictions
from service.store.database import Connection
from service.store.paging import Page, page_of
from service.store.staging import LOANS
from service.workflows.book.loan_changes import LoanChanges, warnings_on
from service.workflows.book.records import AddedRows
from service.workflows.change_request import ChangeRequest
from service.workflows.installation import Installation, reading
from service.workflows.preconditions import Precondition
from service.workflows.worker_pools import WorkerPool, in_pool


class AddedOutcomes(RecordCounts, frozen=True):
    # The warnings' sentences.
    notes: tuple[str, ...]
    warnings: tuple[WarningMessage, ...]
    # The current outcome of each loan.
    items: list[ListedOutcome]


def identities_of(
    connection: Connection, names: Sequence[str | None], prediction_ids: Sequence[str | None]
) -> list[str | None]:
    """Returns the identity of each report's loan. A report may name only its prediction."""
    pairs = list(zip(names, prediction_ids, strict=True))
    found = predictions.facts(connection, "id", [x for name, x in pairs if x and not name])
    return [
        named_identity(name)
        if name
        else x and (found[x].identity if x in found else prediction_identity(x))
        for name, x in pairs
    ]


def add(
    request: ChangeRequest, rows: Sequence[object], single: bool, correct: bool = False
) -> AddedOutcomes:
    """With `single`, errors are keyed by name alone, and not by row first."""
    if len(rows) > limits.BATCH_ROWS:
        raise TooLarge("too_large", f"A list holds at most {limits.BATCH_ROWS:,} outcomes.")
    given = [NewOutcome(**x) for x in load_rows(OutcomeValidationSchema(), rows, single)]

    def change(connection: Connection) -> AddedRows:
        names, named = [x.external_id for x in given], [x.prediction_id for x in given]
        identities = list(map(str, identities_of(connection, names, named)))
        by_loan = defaultdict(list)
        for row, (identity, x) in enumerate(zip(identities, given, strict=True)):
            statement = x.defaulted, x.days_past_due, x.as_of and x.as_of[:10]
            by_loan[identity].append(IncomingReport(identity, row, x.prediction_id, *statement))
        changes = LoanChanges(connection, list(by_loan.values()), correct)
        if errors := dict(sorted((x.row, {name: [cause]}) for x, (name, cause) in changes.errors)):
            problem = invalid(errors[0] if single else errors)
            problem.advice = tuple(changes.advice)
            raise problem
        changes.store(staged=None)
        stored = loans.by_identity(connection, list(by_loan))
        action = "outcomes_corrected" if correct else "outcomes_added"
        audit.add(connection, request.caller, action, **changes.counts)
        ids = [stored[identity].id for identity in identities]
        return AddedRows(**changes.counts, ids=ids, warnings=warnings_on(changes.warnings))

    database = request.installation.database
    if added := request.stored_result(AddedRows):
        with database.read() as connection:
            return _as_stored(connection, added)
    # A running import has reports that do not show yet, and these would be stored without them.
    with database.book_lock(), database.write() as connection:
        return _as_stored(connection, request.run_in(connection, AddedRows, change))


def _as_stored(connection: Connection, added: AddedRows) -> AddedOutcomes:
    stored = {item.id: item for item in loans.by_id(connection, added.ids).values()}
    if stored.keys() != set(added.ids):
        raise Erased("erased", "These outcomes were stored, and some have since been erased.")
    items, notes = [stored[x] for x in added.ids], tuple(x.detail for x in added.warnings)
    return copy_as(added, AddedOutcomes, items=items, notes=notes)


def page(
    installation: Installation, limit: int, cursor: int | None, external_id: str | None
) -> tuple[Page[ListedOutcome], int]:
    """Returns a page, and how many outcomes match in all."""
    with installation.database.read() as connection:
        found = list(loans.after(connection, cursor or 0, limit + 1, external_id).values())
        return page_of(found, limit, lambda item: item.id), loans.count(connection, external_id)


def _identity_of(connection: Connection, outcome_id: int) -> str:
    if not (found := loans.by_id(connection, [outcome_id])):
        raise NotFound("unknown_outcome", f"There is no outcome {outcome_id}.")
    return next(iter(found))


def _reports(connection: Connection, loan: int | str) -> list[ListedReport]:
    identity = loan if isinstance(loan, str) else _identity_of(connection, loan)
    stored = loans.by_identity(connection, [identity]).get(identity)
    reports = sorted(
        stored.content.reports if stored else (), key=lambda x: (not x.as_of, x.as_of or "")
    )
    return [ListedReport(*report) for report in reports]


def history(installation: Installation, loan: int | str) -> list[ListedReport]:
    """Returns the reports by day, undated ones last. `loan` is an outcome id or an identity."""
    with installation.database.snapshot() as connection:
        return _reports(connection, loan)


def read(installation: Installation, outcome_id: int) -> ListedOutcome:
    with installation.database.snapshot() as connection:
        identity = _identity_of(connection, outcome_id)
        return loans.by_id(connection, [outcome_id])[identity]


def id_of(installation: Installation, identity: str) -> int | None:
    with installation.database.read() as connection:
        found = loans.by_identity(connection, [identity]).get(identity)
    return found.id if found else None


def fingerprint_of(reports: Sequence[ListedReport]) -> str:
    return hashlib.sha256(msgspec.json.encode(reports)).hexdigest()


def reports_are(loan: int | str, fingerprint: str) -> Precondition:
    def precondition(connection: Connection) -> None:
        if fingerprint_of(_reports(connection, loan)) != fingerprint:
            detail = "This loan's history has changed since you opened it. Nothing was done."
            raise Conflict("changed_meanwhile", detail)

    return precondition


def delete(request: ChangeRequest, outcome_id: int) -> None:
    def change(connection: Connection) -> bool:
        LOANS.delete(connection, [_identity_of(connection, outcome_id)])
        audit.add(connection, request.caller, "outcome_deleted", outcome_id=outcome_id)
        return True

    request.run(bool, change)
    request.installation.database.checkpoint_wal()


@in_pool(WorkerPool.EXPORTS)
def export(
    installation: Installation, form: TableFormat, external_id: str | None = None
) -> Iterator[bytes]:
    """Yields the outcomes as a file, from one snapshot."""

    def pages() -> Iterator[TablePage]:
        cursor = 0
        while found := loans.after(connection, cursor, limits.PAGE_ROWS, external_id):
            cursor = max(item.id for item in found.values())
            yield by_column(
                [x.external_id, x.defaulted, x.as_of, None if x.external_id else identity]
                for identity, x in found.items()
            )

    names = ("external_id", "defaulted", "as_of", IDENTITY_COLUMN)
    with installation.database.snapshot() as connection:
        yield from write_table([*map(column_for, names, (str, bool, str, str))], pages(), form)


count = reading(loans.count)
