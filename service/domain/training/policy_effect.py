"""Combines trained models with a policy, and measures and checks the result."""

from collections.abc import Iterator

from msgspec.structs import replace

from service.domain.book.arrays import Book
from service.domain.decisioning.decider import Decider
from service.domain.decisioning.policy import Policy
from service.domain.decisioning.policy_tests import TEST_FAILED, run_tests
from service.domain.decisioning.policy_validation import check_has_models
from service.domain.decisioning.rounding import currency_digits
from service.domain.formulas.tree import Formula
from service.domain.oversight.groups import groups_under
from service.domain.schema.fields import Schema
from service.domain.schema.protected_traits import trait_of
from service.domain.training.train import TrainedScorecard
from service.domain.warnings import WarningMessage, warning

MOST_GROUP_RECORDS = 50_000
_PROTECTED_TRAIT = "protected_trait"
POLICY_WARNINGS = (TEST_FAILED, _PROTECTED_TRAIT, "policy_dropped")
_OLDEST_MINIMUM_AGE = 21


def records_for_groups(weights: TrainedScorecard, book: Book) -> Book:
    counted = book if weights.data.synthetic_rows else book.where(~book.synthetic)
    return counted.newest(MOST_GROUP_RECORDS)


def with_policy(weights: TrainedScorecard, policy: Policy) -> TrainedScorecard:
    """The result's warnings and group figures are still those of `weights`."""
    digits = currency_digits(Schema(weights.schema).currency)
    scorecard = replace(weights, policy=policy, currency_digits=digits, makes_offers=True)
    check_has_models(scorecard)
    return scorecard


def under_policy(weights: TrainedScorecard, policy: Policy, book: Book) -> TrainedScorecard:
    decider = Decider(scorecard := with_policy(weights, policy))
    records = records_for_groups(weights, book)
    groups = groups_under(decider, records.values)
    rows = len(records) if groups else 0
    report = replace(weights.report, groups=groups, groups_after_policy=True, group_rows=rows)
    warnings = [x for x in weights.warnings if x.code not in POLICY_WARNINGS]
    warnings += [warning(TEST_FAILED, x.failure) for x in run_tests(decider) if x.failure]
    return replace(scorecard, report=report, warnings=(*warnings, *_about_traits(decider)))


def _about_traits(decider: Decider) -> Iterator[WarningMessage]:
    by_path = decider.underwriter.formulas.by_path
    formulas = [x for path, x in by_path.items() if not path.startswith("values.")]
    read = {name: None for formula in formulas for name in formula.names}
    for field in (decider.schema.fields[name] for name in read if name in decider.schema.fields):
        trait, sign = trait_of(field) or (None, "")
        if sign and (trait != "age" or any(_reads_age(x, field.name) for x in formulas)):
            detail = (
                f"The policy reads {field.name}, which may be a protected trait: {sign}. "
                "Check that the law allows this."
            )
            yield warning(_PROTECTED_TRAIT, detail, field.name)


def _reads_age(formula: Formula, name: str, is_negated: bool = False) -> bool:
    """A minimum age does not count, because a lender may require the capacity to contract."""
    if formula.op in ("<", "<=", ">", ">="):
        picks_first = (formula.op[0] == "<") != is_negated
        lesser, greater = formula.arguments[:: 1 if picks_first else -1]
        if (
            lesser.value == name
            and greater.op == "literal"
            and greater.value <= _OLDEST_MINIMUM_AGE
        ):
            return False
    is_field, is_negated = (
        formula.op == "name" and formula.value == name,
        is_negated != (formula.op == "NOT"),
    )
    return is_field or any(_reads_age(x, name, is_negated) for x in formula.arguments)
