"""Commands that show, set and propose the schema."""

from pathlib import Path
from typing import Any

import click

from service.cli import parameters
from service.cli.parameters import change_request, file_argument, installation
from service.cli.terminal import remark, show
from service.domain.book.imports import ProposalOptions
from service.domain.errors import Problem, Unavailable
from service.domain.schema.validation import parse_schema
from service.domain.structs import as_json
from service.files.formats import read_document
from service.settings import read_settings
from service.workflows.book import proposals, schema
from service.workflows.installation import Installation, has_database


@click.group("schema")
def schema_group() -> None:
    """The fields of an applicant."""


@schema_group.command("show")
def show_schema() -> None:
    """Print the schema."""
    show(schema.current(installation()).document)


@schema_group.command("set")
@file_argument
@parameters.encoding_option
def set_schema(file: Path, encoding: str | None) -> None:
    """Replace the schema with the JSON in FILE."""
    new = parse_schema(read_document(file, encoding))
    cautions = schema.cautions(installation(), new)
    schema.change(change_request(), new)
    remark(*cautions)
    show(new.document, f"The schema is set. It has {len(new.fields)} fields.")


@schema_group.command()
@click.argument("fields", nargs=-1)
def confirm(fields: tuple[str, ...]) -> None:
    """Say that these unconfirmed fields, or all of them, may be scored."""
    names = schema.confirm(change_request(), fields)
    message = f"Confirmed {', '.join(names)}." if names else "There was nothing to confirm."
    show({"confirmed": names}, message)


_YES_VALUES = "COLUMN[=VALUE,...]"


@schema_group.command()
@file_argument
@click.option("--apply", is_flag=True, help="Also set the proposed schema.")
@click.option("--approved", metavar=_YES_VALUES, help="The decision, and its values that mean yes.")
@click.option("--defaulted", metavar=_YES_VALUES, help="The outcome, and its values for a default.")
@click.option("--line", metavar="COLUMN", help="The credit line that was granted.")
@click.option("--requested", metavar="COLUMN", help="The amount asked for. No line exceeds it.")
@click.option("--id", metavar="COLUMN", help="The application's id.")
@click.option("--decided-at", metavar="COLUMN", help="The day of the decision, or of the loan.")
@click.option("--default-date", metavar="COLUMN", help="A date here means a default on that day.")
@click.option("--skip", multiple=True, metavar="COLUMN", help="Leave this column out.")
@click.option("--currency", metavar="CODE", help="Default: as the cells show, else USD.")
@click.option("--fresh", is_flag=True, help="Do not build on the stored book's schema.")
@parameters.format_options
def infer(file: Path, apply: bool, **options: Any) -> None:
    """Propose a schema for the table in FILE. With a book stored, extend that book's."""
    opened = installation() if apply else _installation_if_any()
    proposal, cautions = proposals.propose(opened, file, ProposalOptions(**options)), []
    if apply:
        try:
            new = parse_schema(as_json(proposal.schema))
            cautions = schema.cautions(installation(), new)
            schema.change(change_request(), new)
        except Problem:
            # The notes explain why a schema has no field left.
            remark(*proposal.notes, *proposal.advice)
            raise
    show(proposal.schema)
    advice = "Save it to edit and use `creditline schema set`, or run this again with --apply."
    remark(
        *proposal.notes,
        *proposal.advice,
        *cautions,
        "The schema is set." if apply else f"This is a proposal. {advice}",
    )


def _installation_if_any() -> Installation | None:
    """A proposal that is not applied needs no database, and must not create one."""
    try:
        return installation() if has_database(read_settings()) else None
    except Unavailable:
        remark("The database is unavailable, so this proposal builds on no stored schema.")
        return None
