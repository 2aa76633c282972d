"""A version's fields, derived fields and models as SQL expressions."""

from service.domain import limits
from service.domain.decisioning.decider import Decider
from service.domain.decisioning.linear_predictor import LinearPredictor
from service.domain.formulas.sql import MARGIN, FormulaWriter, compared
from service.domain.formulas.sql_expressions import (
    Operand,
    any_of,
    case,
    clipped,
    is_null,
    joined,
    named,
    sql,
)
from service.domain.versions.sql_cells import ReadField, read_field
from service.domain.versions.sql_dialects import Dialect
from service.learning.terms import Term, step_edge


class SqlModels:
    def __init__(self, decider: Decider, dialect: Dialect) -> None:
        self._schema, self._dialect = decider.schema, dialect
        self._fields: dict[str, ReadField] = {}
        # The derived fields, the models' outputs and the offer, by the names that formulas use.
        self.known: dict[str, Operand] = {}
        self.write = FormulaWriter(self.column)
        # By their keys in a decision.
        self.outputs: dict[str, Operand] = {}
        for model, predictor in decider.predictors.items():
            total = self._sum(predictor)
            output = probability_of(total) if model.unit == "probability" else total
            self.outputs[model.output] = named(output, model.output)
        self.known |= {f"model.{key}": x for key, x in self.outputs.items()}

    def column(self, name: str) -> Operand:
        if name in self._schema.fields:
            if name not in self._fields:
                self._fields[name] = read_field(self._schema.fields[name], self._dialect)
            return self._fields[name].value
        if name not in self.known:
            value = self.write(self._schema.scope.names[name])
            self.known[name] = clipped(value, -limits.NUMBER, limits.NUMBER)
        return self.known[name]

    def is_refused(self, others: list[str]) -> Operand:
        """Tests these fields, and all that have been read."""
        for name in others:
            self.column(name)
        return named(any_of([x.is_refused for x in self._fields.values()]), "is_refused")

    def test(self, name: str, op: str, limit: float) -> Operand:
        """Compares a column with a limit that training found."""
        spec, margin = (self._schema.document.derived or {}).get(name), None
        if spec and spec.formula and not (formula := self._schema.scope.names[name]).is_as_written:
            # Training dropped the digits that may be rounding error: see `Evaluation`.
            size = self.write.computed(formula).size
            margin = sql("share * size", share=4 * MARGIN * formula.size, size=size)
        return compared(self.column(name), op, limit, margin)

    def _sum(self, predictor: LinearPredictor) -> Operand:
        products = [
            sql("weight * x", weight=weight, x=self._feature(term))
            for term, weight in zip(predictor.terms, predictor.weights.tolist(), strict=True)
        ]
        return joined(" + ", [*products, predictor.intercept])

    def _feature(self, term: Term) -> Operand:
        x = self.column(term.field)
        present = clipped(x, term.low, term.high)
        match term.kind:
            case "log":
                # A row that is refused can be out of range, and must not raise an error.
                present = sql("CASE WHEN x > -1 THEN LN(1 + x) END", x=present)
            case "power":
                present = sql("POWER(x, n)", x=present, n=term.power)
            case "ramp":
                present = sql("x - low", x=present, low=term.low)
            case "step":
                edge = step_edge(term, self._schema.inputs[self._schema.position[term.field]])
                present = case([(self.test(term.field, term.op, edge), 1.0)], 0.0)
            case "category":
                present = case([(compared(x, "=", term.value), 1.0)], 0.0)
            case "missing":
                present = 0.0
        return case([(is_null(x), term.when_missing)], present)


def probability_of(log_odds: Operand) -> Operand:
    # PostgreSQL refuses an exponent that would overflow or underflow.
    return sql("1 / (1 + EXP(-x))", x=clipped(log_odds, -700, 700))
