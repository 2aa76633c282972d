"""How the service is doing: the overview, monitoring and the audit log."""

from functools import partial

import flask

from service.console.pages import (
    ON_A_PAGE,
    PageResponse,
    download,
    installation,
    needs,
    refusals,
    render,
)
from service.domain.access import AuditEntry, AuditFilters
from service.domain.decisioning.prediction import PredictionFilters
from service.domain.oversight.backtest import ALARM_CODES
from service.domain.validation import Text, Whole, load
from service.reports.activity_tables import audit_table, monitoring_tables
from service.reports.charts import Axis, bar_chart
from service.reports.oversight_page import oversight_page
from service.reports.wording import decimal
from service.workflows.book import records
from service.workflows.oversight.audit import actors_and_actions, audit_log
from service.workflows.oversight.monitoring import (
    DEFAULT_DAYS,
    PeriodValidationSchema,
    WindowValidationSchema,
    monitor,
)
from service.workflows.oversight.report import oversight_report
from service.workflows.scoring import decisions
from service.workflows.versions import catalog

pages = flask.Blueprint("overview", __name__)


class _AuditValidationSchema(PeriodValidationSchema):
    actor = Text()
    action = Text()
    cursor = Whole()


@pages.get("/")
@needs("read")
def home() -> PageResponse:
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


_monitoring_page = partial(render, "monitoring.html", default_days=DEFAULT_DAYS)


@pages.get("/monitoring")
@needs("read")
def monitoring() -> PageResponse:
    with refusals() as form:
        window = form.period() | form.numbers("version")
        form.check()
        report, chart = monitor(installation(), **load(WindowValidationSchema(), window)), None
        if report.drift and report.drift.requests and report.drift.inputs:
            bars = [(name, found.psi or 0) for name, found in report.drift.inputs.items()]
            bars = sorted(bars, key=lambda bar: -bar[1])[:12]
            axis = Axis("PSI against training", decimal)
            chart = bar_chart("The inputs that moved most", axis, bars)
        tables = monitoring_tables(report)
        return _monitoring_page(report=report, chart=chart, tables=tables)
    return _monitoring_page()


@pages.get("/report")
@needs("read")
def report() -> PageResponse:
    with refusals() as form:
        period = load(PeriodValidationSchema(), form.period())
        form.check()
        found = oversight_report(installation(), **period)
        return oversight_page(found), download("oversight.html")
    return _monitoring_page()


def _address_of_subject(entry: AuditEntry) -> str | None:
    if prediction_id := entry.detail.get("prediction_id"):
        return flask.url_for("console.reviews.one", prediction_id=prediction_id)
    version = entry.detail.get("version")
    return flask.url_for("console.versions.one", name=version) if version else None


@pages.get("/audit")
@needs("read")
def audit() -> PageResponse:
    actors, actions = actors_and_actions(installation())
    with refusals() as form:
        chosen = form.texts("actor", "action") | form.period()
        asked = load(_AuditValidationSchema(), chosen | form.numbers("cursor"))
        form.check()
        cursor, action = asked.pop("cursor", None), asked.pop("action", None)
        filters = AuditFilters(**asked, actions=(action,) if action else ())
        page = audit_log(installation(), ON_A_PAGE, cursor, filters)
        return render(
            "audit.html",
            actors=actors,
            actions=actions,
            table=audit_table(page.items),
            links=list(map(_address_of_subject, page.items)),
            filters=chosen,
            cursor=page.next,
        )
    return render("audit.html", actors=actors, actions=actions)
