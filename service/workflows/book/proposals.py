"""A schema for a file, tried on that file before it is offered."""

from pathlib import Path

from msgspec.structs import replace

from service.domain.book.imports import ImportOptions, ProposalOptions
from service.domain.errors import Invalid
from service.domain.schema.fields import Schema
from service.domain.structs import recast
from service.files.faults import describe
from service.files.formats import open_table
from service.files.headers import BOOK, expected_headers
from service.files.proposal.propose import Proposal, StoredBook, infer_schema
from service.files.reader import fits
from service.store import schemas
from service.workflows.book.book_file import BookFile
from service.workflows.book.schema import of_stored_book
from service.workflows.installation import Installation
from service.workflows.lanes import Lane, in_lane


def _stored_book(installation: Installation) -> StoredBook | None:
    if not (schema := of_stored_book(installation)):
        return None
    with installation.database.read() as connection:
        return StoredBook(schema, schemas.names_ever_set(connection) - schema.fields.keys())


@in_lane(Lane.FILES)
def untried(installation: Installation | None, path: Path, options: ProposalOptions) -> Proposal:
    stored = _stored_book(installation) if installation and not options.fresh else None
    return infer_schema(path, options, stored)


@in_lane(Lane.FILES)
def propose(installation: Installation | None, path: Path, options: ProposalOptions) -> Proposal:
    proposal = untried(installation, path, options)
    trial = _obstacles(path, Schema(proposal.schema), recast(options, ImportOptions))
    return replace(proposal, notes=[*proposal.notes, *trial])


def _obstacles(path: Path, schema: Schema, options: ImportOptions) -> list[str]:
    try:
        file = BookFile(path, schema, options)
        for rows in file.reader:
            list(file.items(rows))
    except Invalid as problem:
        return [f"The file will not import as it is. {problem.detail}"]
    if not (bad := file.reader.faults.bad_rows):
        return []
    return [
        f"The file will not import as it is. Invalid rows: {bad:,}. Correct these cells, or import "
        "with --skip-invalid to leave their rows out. --rejects FILE lists them all.",
        "A word for no value can go in its field's missing_codes, and --approved or --defaulted "
        "can name a target's values.",
        *describe(file.reader.faults.by_column()),
    ]


@in_lane(Lane.FILES)
def fits_schema(
    installation: Installation, path: Path, schema: Schema, options: ImportOptions
) -> bool:
    """Even a workbook's header cannot be had without reading all of it."""
    return fits(path, schema, options)


@in_lane(Lane.FILES)
def headers_of(
    installation: Installation, path: Path, schema: Schema, options: ImportOptions
) -> list[str]:
    return open_table(path, expected_headers(schema, BOOK, {}), options).headers
