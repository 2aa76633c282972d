"""A lending policy as its lender wrote it. None stands for a key that was left out.

Each key is declared only here. Its type and its marshmallow field say which values it takes, and
its `Key` says how people see it. A new key needs a default, because stored policies lack it.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, Literal, NamedTuple

from marshmallow import fields, validate
from msgspec import Struct

from service.domain import limits
from service.domain.decisioning.decision import Verdict
from service.domain.decisioning.policy_keys import Key, settings_of
from service.domain.formulas.tree import FormulaError
from service.domain.formulas.type_check import parsed
from service.domain.structs import Amount
from service.domain.validation import (
    FORMULA,
    POSITIVE,
    Items,
    LongText,
    Named,
    Number,
    Text,
    TextOr,
    choice,
    list_of,
)

# The names by which a formula reads the models' outputs, each with its model.
MODEL_OUTPUTS = {
    "model.approval_probability": "approval",
    "model.line_estimate": "line",
    "model.default_probability": "risk",
}
# The names by which a formula reads the offer, in the order in which they are worked out.
GRADE, RATE, CREDIT_LINE = OFFER = "offer.grade", "offer.interest_rate", "offer.credit_line"
MOST_INTEREST_RATE = 10

_FROM_0_TO_1 = Number(validate=validate.Range(0, 1))
_Probability = Annotated[Amount | None, _FROM_0_TO_1]


class _NumberOrFormula(Text):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> str:
        return super()._deserialize(str(value) if type(value) in (int, float) else value)


_AMOUNT = _NumberOrFormula(most=limits.FORMULA_CHARACTERS)
_Formula = Annotated[str | None, _AMOUNT]
_Reason = Annotated[LongText, Key("Reason for the applicant", "text", is_safeguard=False)]
_Positive = Annotated[Amount | None, Number(validate=POSITIVE)]


class Operator(NamedTuple):
    label: str
    in_a_reason: str
    opposite: str


OPERATORS = {
    "<": Operator("is under", "under {}", ">="),
    "<=": Operator("is at most", "{} or less", ">"),
    ">": Operator("is over", "over {}", "<="),
    ">=": Operator("is at least", "{} or more", "<"),
    **dict.fromkeys(("==", "="), Operator("is", "{}", "!=")),
    "!=": Operator("is not", "not {}", "="),
    "in": Operator("is one of", "{}", "not in"),
    "not in": Operator("is none of", "not {}", "in"),
}
_TESTS = {symbol: x.label for symbol, x in OPERATORS.items() if symbol != "="}


class Condition(Struct, frozen=True):
    field: Annotated[str, Key("Field", "field")]
    op: Annotated[str, Key("Test", "choice", choices=_TESTS), choice(*OPERATORS)]
    # One of the field's values, or a list of them for `in` and `not in`.
    value: Annotated[Any, Key("Value", "field_value"), fields.Raw()]

    @property
    def takes_list(self) -> bool:
        return self.op in ("in", "not in")


class Rule(Struct, frozen=True, omit_defaults=True):
    id: Annotated[str, Key("Reason code", "text")]
    when: Annotated[
        tuple[Condition, ...] | str,
        Key("Condition", "conditions"),
        TextOr(FORMULA, list_of(Condition, 20, least=1)),
    ]
    then: Annotated[
        Literal["decline", "refer"],
        Key("Then", "choice", choices={"decline": "Decline", "refer": "Refer"}),
    ]
    reason: _Reason = None
    overridable: Annotated[bool | None, Key("An officer may approve against it", "permission")] = (
        None
    )


class Floor(Struct, frozen=True, omit_defaults=True):
    id: Annotated[str, Key("Name", "text")]
    amount: Annotated[str, Key("Amount", "formula"), _AMOUNT]
    when: Annotated[_Formula, Key("Only if", "formula")] = None


class Cap(Struct, frozen=True, omit_defaults=True):
    """Has either a `field` and `times`, or an `id` and an `amount`."""

    field: Annotated[str | None, Key("Cap by the field", "numeric_field")] = None
    times: Annotated[_Positive, Key("At this multiple", "multiple")] = None
    id: Annotated[str | None, Key("Name", "text")] = None
    amount: Annotated[_Formula, Key("Amount", "formula")] = None
    when: Annotated[_Formula, Key("Only if", "formula")] = None
    reason: _Reason = None


class LinePolicy(Struct, frozen=True, omit_defaults=True):
    min: Annotated[
        Amount | None, Key("Smallest line", "money"), Number(validate=validate.Range(0))
    ] = None
    max: Annotated[_Positive, Key("Largest line", "money")] = None
    round_to: Annotated[
        Amount | None, Key("Round down to", "money"), Number(validate=validate.Range(0.001))
    ] = None
    caps: Annotated[
        tuple[Cap, ...] | None,
        Key("Cap", "list", named_by=("id", "field")),
        list_of(Cap, limits.CAPS),
    ] = None
    floors: Annotated[
        tuple[Floor, ...] | None,
        Key("Floor", "list", named_by=("id",)),
        list_of(Floor, limits.CAPS),
    ] = None
    start_from: Annotated[
        Literal["model", "requested"] | None,
        Key(
            "Start the line from",
            "choice",
            is_safeguard=False,
            choices={"model": "The line model", "requested": "The amount requested"},
        ),
    ] = None


class RiskPolicy(Struct, frozen=True, omit_defaults=True):
    """The cut-offs are probabilities of default."""

    refer_above: Annotated[_Probability, Key("Refer above a risk of", "probability")] = None
    decline_above: Annotated[_Probability, Key("Decline above a risk of", "probability")] = None
    replaces_approval: Annotated[
        bool | None,
        Key("Let risk decide alone, in place of the approval score", "flag", is_safeguard=False),
    ] = None

    @property
    def strictest(self) -> Amount | None:
        """The largest probability that is approved. None if the policy has no cut-off on risk."""
        return self.decline_above if self.refer_above is None else self.refer_above


class Grade(Struct, frozen=True, omit_defaults=True):
    name: Annotated[str, Key("Grade", "text")]
    up_to: Annotated[_Probability, Key("Risk up to", "probability")] = None
    max_line: Annotated[_Positive, Key("Largest line", "money")] = None
    interest_rate: Annotated[
        Amount | None,
        Key("Interest rate", "rate"),
        Number(
            validate=validate.Range(
                0, MOST_INTEREST_RATE, error="Must be a fraction from 0 to 10: 0.129 for 12.9%."
            )
        ),
    ] = None


class Expectation(Struct, frozen=True, omit_defaults=True):
    """Each key is a key of a decision. `reasons` lists codes that the decision must include."""

    decision: Annotated[
        Verdict | None,
        Key(
            "Expected decision",
            "choice",
            choices={"": "Any", "approve": "Approve", "refer": "Refer", "decline": "Decline"},
        ),
    ] = None
    reasons: Annotated[
        tuple[str, ...] | None, Key("Expected reason codes", "codes"), Items(Text(), limits.RULES)
    ] = None
    credit_line: Annotated[Amount | None, Key("Expected line", "money")] = None
    interest_rate: Annotated[Amount | None, Key("Expected interest rate", "rate")] = None
    grade: Annotated[str | None, Key("Expected grade", "text")] = None
    limited_by: Annotated[str | None, Key("Expected limit", "text")] = None
    counter_offer: Annotated[bool | None, Key("Expected to be a counter-offer", "yes_or_no")] = None


class PolicyTest(Struct, frozen=True):
    name: Annotated[str, Key("Name", "text")]
    # A field that is left out is missing, even if a real applicant must give it.
    applicant: Annotated[
        dict[str, Any],
        Key("Applicant", "applicant"),
        Named(fields.Raw(allow_none=True), limits.FIELDS),
    ]
    expect: Annotated[Expectation, Key("Expected", "section")]


class Policy(Struct, frozen=True, omit_defaults=True):
    rules: Annotated[
        tuple[Rule, ...] | None, Key("Rule", "list", named_by=("id",)), list_of(Rule, limits.RULES)
    ] = None
    cutoff: Annotated[
        _Probability, Key("Approve from probability", "probability", needs_model="approval")
    ] = None
    refer_between: Annotated[
        tuple[Amount, Amount] | None,
        Key("Referral band", "band", needs_model="approval"),
        Items(_FROM_0_TO_1, 2, least=2),
    ] = None
    unfamiliar: Annotated[
        Literal["refer", "score"] | None,
        Key(
            "Unfamiliar applicants",
            "choice",
            is_safeguard=False,
            choices={"refer": "Refer to an officer", "score": "Go by the score"},
        ),
    ] = None
    line: Annotated[LinePolicy | None, Key("Credit line", "section")] = None
    risk: Annotated[RiskPolicy | None, Key("Risk of default", "section", needs_model="risk")] = None
    grades: Annotated[
        tuple[Grade, ...] | None,
        Key("Grade", "list", needs_model="risk", named_by=("name",)),
        list_of(Grade, limits.GRADES),
    ] = None
    values: Annotated[
        dict[str, str] | None, Key("Value", "formulas"), Named(_AMOUNT, limits.POLICY_VALUES)
    ] = None
    interest_rate: Annotated[_Formula, Key("Interest rate", "formula")] = None
    otherwise: Annotated[
        Literal["refer", "approve"] | None,
        Key(
            "If no model decides",
            "choice",
            is_safeguard=False,
            choices={"refer": "Refer to an officer", "approve": "Approve, unless a rule applies"},
        ),
    ] = None
    tests: Annotated[
        tuple[PolicyTest, ...] | None,
        Key("Test", "list", named_by=("name",)),
        list_of(PolicyTest, limits.POLICY_TESTS),
    ] = None

    def names_read(self) -> Iterator[tuple[str, str]]:
        """Yields each name that the policy mentions, after the path of the key that does."""
        for key, path, value, _ in settings_of(self):
            yield from ((path, name) for name in _names_in(key, value))

    @property
    def keys_that_need_risk(self) -> list[str]:
        has_cutoff = self.risk is not None and self.risk.strictest is not None
        reading = {key: None for key, x in self.names_read() if MODEL_OUTPUTS.get(x) == "risk"}
        return ["risk"] * has_cutoff + ["grades"] * bool(self.grades) + [*reading]

    def says_the_same_as(self, other: "Policy") -> bool:
        own, theirs = ([x for x in settings_of(y) if not x.is_default] for y in (self, other))
        return own == theirs


def _names_in(key: Key, value: Any) -> Iterator[str]:
    if key.kind in ("field", "numeric_field", "applicant"):
        yield from value if key.kind == "applicant" else [value]
    elif isinstance(value, str) and key.kind in ("formula", "formulas", "conditions"):
        with suppress(FormulaError):
            yield from parsed(value).names
    elif key.inner_keys:
        for item in value if key.kind == "conditions" else [value]:
            yield from (name for x in settings_of(item) for name in _names_in(x.key, x.value))
