"""The types of a scorecard: a schema, the models and a policy."""

from dataclasses import dataclass
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from service.domain.decisioning.policy import Policy
from service.domain.schema.bins import Profile
from service.domain.schema.document import SchemaDocument
from service.domain.schema.fields import Schema
from service.domain.warnings import WarningMessage
from service.learning.arrays import Floats, probabilities_of
from service.learning.terms import TermKind


class WeightedTerm(Struct, frozen=True, kw_only=True):
    """One term of a model. Which of the optional keys it has depends on its kind."""

    name: str
    field: str | None
    kind: Literal["intercept", TermKind]
    op: str | UnsetType = UNSET
    threshold: float | UnsetType = UNSET
    power: int | UnsetType = UNSET
    value: str | UnsetType = UNSET
    low: float | UnsetType | None = UNSET
    high: float | UnsetType | None = UNSET
    when_missing: float | UnsetType = UNSET
    weight: float


class LinearModel(Struct, frozen=True):
    weights: dict[str, float]
    # The intercept comes first, and a field's terms stand together.
    terms: tuple[WeightedTerm, ...]
    # Each field's part of the linear predictor for the average training applicant.
    averages: dict[str, float]
    profile: Profile


class LineModel(LinearModel, frozen=True):
    largest: float


class Calibration(Struct, frozen=True):
    """The probability of approval is sigmoid(slope × score + offset)."""

    slope: float
    offset: float


class Reference(Struct, frozen=True):
    """Each field's average part among the training applicants just above a score."""

    from_score: float
    fields: dict[str, float]


class TracePoint(Struct, frozen=True):
    """The errors of the running weights and of the pocket's, after an update."""

    update: int
    error_in: float
    error_out: float | None
    pocket_error_in: float
    pocket_error_out: float | None


class ApprovalModel(LinearModel, frozen=True):
    seed_weights: dict[str, float]
    calibration: Calibration
    references: tuple[Reference, ...]
    trace: tuple[TracePoint, ...]


class Borrowers(Struct, frozen=True):
    """A summary of the loans that a risk model learned from."""

    profile: dict[str, Profile]
    # For each numeric field, the range of values that counts as similar to these loans.
    ranges: dict[str, tuple[float, float]]
    # An approval score that few loans fall below, but many applicants do. None if there is none.
    least_approval_score: float | None


class RiskModel(LinearModel, frozen=True):
    """Its linear predictor is the log-odds of default."""

    seed_weights: dict[str, float]
    # The riskiest first. Each describes the training loans just below its `from_score`.
    references: tuple[Reference, ...]
    borrowers: Borrowers
    # The performance window. None if the loans' dates do not show one.
    horizon_months: int | None = None
    # For each month on book, the share of the window's defaults that have happened by then.
    default_timing: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class ModelDescription:
    """What deciding, monitoring, exports and reports need to know about one kind of model."""

    # Its key in a scorecard, and in every other type that has a value for each model.
    name: str
    title: str
    # What its weighted sum is called.
    predictor: str
    # The key of a decision that holds its result, and what people call that result.
    output: str
    output_label: str
    unit: Literal["score", "money", "probability"]
    # Its key in a report on drift.
    drift_key: str
    higher_is_worse: bool = False
    # The kind of the adverse-action reasons that it gives, if it can decline.
    reason_kind: Literal["score", "risk"] | None = None

    def output_from(self, sums: Floats) -> Floats:
        """A probability's weighted sum is its log-odds."""
        return probabilities_of(sums) if self.unit == "probability" else sums


APPROVAL = ModelDescription(
    name="approval",
    title="Approval",
    predictor="approval score",
    output="approval_score",
    output_label="Approval score",
    unit="score",
    drift_key="score",
    reason_kind="score",
)
LINE = ModelDescription(
    name="line",
    title="Credit line",
    predictor="line estimate",
    output="line_estimate",
    output_label="Line estimate",
    unit="money",
    drift_key="line_estimate",
)
RISK = ModelDescription(
    name="risk",
    title="Risk of default",
    predictor="log-odds of default",
    output="default_probability",
    output_label="Probability of default",
    unit="probability",
    drift_key="default_probability",
    higher_is_worse=True,
    reason_kind="risk",
)
MODELS = (APPROVAL, LINE, RISK)


class Scorecard(Struct, frozen=True, kw_only=True):
    schema: SchemaDocument
    policy: Policy
    approval: ApprovalModel | None
    line: LineModel | None
    profile: dict[str, Profile]
    warnings: tuple[WarningMessage, ...]
    # The decimal places of the currency's smallest unit. Format 1 has none.
    currency_digits: int | None = None
    risk: RiskModel | None = None
    # False in formats 1 and 3. Those give no line without a line model and no `limited_by`, work
    # out a ratio whose divisor is negative, and may give one reason's text twice.
    makes_offers: bool = False

    @property
    def own_schema(self) -> Schema:
        """The schema, which derives fields as this scorecard does."""
        return Schema(self.schema, signed_ratios=not self.makes_offers)

    @property
    def horizon_months(self) -> int | None:
        return self.risk.horizon_months if self.risk else None

    @property
    def models(self) -> dict[ModelDescription, LinearModel]:
        """The models that this scorecard has."""
        return {x: model for x in MODELS if (model := getattr(self, x.name))}
