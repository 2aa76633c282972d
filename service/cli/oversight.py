"""Commands for examiners' questions: replay, monitor, backtest, report, audit and erase."""

from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

from service.cli.parameters import change_request, destination, given, installation, output_option
from service.cli.terminal import show, warning_lines
from service.domain.errors import Conflict
from service.domain.validation import load
from service.reports.activity_tables import audit_table, monitoring_tables
from service.reports.repayment_tables import backtest_tables
from service.workflows.oversight import erase, monitoring
from service.workflows.oversight.audit import audit_log
from service.workflows.oversight.repayment import BacktestValidationSchema, read_backtest
from service.workflows.oversight.report import oversight_report
from service.workflows.scoring import decisions


@click.command()
@click.argument("prediction_id", metavar="ID")
def replay(prediction_id: str) -> None:
    """Recompute a recorded decision from its stored input and version."""
    result = decisions.replayed(installation(), prediction_id)
    message = f"Version {result.model_version} gives: {result.replayed.decision}."
    show(result, message + " That matches the record." * result.matches)
    if not result.matches:
        raise Conflict("replay_differs", f"The record differs in {', '.join(result.differences)}.")


_since = click.option("--since", help="A date or time. With neither bound, the last 30 days.")
_until = click.option("--until", help="A date or time. The period ends just before it.")


@click.command("report")
@_since
@_until
@output_option
def write_report(output: Path | None, **period: Any) -> None:
    """Write the oversight report for a period, as one HTML page."""
    from service.reports.oversight_page import oversight_page

    found = oversight_report(
        installation(), **load(monitoring.PeriodValidationSchema(), given(period))
    )
    with destination(output) as file:
        file.write(oversight_page(found).encode())


@click.command()
@_since
@_until
@click.option("--version", type=int, help="For drift and groups. Default: the live version.")
def monitor(**window: Any) -> None:
    """Show drift, decision rates and rates by group."""
    report = monitoring.monitor(
        installation(), **load(monitoring.WindowValidationSchema(), given(window))
    )
    show(report, *warning_lines(report.alarms), *monitoring_tables(report))


@click.command()
@click.option("--since", help="A date or time of decision. With neither bound, all decisions.")
@_until
@click.option("--version", type=int, help="Default: every version.")
@click.option(
    "--months", type=int, help="Count only the first months on book. Default: as in training."
)
def backtest(**asked: Any) -> None:
    """Show predicted against observed default, by version, grade and month of decision."""
    found = read_backtest(installation(), **load(BacktestValidationSchema(), given(asked)))
    show(found, *warning_lines(found.alarms), *backtest_tables(found))


@click.command()
@click.option("--limit", type=click.IntRange(1, 1_000_000), default=100, show_default=True)
def audit(limit: int) -> None:
    """Show who changed what, newest first."""
    page = audit_log(installation(), limit)
    show(page, audit_table(page.items))


@click.command("erase")
@click.option("--external-id", help="An application.")
@click.option("--subject-id", help="A person, with all their applications.")
@click.option("--prediction-id", help="A decision, with the rest of its application.")
@click.option("--force", is_flag=True, help="Even inside the retention period.")
def erase_applicant(**asked: Any) -> None:
    """Erase an application, a person or one decision, from all that is stored."""
    erased = asdict(erase.erase(change_request(), given(asked)))
    counts = ", ".join(f"{name}: {count}" for name, count in erased.items())
    show(erased, f"Erased {counts}." if any(erased.values()) else "Nothing stored has this id.")
