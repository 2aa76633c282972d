"""A lending policy as its lender wrote it. None stands for a key that was left out."""

from typing import Any, Literal

from msgspec import Struct

from service.domain.structs import Amount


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


class Policy(Struct, frozen=True, omit_defaults=True):
    rules: tuple[Rule, ...] | None = None
    cutoff: Amount | None = None
    refer_between: tuple[Amount, Amount] | None = None
    unfamiliar: Literal["refer", "score"] | None = None
    line: LinePolicy | None = None
