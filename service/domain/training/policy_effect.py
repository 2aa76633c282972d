"""Combines trained models with a policy, and measures the result for each monitored group."""

from msgspec.structs import replace

from service.domain.book.arrays import Book
from service.domain.decisioning.credit_lines import currency_digits
from service.domain.decisioning.decider import Decider
from service.domain.decisioning.policy import Policy
from service.domain.decisioning.policy_validation import check_has_risk_model
from service.domain.oversight.groups import groups_under
from service.domain.schema.fields import Schema
from service.domain.training.train import TrainedScorecard

MOST_GROUP_RECORDS = 50_000


def records_for_groups(weights: TrainedScorecard, book: Book) -> Book:
    counted = book if weights.data.synthetic_rows else book.where(~book.synthetic)
    return counted.newest(MOST_GROUP_RECORDS)


def under_policy(weights: TrainedScorecard, policy: Policy, book: Book) -> TrainedScorecard:
    check_has_risk_model(policy, bool(weights.risk))
    digits = currency_digits(Schema(weights.schema).currency)
    scorecard = replace(weights, policy=policy, currency_digits=digits)
    records = records_for_groups(weights, book)
    groups = groups_under(Decider(scorecard), records.values)
    rows = len(records) if groups else 0
    report = replace(weights.report, groups=groups, groups_after_policy=True, group_rows=rows)
    return replace(scorecard, report=report)
