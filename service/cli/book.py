"""Commands that take a lender's book to a model: schema, import, export and train."""

from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

from service.cli import inputs
from service.cli.inputs import file_argument, given, installation, operator
from service.cli.terminal import json_option, progress_bar, remark, show, warning_lines
from service.domain.book.imports import ImportOptions, ReadOptions
from service.domain.deciding.prediction import PredictionFilters
from service.domain.schema.validation import parse_schema
from service.domain.structs import as_json
from service.domain.training.options import VARIANTS, training_options
from service.domain.versions.version import NewVersion
from service.files.faults import describe
from service.files.formats import read_document
from service.files.inference import infer_schema
from service.reports import wording
from service.workflows.book import records, schema
from service.workflows.book.imports import import_file
from service.workflows.scoring import decisions
from service.workflows.versions import catalog
from service.workflows.versions.retrain import retrain


@click.group("schema")
def schema_group() -> None:
    """The fields of an applicant."""


@schema_group.command("show")
@json_option
def show_schema() -> None:
    """Print the schema."""
    show(schema.current(installation()).document)


@schema_group.command("set")
@file_argument
@json_option
def set_schema(file: Path) -> None:
    """Replace the schema with the JSON in FILE."""
    opened, new = installation(), parse_schema(read_document(file))
    cautions = schema.cautions(opened, new)
    schema.change(opened, operator(), new)
    remark(*cautions)
    show(new.document, f"The schema is set. It has {len(new.fields)} fields.")


@schema_group.command()
@file_argument
@click.option("--apply", is_flag=True, help="Also set the proposed schema.")
@inputs.format_options
@json_option
def infer(file: Path, apply: bool, **options: Any) -> None:
    """Propose a schema for the table in FILE."""
    proposal, cautions = infer_schema(file, ReadOptions(**options)), []
    if apply:
        new = parse_schema(as_json(proposal.schema))
        cautions = schema.cautions(installation(), new)
        schema.change(installation(), operator(), new)
    show(proposal.schema)
    advice = "Save it to edit and use `creditline schema set`, or run this again with --apply."
    remark(
        *proposal.notes,
        *cautions,
        "The schema is set." if apply else f"This is a proposal. {advice}",
    )


@click.command("import")
@file_argument
@click.option("--dry-run", is_flag=True, help="Check and count, but store nothing.")
@click.option("--skip-invalid", is_flag=True, help="Leave bad rows out, and import the rest.")
@inputs.reading_options
@json_option
def import_records(file: Path, **options: Any) -> None:
    """Import past applications from CSV, TSV, xlsx, JSON or JSON Lines."""
    with progress_bar("Importing") as watcher:
        result = import_file(installation(), operator(), file, ImportOptions(**options), watcher)
    remark(*result.notes, *describe(result.errors))
    show(result, wording.import_counts(result) + " Nothing was stored." * result.dry_run)


@click.command()
@click.argument("what", type=click.Choice(["applicants", "predictions"]))
@inputs.output_option
def export(what: str, output: Path | None) -> None:
    """Write the historical records, or the recorded decisions, as CSV."""
    opened = installation()
    text = (
        records.export(opened)
        if what == "applicants"
        else decisions.export(opened, PredictionFilters())
    )
    with inputs.destination(output) as file:
        file.writelines(part.encode() for part in text)


@click.command()
@click.option("--promote", is_flag=True, help="Make the new version live.")
@click.option("--holdout", type=float, help="The share kept out of training. Default: 0.2.")
@click.option("--split", type=click.Choice(["hash", "latest"]), help="Default: hash.")
@click.option("--seed", type=int, help="For the textbook and pla variants. Default: 0.")
@click.option("--note", help="A line to keep with the version.")
@click.option("--variant", type=click.Choice(VARIANTS), help="Default: margin.")
@click.option("--start", type=click.Choice(["regression", "zero"]), help="Default: regression.")
@click.option("--iterations", type=int, help="The most updates. Default: 1000.")
@json_option
def train(**asked: Any) -> None:
    """Train a new version on the stored records."""
    pocket = {name: asked.pop(name) for name in ("variant", "start", "iterations")}
    options, opened = training_options(given(asked) | {"pocket": given(pocket)}), installation()
    with progress_bar("Training") as watcher:
        result = retrain(opened, operator(), options, watcher)
    version = catalog.read(opened, result.model_version)
    remark(*warning_lines(result.warnings))
    trained = f"Trained version {version.version} on {version.data.rows:,} records."
    summary = {"version": version.version, "live": version.live, "metrics": version.metrics}
    show(asdict(result) | summary, trained, *wording.headline(version), whether_live(result))


def whether_live(result: NewVersion) -> str:
    if result.promoted:
        return "It is live."
    why = result.not_promoted_because
    how = f"To make it live: creditline models promote {result.model_version}"
    return " ".join(filter(None, ["It is not live.", why, how]))


COMMANDS = (schema_group, import_records, export, train)
