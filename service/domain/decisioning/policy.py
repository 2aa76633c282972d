"""A lending policy as its lender wrote it. None stands for a key that was left out."""

from typing import Any, Literal

from msgspec import Struct

from service.domain.structs import Amount, as_json


class Condition(Struct, frozen=True):
    field: str
    op: str
    # One of the field's values, or a list of them for `in` and `not in`.
    value: Any

    @property
    def takes_list(self) -> bool:
        return self.op in ("in", "not in")


class Rule(Struct, frozen=True, omit_defaults=True):
    id: str
    when: tuple[Condition, ...]
    then: Literal["decline", "refer"]
    reason: str | None = None


class Cap(Struct, frozen=True):
    field: str
    times: Amount


class LinePolicy(Struct, frozen=True, omit_defaults=True):
    min: Amount | None = None
    max: Amount | None = None
    round_to: Amount | None = None
    caps: tuple[Cap, ...] | None = None


class RiskPolicy(Struct, frozen=True, omit_defaults=True):
    """Its thresholds are probabilities of default."""

    refer_above: Amount | None = None
    decline_above: Amount | None = None
    replaces_approval: bool | None = None

    @property
    def strictest(self) -> Amount | None:
        """The largest probability that approves. None where risk decides nothing."""
        return self.decline_above if self.refer_above is None else self.refer_above


class Grade(Struct, frozen=True, omit_defaults=True):
    name: str
    up_to: Amount | None = None
    max_line: Amount | None = None
    interest_rate: Amount | None = None


class Policy(Struct, frozen=True, omit_defaults=True):
    rules: tuple[Rule, ...] | None = None
    cutoff: Amount | None = None
    refer_between: tuple[Amount, Amount] | None = None
    unfamiliar: Literal["refer", "score"] | None = None
    line: LinePolicy | None = None
    risk: RiskPolicy | None = None
    grades: tuple[Grade, ...] | None = None

    @property
    def keys_that_need_risk(self) -> list[str]:
        has_threshold = self.risk is not None and self.risk.strictest is not None
        return ["risk"] * has_threshold + ["grades"] * bool(self.grades)

    def says_the_same_as(self, other: "Policy") -> bool:
        own, theirs = ({"unfamiliar": "refer"} | _without_blanks(as_json(x)) for x in (self, other))
        return own == theirs

    def grade_named(self, name: str | None) -> Grade | None:
        return next((grade for grade in self.grades or () if grade.name == name), None)


def _without_blanks(section: dict[str, Any]) -> dict[str, Any]:
    """An empty list, an empty section and a flag that is off all stand for a key left out."""
    parts = {key: _without_blanks(x) if isinstance(x, dict) else x for key, x in section.items()}
    return {key: x for key, x in parts.items() if x is not False and x not in ({}, [], ())}
