"""A version's report, as the tables that an analyst knows."""

from collections.abc import Callable, Iterator
from functools import partial

from service.domain.checks import Json
from service.domain.deciding.rules import Rule
from service.domain.schema.fields import Schema
from service.learning.terms import plain
from service.reports import wording
from service.reports.wording import NOTHING, Table, count, decimal, percent, rough_money

_SIDES = ("", "Training", "Holdout", "Baseline")


def version_list(summaries: list[Json]) -> Table:
    rows = [
        (
            str(item["version"]),
            "live" * item["live"],
            wording.moment(item["created_at"]),
            item["note"],
            ", ".join(dict.fromkeys(warning["code"] for warning in item["warnings"])),
            count(item["data"]["rows"]),
            percent((item["metrics"]["approval"] or {}).get("error_out")),
            decimal((item["metrics"]["line"] or {}).get("r2_out")),
        )
        for item in summaries
    ]
    headers = ("Version", "", "Made", "Note", "Warnings", "Records", "Holdout error", "Holdout R²")
    return Table("Versions", headers, rows, text_columns=5)


def approval_method(version: Json) -> str:
    pocket, seed = version["options"]["pocket"], version["options"]["seed"]
    one_by_one = f"A perceptron, moved by one misclassified record at a time, drawn by seed {seed}"
    updates = {
        "margin": "A perceptron, moved only by the records on the wrong side of a margin",
        "tuned": "Logistic regression by Newton's method, and not a perceptron",
        "textbook": one_by_one,
        "pla": one_by_one,
    }[pocket["variant"]]
    start = "the weights of a linear regression" if pocket["start"] == "regression" else "zero"
    kept = "keeps its last weights"
    if pocket["variant"] != "pla":
        kept = "pockets the weights with the least training error"
    if pocket["variant"] == "margin":
        kept += ", among those that rank the records about as well as its start does"
    return f"{updates} (variant {pocket['variant']}). It starts from {start}, and {kept}."


def data_table(version: Json) -> Table:
    data = version["data"]
    split = f"from {data['holdout_from']}" if data["holdout_from"] else "by a hash of the id"
    rows = [
        ("Made", f"{wording.moment(version['created_at'])} by {version['created_by']}"),
        ("Note", version["note"] or NOTHING),
        ("Records", f"{data['rows']:,}, of which {data['synthetic_rows']:,} synthetic"),
        (
            "Holdout",
            f"{data['holdout_rows']:,} records, {split}" if data["holdout_rows"] else "none",
        ),
        *([("Approval method", approval_method(version))] if version["approval"] else []),
        ("Fingerprint", data["fingerprint"]),
    ]
    return Table("Data", (), rows, text_columns=2)


def _figure_row(
    figures: Json, title: str, name: str, show: Callable[[float | None], str], chance: float = 0
) -> list[str]:
    side = "out" if figures["rows_out"] else "in"
    baseline = figures.get(f"baseline_{name}_{side}", chance)
    return [title, show(figures[f"{name}_in"]), show(figures[f"{name}_out"]), show(baseline)]


def _rows_row(figures: Json) -> list[str]:
    return ["Records", count(figures["rows_in"]), count(figures["rows_out"]), ""]


def approval_tables(version: Json) -> Iterator[Table]:
    if not (figures := version["metrics"]["approval"]):
        return
    row, report = partial(_figure_row, figures), version["report"]["approval"]
    note = "The baseline gives everyone the commoner answer."
    if interval := figures["error_out_interval"]:
        note += (
            f" With 95% confidence the true error lies between {percent(interval['low'])} and "
            f"{percent(interval['high'])} (Hoeffding, with M = {interval['versions_compared']} for "
            "the versions compared on this holdout), if new applicants resemble these."
        )
    seed = [percent(figures[f"seed_error_{side}"]) for side in ("in", "out")]
    rows = [
        _rows_row(figures),
        row("Error", "error", percent),
        ["Error of the seed", *seed, ""],
        row("AUC", "auc", decimal, 0.5),
        row("Gini", "gini", decimal),
        row("KS", "ks", decimal),
        row("Brier score", "brier", decimal),
    ]
    yield Table("Approval", _SIDES, rows, note)
    cells = {name: count(number) for name, number in report["confusion"].items()}
    yield Table(
        f"Confusion matrix, {report['measured_on']}",
        ("", "Model approves", "Model declines"),
        [
            ("Officer approved", cells["true_approve"], cells["false_decline"]),
            ("Officer declined", cells["false_approve"], cells["true_decline"]),
        ],
    )
    yield _deciles("Calibration", report, ("Probability", "Approved"), percent)


def line_tables(version: Json) -> Iterator[Table]:
    if not (figures := version["metrics"]["line"]):
        return
    amount = partial(rough_money, currency=Schema(version["schema"]).currency)
    row = partial(_figure_row, figures)
    rows = [row("RMSE", "rmse", amount), row("MAE", "mae", amount), row("R²", "r2", decimal)]
    note = "The baseline gives everyone the mean line."
    yield Table("Credit line", _SIDES, [_rows_row(figures), *rows], note)
    yield _deciles("Lines", version["report"]["line"], ("Estimated", "Granted"), amount)


def _deciles(
    title: str, report: Json, names: tuple[str, str], show: Callable[[float], str]
) -> Table:
    rows = [
        (str(number), count(part["rows"]), show(part["predicted"]), show(part["observed"]))
        for number, part in enumerate(report["calibration"], 1)
    ]
    return Table(f"{title} by decile, {report['measured_on']}", ("Decile", "Records", *names), rows)


def field_tables(version: Json) -> dict[str, Table]:
    schema = Schema(version["schema"])
    amount = partial(rough_money, currency=schema.currency)
    columns: list[tuple[str, str, Callable[[float], str]]] = []
    if version["approval"]:
        columns.append(("Approval rate", "approval_rate", percent))
        columns.append(("Effect on score", "approval_effect", partial(decimal, sign="+")))
    if version["line"]:
        columns.append(("Mean line", "mean_line", amount))
        columns.append(("Effect on line", "line_effect", partial(amount, sign="+")))
    return {
        name: Table(
            schema.columns[name].label,
            ("Bin", "Records", *(title for title, _, _ in columns)),
            [
                [b["bin"], count(b["count"]), *(show(b[key]) for _, key, show in columns)]
                for b in bins
            ],
        )
        for name, bins in version["report"]["fields"].items()
    }


def _formula(term: Json) -> str:
    low, high = term.get("low"), term.get("high")
    x = "x" if low is None else f"max(x, {plain(low)})"
    x = x if high is None else f"min({x}, {plain(high)})"
    return {
        "intercept": "1",
        "linear": x,
        "log": f"ln(1 + {x})",
        "power": f"{x}^{term.get('power')}",
        "ramp": f"{x} {'+' if (low or 0) < 0 else '-'} {plain(abs(low or 0))}",
    }.get(term["kind"], "1 if so, else 0")


def term_tables(version: Json) -> Iterator[Table]:
    for model, title in (("approval", "approval score"), ("line", "line estimate")):
        if version[model]:
            rows = [
                (t["name"], _formula(t), f"{t.get('when_missing', 1):.7g}", f"{t['weight']:+.7g}")
                for t in version[model]["terms"]
            ]
            note = f"The {title} is the sum of weight times value, where x is the field."
            headers = ("Term", "Value", "If missing", "Weight")
            yield Table(f"Terms of the {title}", headers, rows, note, text_columns=2)


def policy_table(version: Json) -> Table:
    policy, schema = version["policy"], Schema(version["schema"])
    rows = [
        (
            f"Rule {rule['id']}",
            f"{rule['then'].capitalize()} if {Rule.condition(rule, schema)}"
            + (f": “{rule['reason']}”" if "reason" in rule else ""),
        )
        for rule in policy.get("rules", [])
    ]
    if not version["approval"]:
        rows.append(
            ("Score", "There is no approval model, so whatever no rule declines is referred")
        )
    elif band := policy.get("refer_between"):
        rows.append(("Score", f"Refer from a probability of {band[0]:g} to {band[1]:g}"))
    elif "cutoff" in policy:
        rows.append(("Score", f"Approve from a probability of {policy['cutoff']:g}"))
    else:
        rows.append(("Score", "Approve above 0"))
    rows.append(("Unfamiliar applicants", policy.get("unfamiliar", "refer").capitalize()))
    if version["line"]:
        line = {"max": version["line"]["largest"]} | policy.get("line", {})
        titles = {"min": "Smallest line", "max": "Largest line", "round_to": "Rounded down to"}
        rows += [(titles[k], wording.money(line[k], schema.currency)) for k in titles if k in line]
        if caps := line.get("caps"):
            each = (f"{cap['times']:g} × {schema.columns[cap['field']].label}" for cap in caps)
            rows.append(("Capped at", ", and ".join(each)))
    return Table("Policy", (), rows, text_columns=2)


def group_tables(groups: Json, currency: str) -> Iterator[Table]:
    headers = ("Group", "", "Applicants", "Approval rate", "Mean line", "Impact ratio")
    for name, found in groups.items():
        rows = [
            (
                group["group"],
                "too few to tell" if group["too_small"] else "under four fifths" * group["alarm"],
                count(group["count"]),
                percent(group["approval_rate"]),
                rough_money(group["mean_line"], currency),
                decimal(group["adverse_impact_ratio"]),
            )
            for group in found
        ]
        note = "The impact ratio is a group's approval rate over that of the most approved group."
        yield Table(f"By {name}", headers, rows, note, text_columns=2)


def all_tables(version: Json) -> list[Table]:
    return [
        data_table(version),
        *approval_tables(version),
        *line_tables(version),
        *field_tables(version).values(),
        *term_tables(version),
        policy_table(version),
        *group_tables(version["report"]["groups"], Schema(version["schema"]).currency),
    ]
