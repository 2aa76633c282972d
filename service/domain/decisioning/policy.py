"""A lending policy as its lender wrote it. None stands for a key that was left out.

Each key is declared only here. Its type and its marshmallow field say which values it takes, and
its `Key` says how people see it. A new key needs a default, because stored policies lack it.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from marshmallow import fields, validate
from msgspec import Struct

from service.domain import limits
from service.domain.decisioning.policy_keys import Key, settings_of
from service.domain.structs import Amount
from service.domain.validation import POSITIVE, Items, LongText, Number, choice, list_of

_FROM_0_TO_1 = Number(validate=validate.Range(0, 1))
_Probability = Annotated[Amount | None, _FROM_0_TO_1]
_Positive = Annotated[Amount | None, Number(validate=POSITIVE)]


class Operator(NamedTuple):
    compare: Callable[[Any, Any], Any]
    label: str
    in_a_reason: str


OPERATORS = {
    "<": Operator(operator.lt, "is under", "under {}"),
    "<=": Operator(operator.le, "is at most", "{} or less"),
    ">": Operator(operator.gt, "is over", "over {}"),
    ">=": Operator(operator.ge, "is at least", "{} or more"),
    **dict.fromkeys(("==", "="), Operator(operator.eq, "is", "{}")),
    "!=": Operator(operator.ne, "is not", "not {}"),
    "in": Operator(np.isin, "is one of", "{}"),
    "not in": Operator(partial(np.isin, invert=True), "is none of", "not {}"),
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
        tuple[Condition, ...], Key("Condition", "list"), list_of(Condition, 20, least=1)
    ]
    then: Annotated[
        Literal["decline", "refer"],
        Key("Then", "choice", choices={"decline": "Decline", "refer": "Refer"}),
    ]
    reason: Annotated[LongText, Key("Reason for the applicant", "text", is_safeguard=False)] = None


class Cap(Struct, frozen=True):
    field: Annotated[str, Key("Cap by the field", "numeric_field")]
    times: Annotated[Amount, Key("At this multiple", "multiple"), Number(validate=POSITIVE)]


class LinePolicy(Struct, frozen=True, omit_defaults=True):
    min: Annotated[
        Amount | None, Key("Smallest line", "money"), Number(validate=validate.Range(0))
    ] = None
    max: Annotated[_Positive, Key("Largest line", "money")] = None
    round_to: Annotated[
        Amount | None, Key("Round down to", "money"), Number(validate=validate.Range(0.001))
    ] = None
    caps: Annotated[
        tuple[Cap, ...] | None, Key("The cap on", "list", named_by="field"), list_of(Cap, 20)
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
                0, 10, error="Must be a fraction from 0 to 10: 0.129 for 12.9%."
            )
        ),
    ] = None


class Policy(Struct, frozen=True, omit_defaults=True):
    rules: Annotated[
        tuple[Rule, ...] | None, Key("Rule", "list", named_by="id"), list_of(Rule, limits.RULES)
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
    line: Annotated[LinePolicy | None, Key("Credit line", "section", needs_model="line")] = None
    risk: Annotated[RiskPolicy | None, Key("Risk of default", "section", needs_model="risk")] = None
    grades: Annotated[
        tuple[Grade, ...] | None,
        Key("Grade", "list", needs_model="risk", named_by="name"),
        list_of(Grade, limits.GRADES),
    ] = None

    @property
    def keys_that_need_risk(self) -> list[str]:
        has_cutoff = self.risk is not None and self.risk.strictest is not None
        return ["risk"] * has_cutoff + ["grades"] * bool(self.grades)

    def says_the_same_as(self, other: "Policy") -> bool:
        own, theirs = ([x for x in settings_of(y) if not x.is_default] for y in (self, other))
        return own == theirs

    def grade_named(self, name: str | None) -> Grade | None:
        return next((grade for grade in self.grades or () if grade.name == name), None)
