"""Turns the rows of a loan tape into performance reports, and stages them."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from service.domain.book.imports import ImportOptions
from service.domain.book.loans import IncomingReport
from service.domain.book.records import external_id_in
from service.domain.schema.fields import Schema
from service.files.headers import IDENTITY_COLUMN
from service.files.reader import REQUIRED, outcome_reader
from service.store import erased_ids
from service.store.database import Connection, Database
from service.store.external_sort import grouped
from service.workflows.book.imported_files import ImportedFile
from service.workflows.book.loan_changes import UNKNOWN_ID, UNKNOWN_PREDICTION, LoanChanges
from service.workflows.book.outcomes import identities_of

_LOANS_TO_A_TRANSACTION, _REPORTS_TO_A_TRANSACTION = 2_000, 12_000
_Loan = list[IncomingReport]


def _report_of(
    identity: str, row: int, prediction_id: str | None, defaulted: int | None, *rest: Any
) -> IncomingReport:
    """The sort goes through SQLite, which returns a flag as a number."""
    flag = None if defaulted is None else bool(defaulted)
    return IncomingReport(identity, row, prediction_id, flag, *rest)


class OutcomesFile(ImportedFile[_Loan]):
    """Its rows are grouped by loan on disk, since a loan's months can lie a million rows apart."""

    def __init__(self, path: Path, schema: Schema, options: ImportOptions) -> None:
        super().__init__(path, schema, options)
        self.reader, self._rows = outcome_reader(path, schema, options), 0
        self.audited_as = "outcomes_corrected" if options.correct else "outcomes_imported"

    def _reports(
        self, database: Database, progress: Callable[[float], None]
    ) -> Iterator[tuple[object, ...]]:
        for rows in self.reader:
            prediction_ids = rows.column("prediction_id")
            with database.read() as connection:
                identities = identities_of(connection, rows.column("external_id"), prediction_ids)
            columns = map(rows.column, (IDENTITY_COLUMN, "defaulted", "days_past_due", "as_of"))
            for row, identity, prediction_id, exported, defaulted, days, as_of in zip(
                rows.numbers, identities, prediction_ids, *columns, strict=True
            ):
                if loan := identity or exported:
                    day = as_of[:10] if as_of else self.options.as_of
                    yield loan, row, prediction_id, defaulted, days, day
                else:
                    self.reader.errors.reject(row, "external_id", "", REQUIRED)
            self._rows += len(rows.numbers)
            progress(self.share_read(rows) / 2)

    def batches(
        self, database: Database, progress: Callable[[float], None]
    ) -> Iterator[list[_Loan]]:
        batch: list[_Loan] = []
        done = size = 0
        for group in grouped(self._reports(database, progress), len(IncomingReport._fields)):
            batch.append([_report_of(*row) for row in group])
            size += len(group)
            if size >= _REPORTS_TO_A_TRANSACTION or len(batch) >= _LOANS_TO_A_TRANSACTION:
                yield batch
                batch, done, size = [], done + size, 0
                progress(0.5 + done / self._rows / 2)
        yield batch

    def process(self, connection: Connection, items: list[_Loan], stage: bool) -> None:
        is_export = IDENTITY_COLUMN in self.reader.places
        changes = LoanChanges(connection, items, bool(self.options.correct), are_outcomes=is_export)
        unknown = {x for x, error in changes.errors if error in (UNKNOWN_ID, UNKNOWN_PREDICTION)}
        gone = erased_ids.erased_among(connection, {x.identity for x in unknown})
        for report, (name, cause) in changes.errors:
            if report in unknown and report.identity in gone:
                self.warnings["erased_rows"] += 1
            else:
                if name == "defaulted" and name not in self.reader.places:
                    name = "days_past_due"
                cells = report._asdict() | {"external_id": external_id_in(report.identity)}
                self.reader.errors.reject(report.row, name, cells[name] or "", cause)
        self.reader.errors.advise(changes.advice)
        self.has_replaced |= stage and changes.store(staged=True)
        self.counts.update(changes.counts)
        self.warnings += changes.warnings
