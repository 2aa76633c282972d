"""Turns the rows of a book's file into historical records, and stages them."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from service.domain.book.imports import ImportOptions, ImportResult
from service.domain.book.loans import IncomingReport
from service.domain.book.record_matching import stored_identities
from service.domain.book.records import (
    SYNTHETIC_PREFIX,
    UNNAMED_PREFIX,
    Content,
    StoredRecord,
    content_identity,
    digest,
    digest_in,
    merged,
    named_identity,
    subject_identity,
    tuples_of,
)
from service.domain.decisioning.application import ANOTHER_PERSON
from service.domain.schema.field_texts import values_in
from service.domain.schema.fields import RECORD_NAMES, Schema
from service.domain.schema.vocabulary import include_running_loans
from service.domain.text import listed, quoted
from service.domain.training.risk_warnings import about_weights
from service.domain.warnings import AS_OF_MISSING, GIVE_AS_OF, WarningMessage, warning
from service.files.columns import json_objects
from service.files.headers import BOOK, IDENTITY_COLUMN, PART_OF_BOOK, value_map_of
from service.files.reader import Reader, Rows
from service.files.writer import type_for
from service.store import applicants, erased_ids
from service.store.database import Connection, Database
from service.workflows.book.destructive_changes import DestructiveChanges
from service.workflows.book.imported_files import ImportedFile, Unprepared
from service.workflows.book.records import RecordChanges, of_other_people

_CELLS_TO_A_TRANSACTION = 120_000
# The types of a row's exported identity, `defaulted`, default date and `Content`.
_TYPES = [type_for(x) for x in (str, bool, str, *Content.__annotations__.values())]
_RECOGNISED = "Rows with no id that are taken for stored records, going by the columns in both"


class _Record(NamedTuple):
    row: int
    identity: str
    content: Content
    defaulted: bool | None
    default_date: str | None


class BookFile(ImportedFile[_Record]):
    audited_as = "records_imported"

    def __init__(self, path: Path, schema: Schema, options: ImportOptions) -> None:
        super().__init__(path, schema, options)
        self._path, self._schema = path, schema
        self._merges = options.merge is not False
        self.reader = Reader(path, schema, options, PART_OF_BOOK if self._merges else BOOK)
        self._columns = self.reader.places.keys() & {*RECORD_NAMES, *schema.fields}
        self._has_default_dates = "default_date" in self.reader.places.keys() - self._columns
        self._lacking = [
            n for n, x in schema.fields.items() if x.required and n not in self._columns
        ]
        self._seen: set[str] = set()
        self._occurrences: Counter[str] = Counter()
        self._is_prepared = False
        self._known_as: dict[str, str] = {}
        # How many stored records have no id. They are counted only for a file that has none.
        self._stored_unnamed = 0
        # The lengths of the stored ids that start with a zero. None if no book is stored.
        self._padded_lengths: list[int] | None = None
        self._lookalikes: list[tuple[str, str]] = []
        self._losses, self._found = DestructiveChanges(), list[WarningMessage]()
        self._zero_lines, self._has_incomplete_rows = 0, False

    def prepare(self, connection: Connection) -> None:
        has_ids = "external_id" in self._columns
        if has_ids and applicants.any_without_prefix(connection, SYNTHETIC_PREFIX):
            self._padded_lengths = applicants.lengths_of_ids(connection, "0")
        if IDENTITY_COLUMN not in self.reader.places:
            self._stored_unnamed = 0 if has_ids else applicants.count_unnamed(connection)
            self._known_as = stored_identities(
                lambda: applicants.unnamed(connection), self._read_ahead, self._columns
            )
        self._is_prepared = True

    def _read_ahead(self) -> Iterator[tuple[int, str, Content]]:
        again = BookFile(self._path, self._schema, self.options)
        return ((x.row, x.identity, x.content) for records in again.records() for x in records)

    def batches(
        self, database: Database, progress: Callable[[float], None]
    ) -> Iterator[list[_Record]]:
        return self.records(progress)

    def records(
        self, progress: Callable[[float], None] = lambda share: None
    ) -> Iterator[list[_Record]]:
        size = _CELLS_TO_A_TRANSACTION // (len(self.reader.places) + 5)
        for part in self.slices(self._columns_of, _TYPES, progress):
            yield from (self._identified(*page) for page in part.pages(size))
            # Only rows with the same key can be alike.
            if not part.unfinished:
                self._seen.clear()
                self._occurrences.clear()

    def _columns_of(self, rows: Rows) -> list[Any]:
        """A row's key is its identity. If it has no id, the key is its content's digest."""
        fields = {name: x for name, x in rows.values.items() if name in self._schema.fields}
        ids, *others, lines = map(rows.column, RECORD_NAMES)
        content = [ids, *others, [None if line is None else float(line) for line in lines]]
        texts, exported = json_objects(fields, len(rows)), rows.column(IDENTITY_COLUMN)
        keys = [name and named_identity(name) for name in ids]
        if None in ids:
            contents = tuples_of(Content, *content, texts.to_pylist())
            keys = [
                key or _key(identity or content_identity(digest(own), 0))
                for key, identity, own in zip(keys, exported, contents, strict=True)
            ]
        days = rows.column("default_date") if self._has_default_dates else [None] * len(rows)
        return [keys, rows.numbers, exported, rows.column("defaulted"), days, *content, texts]

    def _identified(self, keys: list[str], *columns: list[Any]) -> list[_Record]:
        numbers, exported, defaults, days, ids, *content = columns
        identities = [
            key if name else identity or self._by_content(key)
            for key, name, identity in zip(keys, ids, exported, strict=True)
        ]
        contents = tuples_of(Content, ids, *content)
        records = tuples_of(_Record, numbers, identities, contents, defaults, days)
        if not (IDENTITY_COLUMN in self.reader.places or any(ids)):
            return records
        if len(new := set(identities)) == len(identities) and new.isdisjoint(self._seen):
            self._seen |= new
            return records
        return list(filter(self._is_first, records))

    def _by_content(self, key: str) -> str:
        self._occurrences[key] += 1
        return content_identity(digest_in(key), self._occurrences[key])

    def _is_first(self, record: _Record) -> bool:
        number, identity, content, *_ = record
        if is_repeat := identity in self._seen:
            column = "external_id" if content.external_id else IDENTITY_COLUMN
            cause = "An earlier row has this id too."
            self.reader.errors.reject(number, column, content.external_id or identity, cause)
        self._seen.add(identity)
        return not is_repeat

    def process(self, connection: Connection, items: list[_Record], stage: bool) -> None:
        if self._known_as and "external_id" not in self._columns:
            items = [x._replace(identity=self._known_as.get(x.identity, x.identity)) for x in items]
        stored = applicants.by_identity(connection, [x.identity for x in items])
        # A file that comes again with no new row is spared the search.
        if len(stored) < len(items) and not self._is_prepared:
            raise Unprepared
        items = self._admitted(connection, items, stored)
        if self._padded_lengths is not None:
            new = [x.content.external_id for x in items if x.identity not in stored]
            self._lookalikes += _lookalikes(connection, new, self._padded_lengths)
        if self._merges and (stored or self._lacking):
            items = list(self._merged(items, stored))
        if errors := (changes := self._changes(connection, items, stored)).loans.errors:
            for report, (name, cause) in errors:
                column = "default_date" if report.defaulted and self._has_default_dates else name
                self.reader.errors.reject(report.row, column, report.as_of, cause)
            bad = {report.row for report, _ in errors}
            items = [x for x in items if x.row not in bad]
            changes = self._changes(connection, items, stored)
        for number, identity, content, _, _ in items if stored or self._known_as else ():
            if not (record := stored.get(identity)):
                self._losses.doubled += identity in self._known_as
            elif record.content != content:
                self._losses.note(number, record.content, content)
        if "credit_line" in self._columns:
            self._zero_lines += sum(
                x.content.approved is None for x in items if x.content.credit_line == 0
            )
        if self._has_default_dates:
            self.warnings["good_but_dated"] += sum(
                x.defaulted is False for x in items if x.default_date
            )
        self.has_replaced |= stage and changes.store(
            self.staging((x.identity, x.row) for x in items)
        )
        self.counts.update(asdict(changes.counts))
        self.warnings += changes.loans.warnings

    def _changes(
        self, connection: Connection, items: list[_Record], stored: Mapping[str, StoredRecord]
    ) -> RecordChanges:
        records = {x.identity: x.content for x in items}
        stored = {identity: x for identity, x in stored.items() if identity in records}
        has_outcomes = self._has_default_dates or "defaulted" in self.reader.places
        reports = list(self._reports(items)) if has_outcomes else []
        return RecordChanges(connection, records, stored, reports, bool(self.options.correct))

    def _reports(self, items: list[_Record]) -> Iterator[IncomingReport]:
        as_of = self.options.as_of
        # Without a column `defaulted`, a granted loan with an empty default date is good.
        has_only_dates = self._has_default_dates and "defaulted" not in self.reader.places
        granted = (True,) if "approved" in self._columns else (True, None)
        for number, identity, content, defaulted, day in items:
            if day:
                yield IncomingReport(identity, number, None, True, None, day[:10])
            elif defaulted is not None or (has_only_dates and content.approved in granted):
                yield IncomingReport(identity, number, None, bool(defaulted), None, as_of)

    def _admitted(
        self, connection: Connection, items: list[_Record], stored: Mapping[str, StoredRecord]
    ) -> list[_Record]:
        """Leaves out erased applicants, and rejects a row whose id belongs to another person."""
        new = {x.identity: x.content.subject_id for x in items if x.identity not in stored}
        gone = erased_ids.erased_among(
            connection, [*new, *map(subject_identity, filter(None, new.values()))]
        )
        if gone:
            gone = {x for x, who in new.items() if x in gone or subject_identity(who or "") in gone}
        self.warnings["erased_rows"] += len(gone)
        taken = of_other_people(
            connection, [x.content for x in items if x.identity not in gone], stored.values()
        )
        if not (gone or taken):
            return items
        for item in items:
            if (name := item.content.external_id) in taken:
                self.reader.errors.reject(item.row, "external_id", name, ANOTHER_PERSON)
        return [x for x in items if x.identity not in gone and x.content.external_id not in taken]

    def _merged(
        self, items: list[_Record], stored: Mapping[str, StoredRecord]
    ) -> Iterator[_Record]:
        for item in items:
            if (record := stored.get(item.identity)) and record.content != item.content:
                yield item._replace(content=merged(record.content, item.content, self._columns))
            elif record or not self._lacking:
                yield item
            else:
                self._has_incomplete_rows, name = True, item.content.external_id or ""
                cause = f"Is not a stored record, and a new one needs {listed(self._lacking)}."
                self.reader.errors.reject(item.row, "external_id", name, cause)

    def finish(self, connection: Connection) -> None:
        new, known = self.counts["created"], self.counts["updated"] + self.counts["unchanged"]
        if self._has_incomplete_rows and not known:
            # Its rows are all new, so what is wrong is its columns. This says which are missing.
            Reader(self._path, self._schema, self.options, BOOK)
        found = self.reader.new_scales(partial(_greatest_stored, connection))
        self.scales = {name: x for name, x in found.items() if name in self._schema.fields}
        # A few rows can agree with stored ones by chance.
        self._losses.doubled *= 2 * self._losses.doubled > new
        self._found += self._losses.warnings()
        # With no row in common, only its size suggests that it is the same book.
        if new and (absent := self._stored_unnamed - known) > 0 and (known or absent == new):
            detail = (
                f"This file has no ids. {new:,} of its rows are new, and {absent:,} stored records "
                "are not in it. If the new rows are corrections, delete the old records, or both "
                "will count."
            )
            self._found.append(warning("possible_corrections", detail))
        if self._zero_lines:
            detail = (
                f"{self._zero_lines:,} rows have a credit line of 0 and no decision, so training "
                "leaves them out. If they were declined, say so in a column called approved."
            )
            self._found.append(warning("zero_lines", detail))
        if self._has_running_loans and not self.options.as_of:
            self._found.append(warning("as_of_missing", AS_OF_MISSING, None, GIVE_AS_OF))
        if "defaulted" in self.reader.places or self._has_default_dates:
            self._found += about_weights(self.reader.table.headers)

    @property
    def _has_running_loans(self) -> bool:
        at = self.reader.places.get("defaulted")
        if at is None:
            return self._has_default_dates
        found = value_map_of(self.reader.table.headers[at], "defaulted", self._schema)
        stated = (pair.rpartition("=")[0] for pair in self.options.status)
        return include_running_loans([*stated, *(found.values if found else ())])

    def refuse_losses(self) -> None:
        self._losses.refuse()

    @property
    def result(self) -> ImportResult:
        result, notes = super().result, []
        if self._known_as and "external_id" not in self._columns:
            notes.append(f"{_RECOGNISED}: {len(self._known_as):,}.")
        if self._lookalikes:
            given, stored = map(quoted, self._lookalikes[0])
            notes.append(
                f"New ids that look like stored ids with leading zeros lost or added, as {given} "
                f"does like {stored}: {len(self._lookalikes):,}. They count as other records. "
                "A spreadsheet drops such zeros unless the column is text."
            )
        return replace(
            result, notes=(*result.notes, *notes), warnings=(*self._found, *result.warnings)
        )


def _key(identity: str) -> str:
    """Leaves out the count of how often a row's content came before."""
    return identity.rpartition(":")[0] if identity.startswith(UNNAMED_PREFIX) else identity


def _greatest_stored(connection: Connection, name: str) -> float:
    pages = (values_in([row[-1] for row in page], [name]) for page in applicants.pages(connection))
    return max((abs(x) for page in pages for x in page if type(x) in (int, float)), default=0)


def _lookalikes(
    connection: Connection, new_ids: list[str | None], lengths: list[int]
) -> list[tuple[str, str]]:
    """Pairs each new id with a stored id that differs from it only by leading zeros."""
    given_for = {
        named_identity(other): given
        for given in new_ids
        if given and given.isdigit()
        for other in (given.lstrip("0").zfill(length) for length in (1, *lengths))
        if other != given
    }
    found = applicants.by_identity(connection, list(given_for)) if given_for else {}
    return [(given_for[name], str(record.content.external_id)) for name, record in found.items()]
