"""Imports a file of historical records or of outcomes: all of it, or none."""

import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from service.domain.access import Caller
from service.domain.advice import Advice
from service.domain.book.imports import ImportOptions, ImportResult
from service.domain.errors import Unavailable
from service.domain.jobs import ImportJob, OutcomesJob
from service.domain.schema.fields import Schema
from service.files.rejects import write_rejects
from service.files.writer import TableFormat
from service.store import audit, schemas, state
from service.store.database import Database
from service.store.idempotency_keys import IdempotencyKey
from service.workflows.book.book_file import BookFile
from service.workflows.book.imported_files import ImportedFile, Unprepared
from service.workflows.book.outcomes_file import OutcomesFile
from service.workflows.book.schema import save_schema
from service.workflows.book.staged_rows import sweep
from service.workflows.change_request import ChangeRequest
from service.workflows.installation import Installation
from service.workflows.progress import NO_CALLBACK, ProgressCallback
from service.workflows.worker_pools import WorkerPool, in_pool

_WAIT_FOR_ANOTHER_IMPORT_SECONDS = 600
_FILES: dict[type[ImportJob], type[ImportedFile[Any]]] = {
    ImportJob: BookFile,
    OutcomesJob: OutcomesFile,
}


class SourceFile(NamedTuple):
    """A file, and how to read it."""

    path: Path
    options: ImportOptions
    kind: type[ImportJob] = ImportJob
    # None stands for the current schema.
    schema: Schema | None = None


def _opened(database: Database, source: SourceFile, **changed: bool) -> ImportedFile[Any]:
    with database.read() as connection:
        schema = source.schema or schemas.current(connection)
    return _FILES[source.kind](source.path, schema, replace(source.options, **changed))


def _check_and_stage(
    database: Database,
    file: ImportedFile[Any],
    callback: ProgressCallback,
    confirm_lock: Callable[[], None] | None = None,
) -> None:
    """Checks every row, and also stages the rows if it is given the book's lock.

    After the first bad row it only checks, so that one message can name every error.
    """
    errors, options = file.reader.errors, file.options
    # A correction that skipped a row would replace a loan's history with only a part of it.
    skips = options.skip_invalid and (options.dry_run or not options.correct)

    def process(items: list[Any]) -> None:
        if confirm_lock and (skips or not errors.bad_rows):
            # Short transactions leave room for predictions, which share SQLite's one writer.
            with database.write() as connection:
                state.lock(connection)
                confirm_lock()
                file.process(connection, items, stage=True)
                state.update(connection, needs_sweep=True)
        else:
            with database.read() as connection:
                file.process(connection, items, stage=False)

    for items in file.batches(database, callback.progress):
        try:
            process(items)
        except Unprepared:
            with database.read() as connection:
                file.prepare(connection)
            process(items)
    with database.read() as connection:
        file.finish(connection)
    callback.checked(file.reader)
    if errors.bad_rows and options.correct and not skips:
        raise file.reader.refusal("Nothing was imported. A correction cannot leave rows out.")
    if errors.bad_rows and not skips:
        raise file.reader.refusal(
            "Nothing was imported. Correct the file.",
            Advice("To leave the invalid rows out", "skip_invalid"),
        )
    if not (options.yes or options.dry_run):
        file.refuse_losses()


@in_pool(WorkerPool.FILES)
def preview(
    installation: Installation, source: SourceFile, callback: ProgressCallback = NO_CALLBACK
) -> ImportResult:
    """Returns what an import would do."""
    file = _opened(installation.database, source, dry_run=True)
    _check_and_stage(installation.database, file, callback)
    return file.result


@in_pool(WorkerPool.FILES)
def rejects(installation: Installation, source: SourceFile, form: TableFormat) -> bytes:
    """Returns the rows that an import would find invalid."""
    file = _opened(installation.database, source, dry_run=True, skip_invalid=True)
    _check_and_stage(installation.database, file, NO_CALLBACK)
    return b"".join(write_rejects(file.reader, form))


@in_pool(WorkerPool.FILES)
def import_file(
    installation: Installation,
    caller: Caller,
    source: SourceFile,
    callback: ProgressCallback = NO_CALLBACK,
    idempotency_key: IdempotencyKey | None = None,
) -> ImportResult:
    # The request is built here, because its installation could not be sent to a pool's process.
    request, database = ChangeRequest(installation, caller, idempotency_key), installation.database
    if source.options.dry_run:
        result = preview(installation, source, callback)
        with database.write() as connection:
            callback.finish(connection, result)
        return result
    with database.book_lock(_WAIT_FOR_ANOTHER_IMPORT_SECONDS) as confirm_lock:
        sweep(database)
        if first := request.stored_result(ImportResult):
            return first
        file = _opened(database, source)
        try:
            _check_and_stage(database, file, callback, confirm_lock)
            with database.write() as connection:
                number, result = state.lock(connection).published_import + 1, file.result
                confirm_lock()
                state.update(connection, published_import=number, needs_sweep=file.has_replaced)
                if file.scales:
                    before = schemas.current(connection)
                    scaled = Schema(before.document.with_key("percent", file.scales))
                    save_schema(connection, caller, before, scaled)
                audit.add(
                    connection, caller, file.audited_as, **file.counts, rejected=result.rejected
                )
                stored = request.run_in(connection, ImportResult, lambda _: result)
                callback.finish(connection, stored)
        finally:
            # If the database is unavailable, the trainer or the next import sweeps instead.
            if not isinstance(sys.exception(), Unavailable):
                with suppress(Unavailable):
                    confirm_lock()
                    sweep(database)
    return result
