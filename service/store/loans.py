"""Loans and their performance reports. They are written through `staging.LOANS`."""

from collections.abc import Mapping, Sequence

import msgspec
import sqlalchemy as sa

from service.domain.book.loans import Loan, StoredLoan
from service.domain.book.outcomes import ListedOutcome, PerformanceReport, outcome_of
from service.domain.book.records import external_id_in
from service.store import versions
from service.store.bulk import among
from service.store.database import Connection
from service.store.staging import LOANS, RECORDS, Staging
from service.store.tables import applicants, loans

_c = loans.c
_RECORD_ID = (
    sa.select(applicants.c.id)
    .where(applicants.c.identity == _c.identity, RECORDS.visible)
    .scalar_subquery()
)
_LISTED = sa.select(
    _c.id, _c.identity, _c.reports, _RECORD_ID, _c.prediction_id, _c.stored_at
).where(LOANS.visible)
# A loan that the service granted stays with its prediction, whatever becomes of the record.
_HAS_NO_PREDICTION = _c.prediction_id.is_(None)

reports_in = msgspec.json.Decoder(tuple[PerformanceReport, ...]).decode


def _listed(connection: Connection, query: sa.Executable) -> dict[str, ListedOutcome]:
    days, found = versions.live_risk_options(connection).days_past_due, {}
    for loan_id, identity, reports, *rest in connection.execute(query):
        outcome = outcome_of(reports_in(reports), days)
        name = external_id_in(identity)
        found[identity] = ListedOutcome(loan_id, name, outcome.defaulted, outcome.as_of, *rest)
    return found


def _matching(external_id: str | None) -> list[sa.ColumnElement[bool]]:
    return [LOANS.named(external_id)] if external_id else []


def after(
    connection: Connection, cursor: int, limit: int, external_id: str | None = None
) -> dict[str, ListedOutcome]:
    """Returns the outcomes by identity, in the order of their ids."""
    query = _LISTED.where(_c.id > cursor, *_matching(external_id))
    return _listed(connection, query.order_by(_c.id).limit(limit))


def by_id(connection: Connection, ids: Sequence[int]) -> dict[str, ListedOutcome]:
    return _listed(connection, _LISTED.where(among(connection, _c.id, ids)))


def count(connection: Connection, external_id: str | None = None) -> int:
    return LOANS.count(connection, *_matching(external_id))


def by_identity(connection: Connection, identities: Sequence[str]) -> dict[str, StoredLoan]:
    if not identities:
        return {}
    query = sa.select(_c.identity, _c.id, *LOANS.content)
    query = query.where(LOANS.visible, among(connection, _c.identity, identities))
    return {
        identity: StoredLoan(loan_id, Loan(prediction_id, is_pinned, reports_in(reports)))
        for identity, loan_id, prediction_id, is_pinned, reports in connection.execute(query)
    }


def put(
    connection: Connection,
    changed: Mapping[str, Loan],
    ids: Mapping[str, int],
    staged: Staging | None,
) -> None:
    rows = {
        identity: (x.prediction_id, x.is_pinned, msgspec.json.encode(x.reports).decode())
        for identity, x in changed.items()
    }
    LOANS.put(connection, rows, ids, staged)


def follow_record(connection: Connection, identity: str, renamed: str) -> None:
    moved = loans.update().where(_c.identity == identity, _HAS_NO_PREDICTION)
    connection.execute(moved.values(identity=renamed))


def delete_with_record(connection: Connection, identity: str) -> None:
    LOANS.delete(connection, [identity], _HAS_NO_PREDICTION)


def erase(connection: Connection, identities: Sequence[str], prediction_ids: Sequence[str]) -> int:
    linked = loans.delete().where(among(connection, _c.prediction_id, prediction_ids))
    gone = connection.execute(linked).rowcount
    return gone + LOANS.delete(connection, identities, _HAS_NO_PREDICTION)
