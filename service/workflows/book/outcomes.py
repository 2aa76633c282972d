"""Outcomes: storing them from any source, and one or a few at a time."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from msgspec.structs import asdict

from service.domain import clock, limits
from service.domain.access import Caller
from service.domain.book.outcomes import (
    Claim,
    ListedOutcome,
    Loan,
    Outcome,
    OutcomeShape,
    RecordDates,
    fault_of,
    loan_of,
    surprise_in,
    what_stands,
)
from service.domain.book.records import RecordCounts, external_id_in, named_identity
from service.domain.book.repeats import CONTRADICTION, repeats_among
from service.domain.checks import invalid
from service.domain.errors import Erased, NotFound, TooLarge
from service.domain.schema.applicants import load_rows
from service.domain.structs import recast
from service.files.headers import IDENTITY_COLUMN
from service.files.writer import csv_text
from service.store import audit, outcomes, predictions, state
from service.store.database import Connection
from service.store.idempotency import Retry
from service.store.paging import Page, page_of
from service.store.staging import OUTCOMES
from service.workflows.guards import Guard, unguarded
from service.workflows.installation import Installation
from service.workflows.lanes import Lane, in_lane
from service.workflows.once import earlier, once

# A book's file is often imported again as it was, so it may not undo what was reported since.
Source = Literal["outcome", "record", "book file"]
_REPORT_STANDS = (
    "Rows whose defaulted is not taken, because another outcome was reported on its own "
    "(to replace that, import this file as outcomes)"
)


class OutcomeChanges:
    """What some claims would change. `take` notes one, and `store` writes them all."""

    def __init__(
        self,
        connection: Connection,
        identities: Sequence[str],
        records: Mapping[str, RecordDates] | None = None,
    ) -> None:
        """`records` are those that are being stored along with their outcomes."""
        self._connection = connection
        self._stored = outcomes.by_identity(connection, identities)
        self._records = (
            outcomes.record_dates(connection, identities) if records is None else records
        )
        names = list(filter(None, map(external_id_in, identities)))
        self._answers = predictions.of_applications(connection, names)
        self._rows: dict[str, Outcome] = {}
        self._withdrawn: list[int] = []
        self.changed: set[str] = set()
        self.surprises: Counter[str] = Counter()

    def _old(self, identity: str) -> Outcome | None:
        return stored.content if (stored := self._stored.get(identity)) else None

    def _loan(self, claim: Claim) -> Loan | None:
        name = claim.identity
        return loan_of(
            self._records.get(name), self._answers.get(name, []), self._old(name), claim.as_of
        )

    def fault(self, claim: Claim) -> tuple[str, str] | None:
        return fault_of(claim, self._loan(claim))

    def take(self, claim: Claim, source: Source) -> None:
        identity, loan, old = claim.identity, self._loan(claim), self._old(claim.identity)
        assert loan
        new = Outcome(claim.defaulted, claim.as_of, loan.prediction_id, source != "outcome")
        if old and source == "book file" and not old.from_book:
            self.surprises[_REPORT_STANDS] += new.defaulted != old.defaulted
            return
        if old:
            if surprise := surprise_in(new, old):
                self.surprises[surprise] += 1
            new = what_stands(new, old)
        if not old or (new.defaulted, new.as_of) != (old.defaulted, old.as_of):
            self.changed.add(identity)
        # With no date, a loan counts as sound up to the day on which that was last stored.
        ages = old and loan.decided_on and not (new.defaulted or new.as_of)
        if new != old or (ages and self._stored[identity].stored_at < clock.today()):
            self._rows[identity] = new

    def withdraw(self, identity: str) -> None:
        """An import clears the outcome that a book gave. One that was reported stands."""
        if (stored := self._stored.get(identity)) and stored.content.from_book:
            self._withdrawn.append(stored.id)
            self.changed.add(identity)

    def counts(self, claims: int) -> RecordCounts:
        updated = len(self.changed & self._stored.keys())
        return RecordCounts(len(self.changed) - updated, updated, claims - len(self.changed))

    def store(self, staged: bool) -> bool:
        """Returns whether any stored outcome was replaced."""
        ids = {name: self._stored[name].id for name in self._rows if name in self._stored}
        OUTCOMES.put(self._connection, self._rows, ids, staged)
        OUTCOMES.retire(self._connection, self._withdrawn)
        return bool(ids or self._withdrawn)


def notes_on(surprises: Counter[str]) -> tuple[str, ...]:
    return tuple(f"{label}: {count:,}." for label, count in surprises.items() if count)


class AddedOutcomes(RecordCounts, frozen=True):
    notes: tuple[str, ...]
    # As each loan's outcome now stands.
    items: list[ListedOutcome]


class _Added(RecordCounts, frozen=True):
    notes: tuple[str, ...]
    ids: list[int]


def add(
    installation: Installation,
    caller: Caller,
    rows: Sequence[object],
    single: bool,
    retry: Retry | None = None,
    guard: Guard = unguarded,
) -> AddedOutcomes:
    """With `single`, errors are keyed by name alone, and not by row first."""
    if len(rows) > limits.BATCH_ROWS:
        raise TooLarge("too_large", f"A list holds at most {limits.BATCH_ROWS:,} outcomes.")
    claims = [
        Claim(named_identity(x["external_id"]), x["defaulted"], x["as_of"] and x["as_of"][:10])
        for x in load_rows(OutcomeShape(), rows, single)
    ]
    identities, repeats = [claim.identity for claim in claims], repeats_among(claims)

    def change() -> _Added:
        guard(connection)
        changes, errors = OutcomeChanges(connection, identities), {}
        for index, (claim, stands, clashes) in enumerate(zip(claims, *repeats, strict=True)):
            if fault := ("external_id", CONTRADICTION) if clashes else changes.fault(claim):
                errors[index] = {fault[0]: [fault[1]]}
            elif stands:
                changes.take(claim, "outcome")
        if errors:
            raise invalid(errors[0] if single else errors)
        changes.store(staged=False)
        counts, stored = changes.counts(len(claims)), outcomes.by_identity(connection, identities)
        audit.add(connection, caller, "outcomes_added", **asdict(counts))
        ids = [stored[identity].id for identity in identities]
        return recast(counts, _Added, notes=notes_on(changes.surprises), ids=ids)

    database = installation.database
    with database.read() as connection:
        if added := earlier(connection, retry, _Added, time.time()):
            return _as_stored(connection, added)
    # A running import has outcomes that do not show yet, so which is the later cannot be told.
    with database.book_lock(), database.write() as connection:
        return _as_stored(connection, once(connection, retry, _Added, change))


def _as_stored(connection: Connection, added: _Added) -> AddedOutcomes:
    stored = {item.id: item for item in outcomes.by_id(connection, added.ids).values()}
    if stored.keys() != set(added.ids):
        raise Erased("erased", "These outcomes were stored, and some have since been erased.")
    return recast(added, AddedOutcomes, items=[stored[outcome_id] for outcome_id in added.ids])


def count(installation: Installation) -> int:
    with installation.database.read() as connection:
        return outcomes.count(connection)


def page(
    installation: Installation, limit: int, cursor: int | None, external_id: str | None
) -> tuple[Page[ListedOutcome], int]:
    """A page, and how many outcomes match in all."""
    with installation.database.read() as connection:
        found = list(outcomes.after(connection, cursor or 0, limit + 1, external_id).values())
        return page_of(found, limit, lambda item: item.id), outcomes.count(connection, external_id)


def delete(installation: Installation, caller: Caller, outcome_id: int) -> None:
    with installation.database.write() as connection:
        state.lock(connection)
        if not (found := outcomes.by_id(connection, [outcome_id])):
            raise NotFound("unknown_outcome", f"There is no outcome {outcome_id}.")
        OUTCOMES.delete(connection, list(found))
        audit.add(connection, caller, "outcome_deleted", outcome_id=outcome_id)
    installation.database.flush_log()


@in_lane(Lane.EXPORTS)
def export(installation: Installation, external_id: str | None = None) -> Iterator[str]:
    """As of one moment."""
    with installation.database.snapshot() as connection:
        yield csv_text([["external_id", "defaulted", "as_of", IDENTITY_COLUMN]])
        cursor = 0
        while found := outcomes.after(connection, cursor, limits.PAGE_ROWS, external_id):
            cursor = max(item.id for item in found.values())
            rows = (
                [x.external_id, x.defaulted, x.as_of, None if x.external_id else identity]
                for identity, x in found.items()
            )
            yield csv_text(rows)
