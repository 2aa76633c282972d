"""A version's report, as the tables that an analyst knows."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from msgspec.structs import astuple

from service.domain.decisioning.scorecard import WeightedTerm
from service.domain.schema.fields import Schema
from service.domain.training.loan_sample import OutcomeData
from service.domain.training.report import ApprovalReport, BinFigures, LineReport, RiskReport
from service.domain.versions.version import ListedVersion, ModelVersion
from service.learning.terms import plain
from service.reports import wording
from service.reports.group_tables import version_group_tables
from service.reports.policy_table import policy_table
from service.reports.wording import NOTHING, Table, count, decimal, percent, rough_money

_SIDES = ("", "Training", "Holdout", "Baseline")


def version_list(versions: Sequence[ListedVersion]) -> Table:
    rows = [
        (
            str(item.version),
            "live" if item.live else "allowed" * item.allowed,
            wording.date_and_time(item.created_at),
            item.created_by,
            item.note,
            ", ".join(dict.fromkeys(warning.code for warning in item.warnings)),
            count(item.data.rows),
            percent(item.metrics.approval.error_out if item.metrics.approval else None),
            decimal(item.metrics.line.r2_out if item.metrics.line else None),
            decimal(item.metrics.risk.auc_out if item.metrics.risk else None),
        )
        for item in versions
    ]
    headers = (
        "Version",
        "",
        "Made",
        "By",
        "Note",
        "Warnings",
        "Records",
        "Holdout error",
        "Holdout R²",
        "Risk AUC",
    )
    return Table("Versions", headers, rows, text_columns=6)


def data_table(version: ModelVersion) -> Table:
    data, method = version.data, wording.approval_method(version.options)
    split = f"from {data.holdout_from}" if data.holdout_from else "by a hash of the id"
    rows = [
        ("Made", f"{wording.date_and_time(version.created_at)} by {version.created_by}"),
        ("Note", version.note or NOTHING),
        ("Records", f"{data.rows:,}, of which {data.synthetic_rows:,} synthetic"),
        ("Holdout", f"{data.holdout_rows:,} records, {split}" if data.holdout_rows else "none"),
        *([("Pocket variant", version.options.pocket.variant)] if version.approval else []),
        ("Fingerprint", data.fingerprint),
        *([("Fingerprint of the loans", data.outcomes.fingerprint)] if data.outcomes else []),
    ]
    return Table("Data", (), rows, method if version.approval else "", text_columns=2)


def approval_tables(version: ModelVersion) -> Iterator[Table]:
    if not ((found := version.metrics.approval) and (report := version.report.approval)):
        return
    note, judged = (
        "The baseline gives everyone the commoner answer.",
        found.holdout or found.training,
    )
    if interval := found.error_out_interval:
        note += (
            f" With 95% confidence the true error lies between {percent(interval.low)} and "
            f"{percent(interval.high)} (Hoeffding, with M = {interval.versions_compared} for "
            "the versions compared on this holdout), if new applicants resemble these."
        )
    rows = [
        ["Records", count(found.rows_in), count(found.rows_out), ""],
        ["Error", *map(percent, (found.error_in, found.error_out, judged.baseline_error))],
        ["Error of the seed", percent(found.seed_error_in), percent(found.seed_error_out), ""],
        ["AUC", *map(decimal, (found.auc_in, found.auc_out, 0.5))],
        ["Gini", *map(decimal, (found.gini_in, found.gini_out, 0))],
        ["KS", *map(decimal, (found.ks_in, found.ks_out, 0))],
        ["Brier score", *map(decimal, (found.brier_in, found.brier_out, judged.baseline_brier))],
    ]
    yield Table("Approval", _SIDES, rows, note)
    cells = report.confusion
    yield Table(
        f"Confusion matrix, {report.measured_on}",
        ("", "Model approves", "Model declines"),
        [
            ("Officer approved", count(cells.true_approve), count(cells.false_decline)),
            ("Officer declined", count(cells.false_approve), count(cells.true_decline)),
        ],
    )
    yield _deciles("Calibration", report, ("Probability", "Approved"), percent)


def line_tables(version: ModelVersion) -> Iterator[Table]:
    if not ((found := version.metrics.line) and (report := version.report.line)):
        return
    amount = partial(rough_money, currency=Schema(version.schema).currency)
    judged = found.holdout or found.training
    rows = [
        ["Records", count(found.rows_in), count(found.rows_out), ""],
        ["RMSE", *map(amount, (found.rmse_in, found.rmse_out, judged.baseline_rmse))],
        ["MAE", *map(amount, (found.mae_in, found.mae_out, judged.baseline_mae))],
        ["R²", *map(decimal, (found.r2_in, found.r2_out, judged.baseline_r2))],
    ]
    yield Table("Credit line", _SIDES, rows, "The baseline gives everyone the mean line.")
    yield _deciles("Lines", report, ("Estimated", "Granted"), amount)


def risk_tables(version: ModelVersion) -> Iterator[Table]:
    if (found := version.metrics.risk) and (report := version.report.risk):
        judged = found.holdout or found.training
        rows = [
            ["Loans", count(found.rows_in), count(found.rows_out), ""],
            ["Defaults", count(found.defaults_in), count(found.defaults_out), ""],
            ["Default rate", *map(percent, (found.default_rate_in, found.default_rate_out)), ""],
            ["Predicted", *map(percent, (found.predicted_rate_in, found.predicted_rate_out)), ""],
            ["AUC", *map(decimal, (found.auc_in, found.auc_out, 0.5))],
            ["Gini", *map(decimal, (found.gini_in, found.gini_out, 0))],
            ["KS", *map(decimal, (found.ks_in, found.ks_out, 0))],
            [
                "Brier score",
                *map(decimal, (found.brier_in, found.brier_out, judged.baseline_brier)),
            ],
        ]
        note = "The baseline gives everyone the training loans' default rate."
        yield Table("Risk of default", _SIDES, rows, f"{_definition_of_default(version)} {note}")
        yield _deciles("Risk", report, ("Predicted", "Defaulted"), percent)
    if version.data.outcomes:
        yield _coverage(version.data.outcomes)


def _definition_of_default(version: ModelVersion) -> str:
    options = version.options.risk
    notes = [
        f"The rates count defaults {wording.period(version.horizon_months)}.",
        f"A loan that is {options.days_past_due} days past due has defaulted.",
    ]
    if version.risk and version.risk.default_timing:
        notes.append("An unseasoned loan counts for the time that it has run.")
    if options.base_rate:
        notes.append(f"Good loans are weighted up to a base rate of {percent(options.base_rate)}.")
    return " ".join(notes)


def _coverage(data: OutcomeData) -> Table:
    kinds = {
        "Approved records": data.approved,
        "Declined records": data.declined,
        "Records with no decision": data.undecided,
        "Granted by this service": data.by_service,
    }
    rows = [
        (name, count(x.known), count(x.unknown)) for name, x in kinds.items() if any(astuple(x))
    ]
    notes = [f"{data.left_out_as_young:,} loans were too young."] * bool(data.left_out_as_young)
    notes += [f"The loans from {data.holdout_from} are held out."] * bool(data.holdout_from)
    notes.append("No outcome was invented for those that have none.")
    return Table("Whose outcomes are known", ("", "Known", "Not known"), rows, " ".join(notes))


def _deciles(
    title: str,
    report: ApprovalReport | LineReport | RiskReport,
    names: tuple[str, str],
    show: Callable[[float], str],
) -> Table:
    rows = [
        (str(number), count(part.rows), show(part.predicted), show(part.observed))
        for number, part in enumerate(report.calibration, 1)
    ]
    return Table(f"{title} by decile, {report.measured_on}", ("Decile", "Records", *names), rows)


def field_tables(version: ModelVersion) -> dict[str, Table]:
    schema = Schema(version.schema)
    headers = ["Bin", "Records"]
    headers += ["Approval rate", "Effect on score"] if version.approval else []
    headers += ["Mean line", "Effect on line"] if version.line else []
    headers += ["Loans", "Default rate", "Effect on log-odds"] if version.risk else []

    def row(found: BinFigures) -> list[str]:
        cells = [found.bin, count(found.count)]
        if version.approval:
            cells += [percent(found.approval_rate), decimal(found.approval_effect, "+")]
        if version.line:
            cells.append(rough_money(found.mean_line, schema.currency))
            cells.append(rough_money(found.line_effect, schema.currency, "+"))
        if version.risk:
            cells += [
                count(found.loans),
                percent(found.default_rate),
                decimal(found.risk_effect, "+"),
            ]
        return cells

    return {
        name: Table(schema.columns[name].label, headers, list(map(row, bins)))
        for name, bins in version.report.fields.items()
    }


def _term_row(term: WeightedTerm) -> tuple[str, ...]:
    low, high = (end if isinstance(end, float) else None for end in (term.low, term.high))
    x = "x" if low is None else f"max(x, {plain(low)})"
    x = x if high is None else f"min({x}, {plain(high)})"
    formula = {
        "intercept": "1",
        "linear": x,
        "log": f"ln(1 + {x})",
        "power": f"{x}^{term.power}",
        "ramp": f"{x} {'+' if (low or 0) < 0 else '-'} {plain(abs(low or 0))}",
    }.get(term.kind, "1 if so, else 0")
    when_missing = "1" if term.kind == "intercept" else f"{term.when_missing:.7g}"
    return term.name, formula, when_missing, f"{term.weight:+.7g}"


def term_tables(version: ModelVersion) -> Iterator[Table]:
    for model, title in (
        (version.approval, "approval score"),
        (version.line, "line estimate"),
        (version.risk, "log-odds of default"),
    ):
        if model:
            note = f"The {title} is the sum of weight times value, where x is the field."
            headers = ("Term", "Value", "If missing", "Weight")
            rows = list(map(_term_row, model.terms))
            yield Table(f"Terms of the {title}", headers, rows, note, text_columns=2)


def all_tables(version: ModelVersion) -> list[Table]:
    return [
        data_table(version),
        *approval_tables(version),
        *line_tables(version),
        *risk_tables(version),
        *field_tables(version).values(),
        *term_tables(version),
        policy_table(version),
        *version_group_tables(version),
    ]
