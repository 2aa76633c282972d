"""The command that scores a file."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from service.cli import parameters
from service.cli.parameters import installation, operator
from service.cli.terminal import progress_bar, remark, wants_json
from service.domain.book.imports import ReadOptions
from service.domain.errors import Invalid
from service.files.decision_table import scored_columns
from service.files.scored_table import as_objects, as_table
from service.workflows.scoring.score_file import ScoredFile

_BY_SUFFIX = {".csv": "table", ".parquet": "table", ".json": "json", ".jsonl": "jsonl"}


@click.command()
@parameters.file_argument
@click.option("--version", type=click.IntRange(1), help="Default: the live version.")
@parameters.output_option
@click.option("--no-record", is_flag=True, help="A what-if: keep no record of the decisions.")
@click.option("--explain", is_flag=True, help="Add contributions and counterfactuals.")
@parameters.rejects_option
@parameters.reading_options
def predict(
    file: Path,
    version: int | None,
    output: Path | None,
    no_record: bool,
    explain: bool,
    rejects: Path | None,
    **options: Any,
) -> None:
    """Decide on each applicant in FILE (- is stdin), and write the rows with their decisions."""
    suffix = output.suffix.lower() if output else ""
    if suffix in (".xlsx", ".xls"):
        raise Invalid(
            "bad_output", "The output is CSV, Parquet or JSON. Name it .csv, which Excel opens."
        )
    if suffix == ".parquet" and wants_json():
        raise Invalid("bad_output", "With --json, the output cannot be Parquet. Choose one.")
    for written in (output, rejects):
        parameters.check_is_another_file(written, file)
    scored = ScoredFile(
        installation(),
        file,
        ReadOptions(**options),
        version,
        not no_record,
        partial(parameters.save_rejects, rejects),
    )
    remark(*scored.notes)
    if scored.is_trial:
        remark(
            f"Version {version} is retired, so these decisions are recorded as trials, and are not "
            f"final. For real ones, first run: creditline models allow {version}"
        )
    reader, source = scored.reader, scored.reader.table.format
    form = "json" if wants_json() else _BY_SUFFIX.get(suffix, source)
    with parameters.destination(output) as sink, progress_bar("Scoring") as callback:
        decided = scored.decide(operator(), callback, explain)
        if form not in ("json", "jsonl", "object"):
            added = scored_columns(scored.deciders, explain, scored.is_trial)
            table_format = parameters.format_of(output)
            sink.writelines(as_table(reader, scored.schema, added, decided, table_format))
        elif form == "jsonl" or source == "object":
            sink.writelines(line + b"\n" for line in as_objects(reader, decided))
        else:
            sink.write(b"[")
            for index, line in enumerate(as_objects(reader, decided)):
                sink.write(b",\n" if index else b"\n")
                sink.write(line)
            sink.write(b"\n]\n")
    if output:
        remark(f"Wrote {scored.rows:,} decision{'s' * (scored.rows != 1)} to {output}.")
