"""The types of a decision, its reasons and its explanation."""

from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

from service.domain.structs import Amount
from service.domain.warnings import WarningMessage

Verdict = Literal["approve", "refer", "decline"]
# The kinds of reason that name a field which lowered a model's result.
FROM_A_MODEL = ("score", "risk")
CAP_BELOW_MINIMUM = "cap_below_minimum"


class Reason(Struct, frozen=True):
    code: str
    kind: Literal["score", "risk", "rule", "line", "policy", "officer"]
    field: str | None
    text: str


class FieldContributions(Struct, frozen=True):
    """The average applicant's linear predictor, and what each field adds for this applicant."""

    base: float
    fields: dict[str, float]


class Contributions(Struct, frozen=True):
    approval: FieldContributions | None
    line: FieldContributions | None
    # In log-odds of default.
    risk: FieldContributions | None = None


class Counterfactual(Struct, frozen=True, omit_defaults=True):
    """A near, round value of one field that would alone have avoided a decline."""

    field: str
    value: Amount | bool | str
    decision: Verdict
    counter_offer: bool = False


class Explanation(Struct, frozen=True, kw_only=True, gc=False):
    """The keys that `explain=true` adds to a decision."""

    contributions: Contributions | UnsetType = UNSET
    would_change: tuple[Counterfactual, ...] | UnsetType = UNSET
    # For a decline: `would_change` in words, or that no one field would change it.
    would_change_text: str | UnsetType | None = UNSET
    # Each of the policy's `values`.
    values: dict[str, Amount | bool | str | None] | UnsetType = UNSET


# Nothing in a decision can refer back to it, so the garbage collector need not track it.
class Decision(Explanation, frozen=True, gc=False):
    """A verdict, with its credit line, the models' outputs and the reasons."""

    # Storage, replay, CSV files and tensors all follow this list. A new key needs a column in
    # `Decider.by_column`. It must be a flag or allow None, because stored decisions lack it.
    decision: Verdict
    credit_line: Amount | None
    currency: str
    approval_score: float | None
    approval_probability: float | None
    line_estimate: float | None
    reasons: tuple[Reason, ...]
    warnings: tuple[WarningMessage, ...]
    default_probability: float | None
    grade: str | None
    interest_rate: Amount | None
    requested_amount: Amount | None
    # What set the line: a cap's or a floor's name, or model, requested, min, max or grades.
    limited_by: str | None
    # Whether this approves less than the amount requested.
    counter_offer: bool


# The keys that every decision has, in the order that `Decision` takes them.
DECISION_KEYS = tuple(
    key for key in Decision.__struct_fields__ if key not in Explanation.__struct_fields__
)
# Many decisions, as a list of values for each of those keys.
DecisionColumns = dict[str, list[Any]]
