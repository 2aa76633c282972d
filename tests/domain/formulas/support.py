"""The fields that the formulas' tests read, and random formulas over them."""

import math
import os
import random
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from service.domain.formulas.evaluation import Evaluation
from service.domain.formulas.tree import FormulaError, name
from service.domain.formulas.type_check import Scope

NUMBERS = ("x", "y", "z")
CHOICES = {"home": ("own", "rent", "it's free"), "past_home": ("rent", "other", "own")}
SCOPE = Scope(
    {
        **{x: name(x, "number") for x in (*NUMBERS, "income", "end", "limit", "date", "select")},
        **{x: name(x, "boolean") for x in "ab"},
        **{x: name(x, "text", choices) for x, choices in CHOICES.items()},
    },
    {},
)


def examples(usual):
    return int(os.environ.get("CREDITLINE_TEST_EXAMPLES", usual))


def evaluation(rows):
    """Each row is a dict, and a field that it leaves out is missing."""

    def column(field):
        cells = (row.get(field) for row in rows)
        return np.array([CHOICES[field].index(x) if type(x) is str else x for x in cells], float)

    return Evaluation(column, len(rows))


def in_array(value, formula):
    """An exact value as `Evaluation` would give it."""
    if isinstance(value, str):
        return formula.choices.index(value)
    return math.nan if value is None else float(value)


class Written(NamedTuple):
    formula: str
    postgres: str
    is_constant: bool = False


def written(template, *parts, postgres=None):
    return Written(
        template.format(*(x.formula for x in parts)),
        (postgres or template).format(*(x.postgres for x in parts)),
        all(x.is_constant for x in parts),
    )


def constant(number):
    # PostgreSQL works a quotient or a power out to as many places as its operands have.
    return Written(f"({number})", f"({Decimal(number):.{PLACES}f})", True)


PLACES = 70
_ANNUITY = (
    "CASE WHEN n > 0 AND n <= 12000 THEN "
    "CASE WHEN r = 0 THEN n WHEN r > 0 THEN (1 - POWER(1 + r, -n)) / r END END"
)
# OFFSET keeps PostgreSQL from working out a constant in a branch that is not taken.
_LOAN = " FROM (SELECT {0} AS p, {1} AS r, {2} AS n OFFSET 0) AS loan)"
_POWER = (
    "(SELECT CASE WHEN v > 0 OR (v = 0 AND n >= 0) OR (v < 0 AND n = FLOOR(n)) THEN POWER(v, n) END"
    " FROM (SELECT {0} AS v, {1} AS n OFFSET 0) AS power)"
)
_CONSTANTS = ("0", "1", "2", "3", "-4", "12", "100", "0.1", "0.3", "-0.7", "0.005", "1000000.01")


class RandomFormulas(random.Random):
    """Writes each formula twice. The text for PostgreSQL owes nothing to the service's code."""

    def checked(self, write, count):
        """Yields `count` texts with their trees, skipping those refused, such as `x / 0`."""
        while count:
            with suppress(FormulaError):
                text = write()
                tree = SCOPE.checked(text.formula)
                if tree.names:
                    count -= 1
                    yield text, tree

    def field(self, *names):
        return Written(found := self.choice(names), found)

    def number(self, depth):
        if depth <= 0 or self.random() < 0.1:
            return (
                self.field(*NUMBERS) if self.random() < 0.7 else constant(self.choice(_CONSTANTS))
            )
        a, b = self.number(depth - 1), self.number(depth - 1)
        match op := self.choice(
            [*"++--**//", "cancel", "ABS", "LEAST", "GREATEST", "COALESCE", "CASE", "CASE OF"]
            + ["rounding"] * 2
            + ["POWER", "PAYMENT", "PRINCIPAL"]
        ):
            case "/" if not b.is_constant:
                return written("({} / {})", a, b, postgres="({} / NULLIF(GREATEST({}, 0), 0))")
            case "+" | "-" | "*" | "/":
                return written(f"({{}} {op} {{}})", a, b)
            case "cancel":
                return written("({0} + {1} - {0})", a, b)
            case "ABS":
                return written(self.choice(["ABS({})", "(- {})"]), a)
            case "LEAST" | "GREATEST":
                return written(
                    op + "({}, {})", a, b, postgres=f"({op}({{0}}, {{1}}) + 0 * {{0}} * {{1}})"
                )
            case "COALESCE":
                return written("COALESCE({}, {})", a, b)
            case "CASE":
                return written("CASE WHEN {} THEN {} ELSE {} END", self.condition(depth - 1), a, b)
            case "CASE OF":
                return written("CASE {} WHEN {} THEN {} END", self.number(0), self.number(0), a)
            case "rounding":
                return self.rounding(a)
            case "POWER":
                exponent = self.choice([*map(constant, ("2", "3", "-1", "0.5", "0")), None])
                exponent = exponent or self._within(b, 3)
                return written("POWER({}, {})", a, exponent, postgres=_POWER)
        rate = self.choice([constant("0"), constant("0.01"), self._within(b, 1)])
        periods = self.choice([constant("2"), constant("36"), self._within(self.number(0), 60)])
        sql = f"(SELECT p {'/' if op == 'PAYMENT' else '*'} {_ANNUITY}{_LOAN}"
        return written(op + "({}, {}, {})", a, rate, periods, postgres=sql)

    def _within(self, number, most):
        return written(f"CASE WHEN ABS({{0}}) <= {most} THEN {{0}} END", number)

    def rounding(self, number):
        call = self.choice(
            ["FLOOR({})", "CEIL({})", "ROUND({})", *(f"ROUND({{}}, {n})" for n in (1, 2, -1))]
        )
        return written(call, number, postgres=f"ROUND({call}, {PLACES})")

    def condition(self, depth):
        kind = self.randrange(9 if depth > 0 else 2)
        if kind == 0:
            return self.field("a", "b")
        if kind == 1:
            return self.field(
                "(home = past_home)",
                "(home NOT IN ('own', 'it''s free'))",
                "(COALESCE(home, past_home) <> 'other')",
            )
        if kind < 4:
            joined = self.choice(["({} AND {})", "({} OR {})", "(NOT {} OR {})", "({} = {})"])
            return written(joined, self.condition(depth - 1), self.condition(depth - 1))
        tests = [f"({{0}} {op} {{1}})" for op in ("<", "<=", ">", ">=", "=", "<>")]
        tests += ["({0} IS NULL)", "({0} BETWEEN {1} AND {2})", "({0} IN ({1}, {2}))"]
        test = self.choice(tests)
        return written(test, *(self.number(depth - 1) for _ in range(test.count("{"))))

    def everyday(self):
        whole = self.choice([self.randint(-3, 12), self.randint(-300, 999), self.randrange(10**8)])
        return whole / self.choice([1, 10, 100, 1000])

    def awkward(self):
        near = self.choice([0.1, 0.3, 0.5, 1.0, 2.675, 1e15, self.everyday() or 1])
        return self.choice([1, 1, -1]) * self.choice(
            [
                near,
                math.nextafter(near, self.choice([0, math.inf])),
                self.random() * 10 ** self.randint(-20, 15),
                self.choice([0, 5e-324, 3e-320, 1e-300, 1e-160, 1e-17, 2**53, 1e152, 1e303]),
            ]
        )

    def rows(self, count, number):
        def row():
            # Fields are often equal, so that their digits cancel.
            pool = [number() for _ in range(3)]
            cells = {x: self.choice(pool) for x in NUMBERS}
            cells |= {x: self.random() < 0.5 for x in "ab"}
            cells |= {x: self.choice(choices) for x, choices in CHOICES.items()}
            return {field: x if self.random() < 0.93 else None for field, x in cells.items()}

        return [row() for _ in range(count)]
