"""Commands that take a lender's book to a model: import, export and train."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

from service.cli import parameters
from service.cli.advice import advised
from service.cli.parameters import change_request, file_argument, given, installation, operator
from service.cli.terminal import progress_bar, remark, show, warning_lines
from service.domain.book.imports import ImportOptions
from service.domain.decisioning.prediction import PredictionFilters
from service.domain.errors import Conflict
from service.domain.jobs import ImportJob, OutcomesJob
from service.domain.training.options import (
    VARIANTS,
    RetrainValidationSchema,
    RiskOptions,
    training_options,
)
from service.domain.validation import load, load_as
from service.domain.versions.version import NewVersion
from service.files.cell_errors import describe
from service.files.formats import read_document
from service.files.writer import TableFormat
from service.reports import wording
from service.workflows.book import outcomes, records
from service.workflows.book.imports import SourceFile, import_file
from service.workflows.scoring import decisions
from service.workflows.versions import catalog
from service.workflows.versions.retrain import retrain

_INHERITED = "Default: as the live version."


def _import(kind: type[ImportJob], file: Path, rejects: Path | None, **asked: Any) -> None:
    parameters.check_is_another_file(rejects, file)
    if asked["as_of"]:
        asked["as_of"] = load_as(ImportOptions, {"as_of": asked["as_of"]}).as_of
    try:
        with progress_bar("Importing") as callback:
            callback = callback._replace(checked=partial(parameters.save_rejects, rejects))
            source = SourceFile(file, ImportOptions(**asked), kind)
            result = import_file(installation(), operator(), source, callback)
    except Conflict as problem:
        # It asks after the refusal, so that the book is not locked while a person thinks.
        if not (problem.code == "would_erase" and sys.stdin.isatty()):
            raise
        remark(advised(problem.detail, problem.advice))
        click.confirm("Erase them?", abort=True, err=True)
        _import(kind, file, rejects, **asked | {"yes": True})
    else:
        remark(*result.notes, *describe(result.errors), *result.advice)
        remark(*warning_lines(result.warnings))
        show(result, wording.import_counts(result) + " Nothing was stored." * result.dry_run)


@click.command("import")
@file_argument
@click.option(
    "--merge/--replace",
    default=True,
    help="Keep stored values in the columns that FILE lacks (default), or replace whole records.",
)
@click.option("--yes", is_flag=True, help="Go ahead, even if that erases or doubles records.")
@parameters.import_options
def import_records(file: Path, **options: Any) -> None:
    """Import past applications from CSV, TSV, Parquet, xlsx, JSON or JSON Lines."""
    _import(ImportJob, file, **options)


@click.group("outcomes")
def outcomes_group() -> None:
    """How loans turned out."""


@outcomes_group.command("import")
@file_argument
@parameters.import_options
def import_outcomes(file: Path, **options: Any) -> None:
    """Import a table with external_id, as_of, and defaulted or days_past_due."""
    _import(OutcomesJob, file, **options)


_EXPORTS: dict[str, Callable[[TableFormat], Iterator[bytes]]] = {
    "applicants": lambda form: records.export(installation(), operator(), form),
    "predictions": lambda form: decisions.export(
        installation(), operator(), PredictionFilters(), form
    ),
    "outcomes": lambda form: outcomes.export(installation(), form),
}


@click.command()
@click.argument("what", type=click.Choice(list(_EXPORTS)))
@parameters.output_option
def export(what: str, output: Path | None) -> None:
    """Write the historical records, the recorded decisions or the outcomes as CSV or Parquet."""
    parts = _EXPORTS[what](parameters.format_of(output))
    with parameters.destination(output) as file:
        file.writelines(parts)


@click.command()
@click.option("--promote", is_flag=True, help="Make the new version live.")
@click.option("--holdout", type=float, help="The share kept out of training. Default: 0.2.")
@click.option("--split", type=click.Choice(["hash", "latest"]), help="Default: hash.")
@click.option("--seed", type=int, help="For the textbook and pla variants. Default: 0.")
@click.option("--note", help="A line to keep with the version.")
@click.option("--variant", type=click.Choice(VARIANTS), help="Default: margin.")
@click.option("--start", type=click.Choice(["regression", "zero"]), help="Default: regression.")
@click.option("--iterations", type=int, help="The most updates. Default: 1000.")
@click.option(
    "--risk-months", "months", metavar="N|all", help=f"The performance window. {_INHERITED}"
)
@click.option(
    "--days-past-due", type=int, help=f"A loan that is this late has defaulted. {_INHERITED}"
)
@click.option(
    "--base-rate",
    metavar="RATE|none",
    help=f"The true default rate, if defaults were oversampled. {_INHERITED}",
)
@click.option("--no-fairness", is_flag=True, help="Drop the live version's fairness options.")
@click.option(
    "--options",
    "options_file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A JSON file of options, such as an alternative's. Flags override it.",
)
@parameters.user_option()
def train(no_fairness: bool, options_file: Path | None, **asked: Any) -> None:
    """Train a new version on the stored records."""
    pocket = {name: asked.pop(name) for name in ("variant", "start", "iterations")}
    risk = given({name: asked.pop(name) for name in RiskOptions.__struct_fields__})
    for name, kind, nothing in (("months", click.INT, "all"), ("base_rate", click.FLOAT, "none")):
        if name in risk:
            risk[name] = None if risk[name].lower() == nothing else kind(risk[name])
    body = load(
        RetrainValidationSchema(), read_document(options_file, None) if options_file else {}
    )
    nested = {key: body.get(key, {}) | x for key, x in (("pocket", given(pocket)), ("risk", risk))}
    nested |= {"fairness": {}} if no_fairness else {}
    options = training_options(body | given(asked) | nested)
    with progress_bar("Training") as callback:
        result = retrain(change_request(), options, callback)
    version = catalog.read(installation(), result.model_version)
    remark(*warning_lines(result.warnings))
    trained = f"Trained version {version.version} on {version.data.rows:,} records."
    summary = {"version": version.version, "live": version.live, "metrics": version.metrics}
    show(asdict(result) | summary, trained, *wording.headline(version), live_status(result))


def live_status(result: NewVersion) -> str:
    if result.promoted:
        return "It is live."
    why = advised(result.not_promoted_because or "", result.advice)
    how = f"To make it live: creditline models promote {result.model_version}"
    return " ".join(filter(None, ["It is not live.", why, how]))
