"""What the rows of a file of outcomes mean, and how they are stored."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import asdict

from service.domain import clock
from service.domain.book.imports import ImportOptions
from service.domain.book.outcomes import IN_THE_FUTURE, Claim
from service.domain.book.records import (
    external_id_in,
    named_identity,
)
from service.domain.book.repeats import CONTRADICTION, repeats_among
from service.domain.schema.fields import Schema
from service.files.headers import IDENTITY_COLUMN
from service.files.reader import REQUIRED, Rows, outcome_reader
from service.store.database import Connection
from service.workflows.book.imported_files import ImportedFile
from service.workflows.book.outcomes import OutcomeChanges


class _NumberedClaim(NamedTuple):
    row: int
    claim: Claim
    # False where another row about the same loan has a later date.
    stands: bool


class OutcomesFile(ImportedFile[_NumberedClaim]):
    """It is read twice, because two rows about one loan can lie a million apart."""

    audited_as = "outcomes_imported"

    def __init__(self, path: Path, schema: Schema, options: ImportOptions) -> None:
        super().__init__(path, schema, options)
        self.reader, self._today = outcome_reader(path, schema, options), clock.today()
        repeats = repeats_among(x for rows in self.reader for _, x in self._claims(rows))
        self._repeats = zip(*repeats, strict=True)
        self.reader = outcome_reader(path, schema, options)

    def _claims(self, rows: Rows) -> Iterator[tuple[int, Claim]]:
        columns = map(rows.column, ("external_id", IDENTITY_COLUMN, "defaulted", "as_of"))
        for row, name, exported, defaulted, moment in zip(rows.numbers, *columns, strict=True):
            claim = Claim(
                named_identity(name) if name else exported, defaulted, moment and moment[:10]
            )
            if not claim.identity:
                self.reader.faults.reject(row, "external_id", "", REQUIRED)
            elif claim.as_of and claim.as_of > self._today:
                # Rejected here, so that it cannot outrank the loan's valid rows.
                self._reject(row, claim, "as_of", IN_THE_FUTURE)
            else:
                yield row, claim

    def _reject(self, row: int, claim: Claim, name: str, cause: str) -> None:
        value = claim.as_of if name == "as_of" else external_id_in(claim.identity) or claim.identity
        self.reader.faults.reject(row, name, value, cause)

    def items(self, rows: Rows) -> Iterator[_NumberedClaim]:
        for row, claim in self._claims(rows):
            stands, is_contradicted = next(self._repeats)
            if is_contradicted:
                self._reject(row, claim, "external_id", CONTRADICTION)
            else:
                yield _NumberedClaim(row, claim, bool(stands))

    def take(self, connection: Connection, items: list[_NumberedClaim], stage: bool) -> None:
        changes, valid = OutcomeChanges(connection, [x.claim.identity for x in items]), 0
        for row, claim, stands in items:
            if fault := changes.fault(claim):
                self._reject(row, claim, *fault)
                continue
            valid += 1
            if stands:
                changes.take(claim, "outcome")
        self.has_replaced |= stage and changes.store(staged=True)
        self.counts.update(asdict(changes.counts(valid)))
        self._surprises += changes.surprises
