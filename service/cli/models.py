"""Commands for versions and their policy."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from service.cli.book import live_status
from service.cli.parameters import (
    change_request,
    destination,
    encoding_option,
    expect_live_option,
    file_argument,
    format_of,
    given,
    installation,
    note_option,
    output_option,
    user_option,
    version_argument,
)
from service.cli.terminal import json_text, progress_bar, remark, show, warning_lines
from service.domain import limits
from service.domain.oversight.cutoffs import EconomicsValidationSchema
from service.domain.structs import copy_as
from service.domain.validation import load, load_as
from service.domain.versions.changes import LiveVersionChange
from service.domain.versions.points import Scale, points_scorecard
from service.domain.versions.sql_dialects import DEFAULT_DIALECT, DIALECTS
from service.domain.versions.sql_export import to_sql
from service.domain.versions.version import ListedVersion, VersionApproval
from service.files.formats import read_document
from service.files.scorecard_table import write_scorecard
from service.reports.activity_tables import history_table
from service.reports.alternative_tables import alternative_table, baseline_table, search_findings
from service.reports.comparison_tables import change_table, comparison_tables
from service.reports.points_tables import how_to_score, points_tables
from service.reports.repayment_tables import best_cutoff, cutoff_table
from service.reports.version_tables import all_tables, version_list
from service.workflows.oversight.compare import compare
from service.workflows.oversight.repayment import cutoffs
from service.workflows.versions import approvals, catalog, import_export, policy, promotions
from service.workflows.versions.alternatives import search_alternatives, search_options


@click.group("models")
def models_group() -> None:
    """Versions. Wherever a number is wanted, `live` stands for the live one."""


@models_group.command("list")
def list_versions() -> None:
    """List the versions, newest first."""
    page = catalog.page(installation(), limits.NUMBER)
    table = version_list(page.items, installation().cache.challenger_test)
    show(page, table if page.items else "There are no versions yet.")


def _approval_lines(found: Iterable[VersionApproval]) -> list[str]:
    return [f"Approved by {x.approver}. {x.note}".strip() for x in found]


@models_group.command("show")
@version_argument(default="live")
def show_version(version: int | None) -> None:
    """Print a version's report."""
    document = catalog.read(installation(), version)
    heading = f"Version {document.version}{', live' * document.live}"
    opening = [heading, document.report.caveat, *warning_lines(document.warnings), ""]
    opening[1:1] = _approval_lines(document.approvals)
    show(document, *opening, *all_tables(document))


def _show_switch(result: LiveVersionChange) -> None:
    opened = installation()
    message, changes = f"Version {result.live_version} is live.", []
    if result.previous_version:
        before, after = map(opened.cache.version, (result.previous_version, result.live_version))
        changes.append(change_table(before, after, catalog.first_with_weights(opened)))
    show(result, message, *warning_lines(result.warnings), *changes)


@models_group.command()
@version_argument()
@click.option("--force", is_flag=True, help="Even if it requires a field that clients lack.")
@click.option("--keep-policy", is_flag=True, help="Promote its weights with the live policy.")
@note_option
@expect_live_option
def promote(version: int | None, expect_live: int | None, **options: Any) -> None:
    """Make a version live."""
    number = installation().cache.number(version)
    _show_switch(promotions.promote(change_request(expect_live), number, **options))


@models_group.command()
@note_option
@expect_live_option
def rollback(note: str, expect_live: int | None) -> None:
    """Go back to the version that was live before."""
    _show_switch(promotions.rollback(change_request(expect_live), note))


@models_group.command()
@version_argument()
@click.option("--undo", is_flag=True, help="Take the permission back.")
@note_option
def allow(version: int | None, undo: bool, note: str) -> None:
    """Let clients pin a retired version for real decisions."""
    number = installation().cache.number(version)
    promotions.allow(change_request(), number, not undo, note)
    message = f"Clients may {'no longer ' * undo}pin version {number} while it is retired."
    show(copy_as(catalog.read(installation(), number), ListedVersion), message)


@models_group.command()
@version_argument()
@user_option(required=True, help="The admin user who approves.")
@note_option
def approve(version: int | None, note: str) -> None:
    """Approve a version that someone else made."""
    opened, request = installation(), change_request()
    approvals.approve(request, number := opened.cache.number(version), note)
    found = copy_as(catalog.read(opened, number), ListedVersion)
    is_short = approvals.status(opened, request.caller, number).lacking
    show(found, *_approval_lines(found.approvals), *["It needs one more approval."] * is_short)


@models_group.command()
def history() -> None:
    """List the promotions and rollbacks."""
    page = promotions.history(installation(), limits.NUMBER)
    show(page, history_table(page.items))


@models_group.command("compare")
@version_argument("a")
@version_argument("b")
def compare_versions(a: int | None, b: int | None) -> None:
    """Show what would change if B took the place of A."""
    opened = installation()
    comparison = compare(opened, a, b)
    before, after = map(opened.cache.version, (a, b))
    first_of = catalog.first_with_weights(opened)
    show(comparison, *comparison_tables(comparison, before, after, first_of))


@models_group.command("cutoffs")
@version_argument(default="live")
@click.option("--margin", type=float, help="What a good loan earns, of its line. Default: 0.1.")
@click.option("--loss-rate", type=float, help="What a default loses, of its line. Default: 0.7.")
def show_cutoffs(version: int | None, **economics: Any) -> None:
    """Show what each cut-off on the probability of default would have kept and earned."""
    found = cutoffs(installation(), version, **load(EconomicsValidationSchema(), given(economics)))
    show(found, cutoff_table(found), best_cutoff(found))


@models_group.command()
@version_argument(default="live")
@click.option("--points", type=float, help="The score at the given odds. Default: 600.")
@click.option("--odds", type=float, help="Goods to one bad, at that score. Default: 50.")
@click.option("--pdo", type=float, help="The points that double the odds. Default: 20.")
@click.option("--format", "form", type=click.Choice(["table", "csv"]), help="Default: table.")
@output_option
def scorecard(version: int | None, form: str | None, output: Path | None, **scale: Any) -> None:
    """Show the risk model, or else the approval model, as points. A file is CSV or Parquet."""
    card = points_scorecard(installation().cache.version(version), load_as(Scale, given(scale)))
    remark(*warning_lines(card.warnings))
    if form == "csv" or output:
        with destination(output) as file:
            file.writelines(write_scorecard(card, format_of(output)))
    else:
        show(card, how_to_score(card), "", *points_tables(card))


@models_group.command()
@version_argument(default="live")
@click.option("--group", required=True, metavar="FIELD", help="A monitored field.")
@click.option(
    "--approval-rate",
    type=float,
    help="Such as 0.8. Default: that of the policy's cut-off, or else the book's.",
)
def alternatives(version: int | None, **asked: Any) -> None:
    """Search for models that treat a field's groups more alike."""
    options = search_options(installation(), version, given(asked))
    with progress_bar("Searching") as callback:
        found = search_alternatives(installation(), options, callback)
    tables = baseline_table(found), alternative_table(found)
    how = "To train one, save its `options` from --json, and run: creditline train --options FILE"
    show(found, *search_findings(found), "", *tables, how)


@models_group.command()
@version_argument()
@click.option("--format", "form", type=click.Choice(["json", "sql"]), default="json")
@click.option(
    "--dialect",
    type=click.Choice([*DIALECTS]),
    help=f"The engine that will run the SQL. The default is {DEFAULT_DIALECT}.",
)
@click.option(
    "--with-policy", is_flag=True, help="The SQL also gives the decision, line, grade and rate."
)
@output_option
def export(
    version: int | None, form: str, dialect: str | None, with_policy: bool, output: Path | None
) -> None:
    """Write a version as a file for `models import`, or its models and policy as SQL."""
    if form == "sql":
        decider = installation().cache.decider(version)
        content = to_sql(decider, dialect or DEFAULT_DIALECT, with_policy).encode()
    elif dialect or with_policy:
        raise click.UsageError("--dialect and --with-policy need --format sql.")
    else:
        content = json_text(import_export.export_json(installation(), version))
    with destination(output) as file:
        file.write(content)


@models_group.command("import")
@file_argument
@encoding_option
@user_option()
def import_version(file: Path, encoding: str | None) -> None:
    """Add a version that another installation exported."""
    result = import_export.import_version(change_request(), read_document(file, encoding))
    show(result, f"Imported as version {result.model_version}.", live_status(result))


@models_group.command()
@version_argument()
@output_option
def card(version: int | None, output: Path | None) -> None:
    """Write a version's model card, as one HTML page."""
    from service.reports.card import model_card

    page = model_card(installation().cache.version(version))
    with destination(output) as file:
        file.write(page.encode())


@click.group("policy")
def policy_group() -> None:
    """The lending policy."""


@policy_group.command("show")
def show_policy() -> None:
    """Print the live version's policy."""
    show(policy.read(installation()))


@policy_group.command("set")
@file_argument
@click.option(
    "--on", type=click.IntRange(0, 2**31 - 1), help="Use this version's weights, or 0 for no model."
)
@expect_live_option
@encoding_option
@user_option()
def set_policy(file: Path, on: int | None, expect_live: int | None, encoding: str | None) -> None:
    """Make a version of the live weights with the policy in FILE."""
    document = read_document(file, encoding)
    result = policy.change(change_request(expect_live), document, on)
    if result.unchanged:
        show(result, f"Version {result.model_version} is live with this policy. Nothing was made.")
    elif number := result.model_version:
        advice = f"Compare it first: creditline models compare live {number}"
        if not installation().cache.live_version:
            advice = f"To make it live: creditline models promote {number}"
        show(
            result,
            f"Made version {number}. It is not live. {advice}",
            *warning_lines(result.warnings or ()),
        )
    else:
        show(result, "Nothing is live, so the policy is kept for the next training.")
