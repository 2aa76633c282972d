"""How the service is doing: the overview, monitoring and the audit log."""

import flask

from service.console.pages import Page, filled, installation, needs, numbers, render
from service.domain import limits
from service.domain.checks import load
from service.domain.deciding.prediction import PredictionFilters
from service.domain.oversight.backtest import ALARM_CODES
from service.reports.activity_tables import audit_table, monitoring_tables
from service.reports.charts import Axis, bar_chart
from service.reports.oversight_page import oversight_page
from service.reports.wording import decimal
from service.workflows.book import records
from service.workflows.oversight.audit import audit_log
from service.workflows.oversight.monitoring import PeriodShape, WindowShape, monitor
from service.workflows.oversight.report import oversight_report
from service.workflows.scoring import decisions
from service.workflows.versions import catalog

pages = flask.Blueprint("overview", __name__)


@pages.get("/")
@needs("read")
def home() -> Page:
    opened = installation()
    if not opened.cache.live_version:
        newest = next(iter(catalog.page(opened, 1).items), None)
        return render("first_steps.html", records=records.count(opened), newest=newest)
    report = monitor(opened)
    return render(
        "overview.html",
        version=catalog.read(opened, None),
        report=report,
        # The back-test reads every outcome, so this page shows the trainer's last check of it.
        backtest_alarms=tuple(x for x in opened.cache.standing_alarms if x.code in ALARM_CODES),
        decided=sum(rates.count for rates in report.rates),
        settled=sum(rates.final_count for rates in report.rates),
        approved=sum(x.final_count * (x.final_approval_rate or 0) for x in report.rates),
        recent=decisions.search(opened, PredictionFilters(), 8).items,
    )


@pages.get("/monitoring")
@needs("read")
def monitoring() -> Page:
    window = filled("since", "until") | numbers("version")
    report, chart = monitor(installation(), **load(WindowShape(), window)), None
    if report.drift and report.drift.requests and report.drift.inputs:
        bars = [(name, found.psi or 0) for name, found in report.drift.inputs.items()]
        bars = sorted(bars, key=lambda bar: -bar[1])[:12]
        chart = bar_chart("The inputs that moved most", Axis("PSI against training", decimal), bars)
    return render("monitoring.html", report=report, chart=chart, tables=monitoring_tables(report))


@pages.get("/report")
@needs("read")
def report() -> Page:
    found = oversight_report(installation(), **load(PeriodShape(), filled("since", "until")))
    return oversight_page(found), {"Content-Disposition": 'attachment; filename="oversight.html"'}


@pages.get("/audit")
@needs("read")
def audit() -> Page:
    entries = audit_log(installation(), limits.PAGE_ROWS).items
    return render("audit.html", table=audit_table(entries))
