"""A version's report, as the tables that an analyst knows."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from service.domain.deciding import sentences
from service.domain.deciding.policy import LinePolicy
from service.domain.deciding.scorecard import WeightedTerm
from service.domain.schema.fields import Schema
from service.domain.training.report import ApprovalReport, BinFigures, LineReport
from service.domain.versions.version import ListedVersion, ModelVersion
from service.learning.terms import plain
from service.reports import wording
from service.reports.group_tables import version_group_tables
from service.reports.wording import NOTHING, Table, count, decimal, percent, rough_money

_SIDES = ("", "Training", "Holdout", "Baseline")


def version_list(versions: Sequence[ListedVersion]) -> Table:
    rows = [
        (
            str(item.version),
            "live" * item.live,
            wording.moment(item.created_at),
            item.note,
            ", ".join(dict.fromkeys(warning.code for warning in item.warnings)),
            count(item.data.rows),
            percent(item.metrics.approval.error_out if item.metrics.approval else None),
            decimal(item.metrics.line.r2_out if item.metrics.line else None),
        )
        for item in versions
    ]
    headers = ("Version", "", "Made", "Note", "Warnings", "Records", "Holdout error", "Holdout R²")
    return Table("Versions", headers, rows, text_columns=5)


def data_table(version: ModelVersion) -> Table:
    data, method = version.data, wording.approval_method(version.options)
    split = f"from {data.holdout_from}" if data.holdout_from else "by a hash of the id"
    rows = [
        ("Made", f"{wording.moment(version.created_at)} by {version.created_by}"),
        ("Note", version.note or NOTHING),
        ("Records", f"{data.rows:,}, of which {data.synthetic_rows:,} synthetic"),
        ("Holdout", f"{data.holdout_rows:,} records, {split}" if data.holdout_rows else "none"),
        *([("Pocket variant", version.options.pocket.variant)] if version.approval else []),
        ("Fingerprint", data.fingerprint),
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


def _deciles(
    title: str,
    report: ApprovalReport | LineReport,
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

    def row(found: BinFigures) -> list[str]:
        cells = [found.bin, count(found.count)]
        if version.approval:
            cells += [percent(found.approval_rate), decimal(found.approval_effect, "+")]
        if version.line:
            cells.append(rough_money(found.mean_line, schema.currency))
            cells.append(rough_money(found.line_effect, schema.currency, "+"))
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
    for model, title in ((version.approval, "approval score"), (version.line, "line estimate")):
        if model:
            note = f"The {title} is the sum of weight times value, where x is the field."
            headers = ("Term", "Value", "If missing", "Weight")
            rows = list(map(_term_row, model.terms))
            yield Table(f"Terms of the {title}", headers, rows, note, text_columns=2)


def policy_table(version: ModelVersion) -> Table:
    policy, schema = version.policy, Schema(version.schema)
    rows = [
        (
            f"Rule {rule.id}",
            f"{rule.then.capitalize()} if "
            + sentences.within_a_sentence(sentences.of_rule(rule, schema))
            + (f": “{rule.reason}”" if rule.reason else ""),
        )
        for rule in policy.rules or ()
    ]
    if not version.approval:
        by_score = "There is no approval model, so whatever no rule declines is referred"
    elif band := policy.refer_between:
        by_score = f"Refer from a probability of {band[0]:g} to {band[1]:g}"
    elif policy.cutoff is not None:
        by_score = f"Approve from a probability of {policy.cutoff:g}"
    else:
        by_score = "Approve above 0"
    rows.append(("Score", by_score))
    rows.append(("Unfamiliar applicants", (policy.unfamiliar or "refer").capitalize()))
    if version.line:
        line = policy.line or LinePolicy()
        for title, amount in (
            ("Smallest line", line.min),
            ("Largest line", line.max or version.line.largest),
            ("Rounded down to", line.round_to),
        ):
            rows += [] if amount is None else [(title, wording.money(amount, schema.currency))]
        if line.caps:
            each = (f"{cap.times:g} × {schema.columns[cap.field].label}" for cap in line.caps)
            rows.append(("Capped at", ", and ".join(each)))
    return Table("Policy", (), rows, text_columns=2)


def all_tables(version: ModelVersion) -> list[Table]:
    return [
        data_table(version),
        *approval_tables(version),
        *line_tables(version),
        *field_tables(version).values(),
        *term_tables(version),
        policy_table(version),
        *version_group_tables(version),
    ]
