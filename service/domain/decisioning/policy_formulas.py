"""Reads all that a policy says about fields into formulas, and notes the errors in them."""

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from service.domain.decisioning.policy import (
    CREDIT_LINE,
    GRADE,
    MODEL_OUTPUTS,
    OFFER,
    RATE,
    Cap,
    Condition,
    Floor,
    LinePolicy,
    Policy,
)
from service.domain.formulas.tree import Formula, FormulaError, ValueType, literal, name
from service.domain.formulas.type_check import Scope, parsed
from service.domain.schema.fields import Schema


class LineLimit(NamedTuple):
    """A cap or a floor."""

    name: str
    amount: Formula
    when: Formula | None = None

    @property
    def formulas(self) -> list[Formula]:
        return [self.when, self.amount] if self.when else [self.amount]


class PolicyFormulas:
    """A formula with an error is NULL here, so check `errors` before use."""

    def __init__(self, policy: Policy, schema: Schema, barred: Mapping[str, str] = {}) -> None:
        """`barred` gives more names that may not be read, each with the reason."""
        self.scope = _scope(policy, schema, dict(barred)).with_definitions(policy.values or {})
        # Each error follows the path of its formula.
        self.errors = [(f"values.{name}", error) for name, error in self.scope.errors.items()]
        # Every formula, by its path.
        self.by_path = {
            f"values.{name}": self.scope.names.get(name, literal(None))
            for name in policy.values or ()
        }
        rate, line = policy.interest_rate, policy.line or LinePolicy()
        self.rate = self._read("interest_rate", rate, "number", OFFER[1:]) if rate else None
        self.caps = [self._limit(f"line.caps.{n}", x) for n, x in enumerate(line.caps or ())]
        self.floors = [self._limit(f"line.floors.{n}", x) for n, x in enumerate(line.floors or ())]
        self.rules = [
            self._read(f"rules.{n}.when", rule.when, "boolean")
            if isinstance(rule.when, str)
            else self._read(f"rules.{n}", all_of(rule.when), "boolean")
            for n, rule in enumerate(policy.rules or ())
        ]

    def _limit(self, path: str, limit: Cap | Floor) -> LineLimit:
        field = limit.field if isinstance(limit, Cap) else None
        if isinstance(limit, Cap) and field:
            multiple = Formula("*", (name(field), literal(limit.times)))
            amount = self._read(path, multiple, "number", [CREDIT_LINE])
        else:
            amount = self._read(f"{path}.amount", limit.amount or "", "number", [CREDIT_LINE])
        when = limit.when and self._read(f"{path}.when", limit.when, "boolean", [CREDIT_LINE])
        return LineLimit(limit.id or field or "", amount, when or None)

    def _read(
        self, path: str, source: str | Formula, wanted: ValueType, later: Container[str] = ()
    ) -> Formula:
        """`later` holds the parts of the offer that are worked out after this formula."""
        try:
            formula = self.scope.checked(source, wanted)
            for node in (parsed(source) if isinstance(source, str) else source).nodes():
                read = self.scope.names[node.value].names if node.op == "name" else ()
                if early := next((x for x in read if x in later), None):
                    what = early if early == node.value else f"{node.value} reads {early}, which"
                    raise FormulaError(
                        f"{what} is worked out after this. Only a rule can read all of the offer.",
                        node.position,
                    )
        except FormulaError as error:
            self.errors.append((path, str(error)))
            formula = literal(None)
        self.by_path[path] = formula
        return formula


def _scope(policy: Policy, schema: Schema, barred: dict[str, str]) -> Scope:
    grades = policy.grades or ()
    names = {x: name(x, "number") for x in (*MODEL_OUTPUTS, RATE, CREDIT_LINE)}
    names[GRADE] = name(GRADE, "text", tuple(grade.name for grade in grades))
    barred |= {} if grades else {GRADE: "The policy has no grades."}
    if not policy.interest_rate and all(grade.interest_rate is None for grade in grades):
        barred[RATE] = "The policy has no interest rate, neither a formula nor one for each grade."
    return Scope(schema.scope.names | names, schema.scope.barred | barred)


def all_of(conditions: Sequence[Condition]) -> Formula:
    def test(x: Condition) -> Formula:
        if not x.takes_list:
            return Formula("=" if x.op == "==" else x.op, (name(x.field), literal(x.value)))
        is_listed = Formula("IN", (name(x.field), *map(literal, x.value)))
        return is_listed if x.op == "in" else Formula("NOT", (is_listed,))

    return Formula("AND", tuple(map(test, conditions)))
