"""A version's policy, in words."""

from collections.abc import Iterator

from service.domain.decisioning import reason_text
from service.domain.decisioning.policy import LinePolicy, Policy, RiskPolicy
from service.domain.schema.fields import Schema
from service.domain.versions.version import ModelVersion
from service.learning.terms import plain
from service.reports.wording import Table, money, period, rate

_Rows = Iterator[tuple[str, str]]


def _of_score(version: ModelVersion) -> str:
    policy, risk = version.policy, version.policy.risk or RiskPolicy()
    stated = ""
    if band := policy.refer_between:
        stated = f"Refer from a probability of {plain(band[0])} to {plain(band[1])}"
    elif policy.cutoff is not None:
        stated = f"Approve from a probability of {plain(policy.cutoff)}"
    idle = f". “{stated}” does nothing" * bool(stated)
    if risk.replaces_approval or (risk.strictest is not None and not version.approval):
        return f"Risk decides alone{idle}"
    if not version.approval:
        return f"There is no approval model, so whatever no rule declines is referred{idle}"
    return stated or "Approve above 0"


def _of_risk(policy: Policy, currency: str) -> _Rows:
    risk = policy.risk or RiskPolicy()
    limits = {"refer": risk.refer_above, "decline": risk.decline_above}
    parts = [f"{verb} above {plain(x)}" for verb, x in limits.items() if x is not None]
    yield "Risk of default", ", and ".join(parts).capitalize() or "Decides nothing"
    for grade in policy.grades or ():
        parts = ["All the rest" if grade.up_to is None else f"Risk up to {plain(grade.up_to)}"]
        parts += [f"at most {money(grade.max_line, currency)}"] * bool(grade.max_line)
        parts += [f"at {rate(grade.interest_rate)}"] * (grade.interest_rate is not None)
        yield f"Grade {grade.name}", ", ".join(parts)


def _of_line(line: LinePolicy, largest: float, schema: Schema) -> _Rows:
    for title, amount in (
        ("Smallest line", line.min),
        ("Largest line", line.max or largest),
        ("Rounded down to", line.round_to),
    ):
        if amount is not None:
            yield title, money(amount, schema.currency)
    if line.caps:
        each = (f"{plain(cap.times)} × {schema.columns[cap.field].label}" for cap in line.caps)
        yield "Capped at", ", and ".join(each)


def policy_table(version: ModelVersion) -> Table:
    policy, schema = version.policy, Schema(version.schema)
    rows = [
        (
            f"Rule {rule.id}",
            f"{rule.then.capitalize()} if "
            + reason_text.within_a_sentence(reason_text.of_rule(rule, schema))
            + (f": “{rule.reason}”" if rule.reason else ""),
        )
        for rule in policy.rules or ()
    ]
    rows.append(("Score", _of_score(version)))
    if version.risk:
        rows.append(("Probability of default", period(version.horizon_months).capitalize()))
        rows += _of_risk(policy, schema.currency)
    rows.append(("Unfamiliar applicants", (policy.unfamiliar or "refer").capitalize()))
    if version.line:
        rows += _of_line(policy.line or LinePolicy(), version.line.largest, schema)
    return Table("Policy", (), rows, text_columns=2)
