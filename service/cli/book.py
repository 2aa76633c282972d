"""Commands that take a lender's book to a model: schema, import, export and train."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

from service.cli import inputs
from service.cli.inputs import file_argument, given, installation, operator
from service.cli.terminal import json_option, progress_bar, remark, show, warning_lines
from service.domain.book.imports import ImportOptions, ReadOptions
from service.domain.deciding.prediction import PredictionFilters
from service.domain.jobs import ImportJob, OutcomesJob
from service.domain.schema.validation import parse_schema
from service.domain.structs import as_json
from service.domain.training.options import VARIANTS, training_options
from service.domain.versions.version import NewVersion
from service.files.faults import describe
from service.files.formats import read_document
from service.files.inference import infer_schema
from service.reports import wording
from service.workflows.book import outcomes, records, schema
from service.workflows.book.imports import import_file
from service.workflows.installation import Installation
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


def _import(kind: type[ImportJob], file: Path, options: ImportOptions) -> None:
    with progress_bar("Importing") as watcher:
        result = import_file(installation(), operator(), file, options, watcher, kind=kind)
    remark(*result.notes, *describe(result.errors))
    show(result, wording.import_counts(result) + " Nothing was stored." * result.dry_run)


@click.command("import")
@file_argument
@inputs.import_options
@json_option
def import_records(file: Path, **options: Any) -> None:
    """Import past applications from CSV, TSV, xlsx, JSON or JSON Lines."""
    _import(ImportJob, file, ImportOptions(**options))


@click.group("outcomes")
def outcomes_group() -> None:
    """How loans turned out."""


@outcomes_group.command("import")
@file_argument
@inputs.import_options
@json_option
def import_outcomes(file: Path, **options: Any) -> None:
    """Import a table with the columns external_id, defaulted and perhaps as_of."""
    _import(OutcomesJob, file, ImportOptions(**options))


_EXPORTS: dict[str, Callable[[Installation], Iterator[str]]] = {
    "applicants": records.export,
    "predictions": partial(decisions.export, filters=PredictionFilters()),
    "outcomes": outcomes.export,
}


@click.command()
@click.argument("what", type=click.Choice(list(_EXPORTS)))
@inputs.output_option
def export(what: str, output: Path | None) -> None:
    """Write the historical records, the recorded decisions or the outcomes as CSV."""
    text = _EXPORTS[what](installation())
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
@click.option("--risk-months", type=int, help="Count only defaults within this time. Default: all.")
@json_option
def train(**asked: Any) -> None:
    """Train a new version on the stored records."""
    pocket = {name: asked.pop(name) for name in ("variant", "start", "iterations")}
    nested = {"pocket": given(pocket), "risk": {"months": asked.pop("risk_months")}}
    options, opened = training_options(given(asked) | nested), installation()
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


COMMANDS = (schema_group, import_records, outcomes_group, export, train)
