"""Proposes a schema for a file, and tries it on that file before offering it."""

from collections import Counter, deque
from pathlib import Path

from service.domain import limits
from service.domain.advice import Advice, Remark
from service.domain.book.imports import ImportOptions, ProposalOptions
from service.domain.errors import Invalid
from service.domain.schema.fields import Schema
from service.domain.structs import copy_as
from service.domain.text import folded
from service.files.cell_errors import describe
from service.files.cells import is_missing, parse_bool, text_of
from service.files.columns import mapped
from service.files.formats import open_table
from service.files.headers import BOOK, expected_headers, value_map_of
from service.files.proposal.column_summary import FEW_VALUES, Column
from service.files.proposal.propose import Proposal, StoredBook, infer_schema
from service.files.proposal.roles import own_labels
from service.files.reader import Reader, outcome_reader
from service.files.table import FileTable
from service.store import schemas
from service.workflows.book.book_file import BookFile
from service.workflows.book.schema import of_stored_book
from service.workflows.installation import Installation
from service.workflows.worker_pools import WorkerPool, in_pool


def _stored_book(installation: Installation) -> StoredBook | None:
    if not (schema := of_stored_book(installation)):
        return None
    with installation.database.read() as connection:
        return StoredBook(schema, schemas.names_ever_set(connection) - schema.fields.keys())


@in_pool(WorkerPool.FILES)
def infer(installation: Installation | None, path: Path, options: ProposalOptions) -> Proposal:
    stored = _stored_book(installation) if installation and not options.fresh else None
    return infer_schema(path, options, stored)


@in_pool(WorkerPool.FILES)
def propose(installation: Installation | None, path: Path, options: ProposalOptions) -> Proposal:
    proposal = infer(installation, path, options)
    trial = _obstacles(path, Schema(proposal.schema), copy_as(options, ImportOptions))
    return proposal.with_remarks(*trial)


def _obstacles(path: Path, schema: Schema, options: ImportOptions) -> list[Remark]:
    try:
        file = BookFile(path, schema, options)
        deque(file.records(), 0)
    except Invalid as problem:
        return [f"The file will not import as it is. {problem.detail}", *problem.advice]
    if not (bad := file.reader.errors.bad_rows):
        return []
    return [
        f"The file will not import as it is. Invalid rows: {bad:,}. Correct these cells.",
        *describe(file.reader.errors.by_column()),
        *file.reader.errors.advice,
        Advice("If a word in an invalid cell means no value", "missing_codes"),
        Advice("To name the values that mean approved", "approved", "COLUMN=VALUE"),
        Advice("To name the values that mean defaulted", "defaulted", "COLUMN=VALUE"),
        Advice("To leave the invalid rows out of the import", "skip_invalid"),
        Advice("To have the import list them all", "rejects"),
    ]


@in_pool(WorkerPool.FILES)
def fits_schema(
    installation: Installation, path: Path, schema: Schema, options: ImportOptions
) -> bool:
    """Whether the file's columns are the schema's."""
    try:
        Reader(path, schema, options)
    except Invalid as problem:
        if problem.code not in ("columns_do_not_match", "nested_column"):
            raise
        return False
    return True


@in_pool(WorkerPool.FILES)
def headers_of(
    installation: Installation, path: Path, schema: Schema, options: ImportOptions
) -> list[str]:
    return open_table(path, expected_headers(schema, BOOK, {}), options).headers


def _column(table: FileTable, at: int) -> Column:
    texts = Counter[str]()
    for chunk in table.chunks():
        found = mapped(lambda cell: None if is_missing(cell) else text_of(cell), chunk.columns[at])
        texts.update(filter(None, found))
        if len(texts) > limits.CATEGORY_VALUES:
            break
    return Column(table.headers[at], at + 1, texts=texts)


@in_pool(WorkerPool.FILES)
def values_under(
    installation: Installation, path: Path, schema: Schema, options: ImportOptions, header: str
) -> list[str]:
    table = open_table(path, expected_headers(schema, BOOK, {}), options)
    is_there = header in table.headers
    return sorted(_column(table, table.headers.index(header)).spellings) if is_there else []


@in_pool(WorkerPool.FILES)
def statuses_in(
    installation: Installation, path: Path, schema: Schema, options: ImportOptions
) -> dict[str, bool | None]:
    """Returns the statuses in a loan tape that need mapping, each with any likely meaning."""
    reader = outcome_reader(path, schema, options)
    if (at := reader.places.get("defaulted")) is None:
        return {}
    column = _column(reader.table, at)
    stored, labels = (
        value_map_of(column.header, "defaulted", schema),
        own_labels(column, "defaulted"),
    )
    known = set(map(folded, stored.values)) if stored else set()
    new = [
        word for word, _ in column.spellings.most_common(FEW_VALUES) if folded(word) not in known
    ]
    needs_map = stored or None in map(parse_bool, new)
    return {word: labels.get(word) for word in new if needs_map}
