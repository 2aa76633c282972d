"""What an applicant is told, and why."""

from typing import Literal, NamedTuple

from msgspec import UNSET, Struct, UnsetType

from service.domain.structs import Amount
from service.domain.warnings import WarningMessage

Verdict = Literal["approve", "refer", "decline"]
# The kinds of reason that blame one field for what a model said.
FROM_A_MODEL = ("score", "risk")


class Reason(Struct, frozen=True):
    code: str
    kind: Literal["score", "risk", "rule", "policy", "officer"]
    field: str | None
    text: str


class FieldContributions(Struct, frozen=True):
    """The average applicant's signal, and what each field adds to it for this one."""

    base: float
    fields: dict[str, float]


class Contributions(Struct, frozen=True):
    approval: FieldContributions | None
    line: FieldContributions | None
    # In log-odds of default.
    risk: FieldContributions | None = None


class Counterfactual(Struct, frozen=True):
    """The nearest value of one field that would alone have turned a decline."""

    field: str
    value: Amount | bool | str
    decision: Verdict


# Nothing in a decision can refer back to it, so the garbage collector need not track it.
class Decision(Struct, frozen=True, gc=False):
    """Only a decision that was asked for with `explain` has the last three keys."""

    decision: Verdict
    credit_line: Amount | None
    currency: str
    approval_score: float | None
    approval_probability: float | None
    line_estimate: float | None
    reasons: tuple[Reason, ...]
    warnings: tuple[WarningMessage, ...]
    default_probability: float | None = None
    grade: str | None = None
    interest_rate: Amount | None = None
    contributions: Contributions | UnsetType = UNSET
    would_change: tuple[Counterfactual, ...] | UnsetType = UNSET
    # For a decline, `would_change` in words, or that no one field would.
    would_change_text: str | UnsetType | None = UNSET


class Decisions(NamedTuple):
    """Many decisions, with a list for each of `Decision`'s members in its order."""

    decision: list[Verdict]
    credit_line: list[Amount | None]
    currency: list[str]
    approval_score: list[float | None]
    approval_probability: list[float | None]
    line_estimate: list[float | None]
    reasons: list[tuple[Reason, ...]]
    warnings: list[tuple[WarningMessage, ...]]
    default_probability: list[float | None]
    grade: list[str | None]
    interest_rate: list[Amount | None]
