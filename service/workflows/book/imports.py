"""A file of historical records: all of it, or none."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import asdict, replace

from service.domain.access import Caller
from service.domain.book.imports import ImportOptions, ImportResult
from service.domain.book.records import (
    Content,
    content_identity,
    digest,
    fields_text,
    named_identity,
)
from service.domain.errors import Conflict, Unavailable
from service.domain.schema.fields import RECORD_NAMES, Schema
from service.files.headers import IDENTITY_COLUMN
from service.files.reader import Reader, Rows
from service.store import applicants, audit, schemas, state
from service.store.database import Database
from service.store.idempotency import Retry
from service.workflows.book.records import difference
from service.workflows.installation import Installation
from service.workflows.once import earlier, once
from service.workflows.watcher import UNWATCHED, Watcher

_WAIT_FOR_ANOTHER_IMPORT_SECONDS = 600
_CELLS_TO_A_TRANSACTION = 60_000
_SWEPT_AT_ONCE = 5_000


class _Import:
    def __init__(
        self, path: Path, schema: Schema, options: ImportOptions, watcher: Watcher
    ) -> None:
        self._reader = Reader(path, schema, options)
        self._fields, self._options, self._watcher = sorted(schema.fields), options, watcher
        self._seen: set[str] = set()
        self._occurrences: Counter[str] = Counter()
        self.counts = Counter(created=0, updated=0, unchanged=0)

    def chunks(self) -> Iterator[dict[str, Content]]:
        """Past the first bad row it only checks, so that one message can name every fault."""
        faults, skips = self._reader.faults, self._options.skip_invalid
        records: dict[str, Content] = {}
        cells = 0
        for rows in self._reader:
            records |= self._identified(rows)
            cells += len(rows.numbers) * (len(rows.values) + 5)
            if cells >= _CELLS_TO_A_TRANSACTION:
                if skips or not faults.bad_rows:
                    yield records
                records, cells = {}, 0
            self._watcher.progress(min(rows.numbers[-1] / max(self._reader.table.last_row, 1), 1))
        if faults.bad_rows and not skips:
            raise faults.refusal(
                "Nothing was imported. Correct the file, or leave such rows out with "
                "--skip-invalid (over HTTP, skip_invalid=true)."
            )
        yield records

    def _identified(self, rows: Rows) -> dict[str, Content]:
        absent = [None] * len(rows.numbers)
        *heads, lines = (rows.values.get(name, absent) for name in RECORD_NAMES)
        amounts = [None if line is None else float(line) for line in lines]
        contents = map(Content, *heads, amounts, map(fields_text, rows.as_objects(self._fields)))
        exported = rows.values.get(IDENTITY_COLUMN, absent)
        records = {}
        for number, content, identity in zip(rows.numbers, contents, exported, strict=True):
            if content.external_id is not None:
                identity = named_identity(content.external_id)
            elif identity is None:
                own = digest(content)
                self._occurrences[own] += 1
                identity = content_identity(own, self._occurrences[own])
            if identity in self._seen:
                column = "external_id" if content.external_id else IDENTITY_COLUMN
                cause = "An earlier row has this id too."
                self._reader.faults.add(number, column, content.external_id or identity, cause)
                self._reader.faults.bad_rows += 1
            else:
                self._seen.add(identity)
                records[identity] = content
        return records

    @property
    def result(self) -> ImportResult:
        faults = self._reader.faults
        return ImportResult(
            **self.counts,
            rejected=faults.bad_rows,
            errors=faults.by_column(),
            notes=tuple(self._reader.notes),
            dry_run=bool(self._options.dry_run),
        )


def preview(
    installation: Installation,
    path: Path,
    schema: Schema | None,
    options: ImportOptions,
    watcher: Watcher = UNWATCHED,
) -> ImportResult:
    """What an import would do, under the given schema or else the current one."""
    with installation.database.read() as connection:
        schema = schema or schemas.current(connection)
    run = _Import(path, schema, replace(options, dry_run=True), watcher)
    for records in run.chunks():
        with installation.database.read() as connection:
            run.counts.update(asdict(difference(connection, records).counts))
    return run.result


def import_file(
    installation: Installation,
    caller: Caller,
    path: Path,
    options: ImportOptions,
    watcher: Watcher = UNWATCHED,
    retry: Retry | None = None,
) -> ImportResult:
    database = installation.database
    if options.dry_run:
        result = preview(installation, path, None, options, watcher)
        with database.write() as connection:
            watcher.finish(connection, result)
        return result
    with database.book_lock(_WAIT_FOR_ANOTHER_IMPORT_SECONDS) as confirm_lock:
        sweep(database)
        with database.read() as connection:
            if first := earlier(connection, retry, ImportResult, time.time()):
                return first
            schema = schemas.current(connection)
        run = _Import(path, schema, options, watcher)
        try:
            # Short transactions leave room for predictions, which share SQLite's one writer.
            for records in run.chunks():
                with database.write() as connection:
                    state.lock(connection)
                    confirm_lock()
                    found = difference(connection, records)
                    if found.replaced:
                        applicants.mark_replaced(connection, list(found.replaced.values()))
                    applicants.insert(connection, found.changed, found.replaced, staged=True)
                    state.update(connection, needs_sweep=True)
                run.counts.update(asdict(found.counts))
            with database.write() as connection:
                number = state.lock(connection).published_import + 1
                confirm_lock()
                replaced_any = run.counts["updated"] > 0
                state.update(connection, published_import=number, needs_sweep=replaced_any)
                rejected = run.result.rejected
                audit.add(connection, caller, "records_imported", **run.counts, rejected=rejected)
                watcher.finish(
                    connection, once(connection, retry, ImportResult, lambda: run.result)
                )
        finally:
            # If the database is away, the trainer or the next import sweeps instead.
            with suppress(Unavailable):
                confirm_lock()
                sweep(database)
    return run.result


def sweep_if_idle(database: Database) -> None:
    """Clear up after an import that was killed."""
    with database.read() as connection:
        needed = state.read(connection).needs_sweep
    if needed:
        with suppress(Conflict), database.book_lock(0):
            sweep(database)


def sweep(database: Database) -> None:
    """The caller holds the book's lock."""
    with database.read() as connection:
        current = state.read(connection)
    if not current.needs_sweep:
        return
    for start in range(1, current.last_record_id + 1, _SWEPT_AT_ONCE):
        with database.write() as connection:
            state.lock(connection)
            applicants.sweep(connection, range(start, start + _SWEPT_AT_ONCE))
    with database.write() as connection:
        state.update(connection, needs_sweep=False)
