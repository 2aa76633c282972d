"""What an import needs of a file, whether it holds records or outcomes."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

from service.domain.advice import advice_in, facts_in
from service.domain.book.imports import ImportOptions, ImportResult
from service.domain.schema.document import Percent
from service.domain.schema.fields import Schema
from service.files.external_sort import Slice, sorted_slices
from service.files.reader import Reader, Rows
from service.files.writer import ColumnType
from service.store.database import Connection, Database
from service.store.staging import Staging
from service.workflows.book.loan_changes import warnings_on

Item = TypeVar("Item")


class Unprepared(Exception):
    """Raised by `process` when `prepare` must run first. Nothing was done."""


class ImportedFile(ABC, Generic[Item]):
    audited_as: str
    reader: Reader

    def __init__(self, path: Path, schema: Schema, options: ImportOptions) -> None:
        self.options = options
        self.counts = Counter(created=0, updated=0, unchanged=0)
        self.has_replaced = False
        self._staging = Staging()
        # The count of each warning, by its code.
        self.warnings: Counter[str] = Counter()
        # By field, the scale of percentages that this file is the first to show.
        self.scales: dict[str, Percent] = {}

    def prepare(self, connection: Connection) -> None:
        """Does the slow reading that `process` needs, without holding up other writers."""

    @abstractmethod
    def batches(
        self, database: Database, progress: Callable[[float], None]
    ) -> Iterator[list[Item]]:
        """Yields a batch for each short transaction. Rejects rows that are invalid alone."""

    def slices(
        self,
        columns_of: Callable[[Rows], list[list[Any]]],
        types: Sequence[ColumnType],
        progress: Callable[[float], None],
    ) -> Iterator[Slice]:
        """Reads the whole file, and then yields its valid rows. See `sorted_slices`."""

        last_row = 0

        def pages() -> Iterator[list[list[Any]]]:
            nonlocal last_row
            for rows in self.reader:
                yield columns_of(rows)
                last_row = int(rows.chunk.numbers[-1])
                progress(min(last_row / max(self.reader.table.last_row, 1), 1) / 2)

        for part in sorted_slices(pages(), types):
            self._staging.last_row = None if part.is_whole else last_row
            yield part
            progress(0.5 + part.share / 2)

    def staging(self, rows: Iterable[tuple[str, int]]) -> Staging:
        """`rows` are the identities in a batch, each with its row's number."""
        self._staging.row_of = dict(rows)
        return self._staging

    @abstractmethod
    def process(self, connection: Connection, items: list[Item], stage: bool) -> None:
        """Checks a batch against what is stored, counts it and, with `stage`, stages it."""

    def finish(self, connection: Connection) -> None:
        """Runs the checks that need all the rows."""

    def refuse_losses(self) -> None:
        """Raises if storing the file would do harm that a person must agree to."""

    @property
    def result(self) -> ImportResult:
        errors = self.reader.errors
        return ImportResult(
            **self.counts,
            rejected=errors.bad_rows,
            errors=errors.by_column(),
            notes=facts_in(self.reader.notes),
            advice=advice_in(self.reader.notes),
            dry_run=bool(self.options.dry_run),
            warnings=warnings_on(self.warnings),
        )
