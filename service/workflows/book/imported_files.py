"""What the rows of a book's file and of a file of outcomes mean, and how each is stored."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from msgspec.structs import asdict

from service.domain import clock
from service.domain.book.imports import ImportOptions, ImportResult
from service.domain.book.outcomes import IN_THE_FUTURE, Claim
from service.domain.book.records import (
    Content,
    content_identity,
    digest,
    external_id_in,
    fields_text,
    named_identity,
)
from service.domain.book.repeats import CONTRADICTION, repeats_among
from service.domain.jobs import ImportJob, OutcomesJob
from service.domain.schema.fields import RECORD_NAMES, Schema
from service.files.headers import IDENTITY_COLUMN
from service.files.reader import Reader, Rows, outcome_reader
from service.store.database import Connection
from service.workflows.book.outcomes import OutcomeChanges, notes_on
from service.workflows.book.records import RecordChanges

Item = TypeVar("Item")


class ImportedFile(ABC, Generic[Item]):
    audited_as: ClassVar[str]
    reader: Reader

    def __init__(self, path: Path, schema: Schema, options: ImportOptions) -> None:
        self.options = options
        self.counts = Counter(created=0, updated=0, unchanged=0)
        self.has_replaced = False
        self._surprises: Counter[str] = Counter()

    @abstractmethod
    def items(self, rows: Rows) -> Iterator[Item]:
        """Rejects the rows that are bad whatever is stored."""

    @abstractmethod
    def take(self, connection: Connection, items: list[Item], stage: bool) -> None:
        """Checks them against what is stored, counts them and, if asked to, stages them."""

    @property
    def result(self) -> ImportResult:
        faults = self.reader.faults
        return ImportResult(
            **self.counts,
            rejected=faults.bad_rows,
            errors=faults.by_column(),
            notes=(*self.reader.notes, *notes_on(self._surprises)),
            dry_run=bool(self.options.dry_run),
        )


_Record = tuple[str, Content, bool | None]


class BookFile(ImportedFile[_Record]):
    audited_as = "records_imported"

    def __init__(self, path: Path, schema: Schema, options: ImportOptions) -> None:
        super().__init__(path, schema, options)
        self.reader, self._fields = Reader(path, schema, options), sorted(schema.fields)
        self._seen: set[str] = set()
        self._occurrences: Counter[str] = Counter()

    def items(self, rows: Rows) -> Iterator[_Record]:
        *heads, lines = map(rows.column, RECORD_NAMES)
        amounts = [None if line is None else float(line) for line in lines]
        contents = map(Content, *heads, amounts, map(fields_text, rows.as_objects(self._fields)))
        beside = map(rows.column, (IDENTITY_COLUMN, "defaulted"))
        for number, content, identity, defaulted in zip(
            rows.numbers, contents, *beside, strict=True
        ):
            if content.external_id is not None:
                identity = named_identity(content.external_id)
            elif identity is None:
                own = digest(content)
                self._occurrences[own] += 1
                identity = content_identity(own, self._occurrences[own])
            if identity in self._seen:
                column = "external_id" if content.external_id else IDENTITY_COLUMN
                cause = "An earlier row has this id too."
                self.reader.faults.reject(number, column, content.external_id or identity, cause)
            else:
                self._seen.add(identity)
                yield identity, content, defaulted

    def take(self, connection: Connection, items: list[_Record], stage: bool) -> None:
        records = {identity: content for identity, content, _ in items}
        defaults = {identity: x for identity, _, x in items if x is not None}
        changes = RecordChanges(connection, records, defaults, "book file")
        self.has_replaced |= stage and changes.store(staged=True)
        self.counts.update(asdict(changes.counts))
        self._surprises += changes.outcomes.surprises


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
                self.reader.faults.reject(row, "external_id", "", "Is required, but has no value.")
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


FILES: dict[type[ImportJob], type[ImportedFile[Any]]] = {
    ImportJob: BookFile,
    OutcomesJob: OutcomesFile,
}
