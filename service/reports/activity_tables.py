"""Monitoring, the audit log and the history of promotions, as tables."""

from service.domain.access import AuditEntry
from service.domain.oversight.drift import ALARM_PSI, LEAST_REQUESTS
from service.domain.oversight.monitoring import Monitoring
from service.domain.versions.version import Promotion
from service.reports import wording
from service.reports.version_tables import group_tables
from service.reports.wording import Table, count, decimal, percent


def rate_table(report: Monitoring) -> Table:
    rows = [
        [
            str(x.model_version),
            count(x.count),
            *map(percent, (x.approval_rate, x.decline_rate, x.referral_rate, x.override_rate)),
        ]
        for x in report.rates
    ]
    headers = ("Version", "Decisions", "Approved", "Declined", "Referred", "Overridden")
    note = "An override is a review that reverses an approval or a decline."
    return Table("Decision rates", headers, rows, note if rows else "No decisions in this window.")


def monitoring_tables(report: Monitoring) -> list[Table]:
    tables, drift = [rate_table(report)], report.drift
    if drift and drift.requests:
        signals = {"Approval score": drift.score, "Line estimate": drift.line_estimate}
        rows = [
            (name, "drifted" * found.alarm, decimal(found.psi))
            for name, found in (signals | drift.inputs).items()
            if found
        ]
        note = (
            f"Version {report.model_version}'s newest {drift.requests:,} requests against "
            f"its training records. An alarm takes {LEAST_REQUESTS} requests and a PSI over "
            f"{ALARM_PSI} that chance does not explain."
        )
        tables.append(Table("Drift", ("", "", "PSI"), rows, note, text_columns=2))
        tables += group_tables(report.groups, report.currency)
    return tables


def audit_table(entries: list[AuditEntry]) -> Table:
    rows = [
        (
            wording.moment(entry.at),
            entry.actor,
            entry.action.replace("_", " "),
            ", ".join(
                f"{name.replace('_', ' ')}: "
                + (" ".join(x) if isinstance(x, list) else wording.value(x))
                for name, x in entry.detail.items()
                if x not in ([], None)
            ),
        )
        for entry in entries
    ]
    return Table("Audit log", ("When", "Who", "What", "Detail"), rows, text_columns=4)


def history_table(entries: list[Promotion]) -> Table:
    rows = [
        (
            wording.moment(x.at),
            x.actor,
            x.action,
            count(x.previous_version),
            count(x.version),
        )
        for x in entries
    ]
    return Table("History", ("When", "Who", "What", "From", "To"), rows, text_columns=3)
