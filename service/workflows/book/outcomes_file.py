"""Turns the rows of a loan tape into performance reports, and stages them."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

from service.domain.book.imports import ImportOptions
from service.domain.book.loans import IncomingReport
from service.domain.book.records import external_id_in
from service.domain.schema.fields import Schema
from service.files.headers import IDENTITY_COLUMN
from service.files.reader import REQUIRED, Rows, outcome_reader
from service.files.writer import type_for
from service.store import erased_ids
from service.store.database import Connection, Database
from service.workflows.book.imported_files import ImportedFile
from service.workflows.book.loan_changes import UNKNOWN_ID, UNKNOWN_PREDICTION, LoanChanges
from service.workflows.book.outcomes import identities_of

_LOANS_TO_A_TRANSACTION, _REPORTS_TO_A_TRANSACTION = 2_000, 12_000
_Loan = list[IncomingReport]
_TYPES = [type_for(x) for x in IncomingReport.__annotations__.values()][2:]


class OutcomesFile(ImportedFile[_Loan]):
    """Its rows are grouped by loan on disk, since a loan's months can lie a million rows apart."""

    def __init__(self, path: Path, schema: Schema, options: ImportOptions) -> None:
        super().__init__(path, schema, options)
        self.reader = outcome_reader(path, schema, options)
        self.audited_as = "outcomes_corrected" if options.correct else "outcomes_imported"

    def _columns_of(self, database: Database, rows: Rows) -> list[list[Any]]:
        with database.read() as connection:
            named = identities_of(connection, *map(rows.column, ("external_id", "prediction_id")))
        loans = [x or y for x, y in zip(named, rows.column(IDENTITY_COLUMN), strict=True)]
        for row in (row for row, loan in zip(rows.numbers, loans, strict=True) if not loan):
            self.reader.errors.reject(row, "external_id", "", REQUIRED)
        days = [x[:10] if x else self.options.as_of for x in rows.column("as_of")]
        others = map(rows.column, ("prediction_id", "defaulted", "days_past_due"))
        columns: list[list[Any]] = [loans, rows.numbers, *others, days]
        return [list(compress(x, loans)) for x in columns]

    def batches(
        self, database: Database, progress: Callable[[float], None]
    ) -> Iterator[list[_Loan]]:
        loans: dict[str, _Loan] = defaultdict(list)
        for part in self.slices(partial(self._columns_of, database), _TYPES, progress):
            for keys, *columns in part.pages(_REPORTS_TO_A_TRANSACTION):
                for report in map(IncomingReport, keys, *columns):
                    loans[report.identity].append(report)
            batch: list[_Loan] = []
            size = 0
            for identity in [x for x in loans if x != part.unfinished]:
                batch.append(loans.pop(identity))
                size += len(batch[-1])
                if size >= _REPORTS_TO_A_TRANSACTION or len(batch) >= _LOANS_TO_A_TRANSACTION:
                    yield batch
                    batch, size = [], 0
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
        self.has_replaced |= stage and changes.store(
            self.staging((x.identity, x.row) for x, *_ in items)
        )
        self.counts.update(changes.counts)
        self.warnings += changes.warnings
