"""The tree that every formula, condition, cap, ratio and product is read into."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal

ValueType = Literal["number", "boolean", "text"]
# A number is a Fraction, and NULL is None.
Value = Fraction | bool | str | None

COMPARISONS = ("<", "<=", ">", ">=", "=", "!=")
# "/" is NULL unless its divisor is above zero. This quotient is NULL only if its divisor is zero.
SIGNED_QUOTIENT = "signed /"
QUOTIENTS = ("/", SIGNED_QUOTIENT)
# The result of these has the digits of one of their `operands`.
SELECTIONS = ("name", "ABS", "LEAST", "GREATEST", "COALESCE", "CASE")


class FormulaError(ValueError):
    def __init__(self, message: str, position: int | None = None) -> None:
        """`position` counts the characters before the error."""
        super().__init__(message if position is None else f"At character {position + 1}: {message}")


def as_written(number: float) -> Fraction:
    """Returns the shortest decimal that parses to this float, which is what a person typed."""
    return Fraction(Decimal(str(number)))


def as_float(number: Fraction) -> float:
    """Rounds, but never onto a whole number. So the sign and the whole part stay true."""
    if abs(number) > 2**53:
        return float(number) if abs(number) < 1e300 else 1e300 if number > 0 else -1e300
    rounded = float(number)
    if rounded.is_integer() and rounded != number:
        return math.nextafter(rounded, math.inf if number > rounded else -math.inf)
    return rounded


@dataclass(frozen=True, eq=False)
class Formula:
    """An operation and its arguments.

    `op` is `literal`, `name`, an operator or a function. The name of a derived field or of a
    policy's value has its definition as its one argument. The arguments of `CASE` are each
    condition and its result, and then the result of `ELSE`.
    """

    op: str
    arguments: tuple["Formula", ...] = ()
    # A literal's value, a name's text, or the tuple of values that `IN` lists.
    value: Any = None
    # None for NULL, and until the formula's types are checked.
    type: ValueType | None = None
    # The values that text can take. In an array, a text is its index here.
    choices: tuple[str, ...] = ()
    position: int | None = None

    @cached_property
    def size(self) -> int:
        """Counts the nodes, with every name's definition written out."""
        return 1 + sum(x.size for x in self.arguments)

    @cached_property
    def depth(self) -> int:
        return 1 + max((x.depth for x in self.arguments), default=0)

    @cached_property
    def names(self) -> dict[str, None]:
        """The names that the formula reads, in order, and those that their definitions read."""
        own = [self.value] if self.op == "name" else []
        return dict.fromkeys([*own, *(name for x in self.arguments for name in x.names)])

    @cached_property
    def operands(self) -> tuple["Formula", ...]:
        """The arguments, without the conditions of a `CASE`."""
        return (*self.arguments[1::2], self.arguments[-1]) if self.op == "CASE" else self.arguments

    def nodes(self) -> Iterator["Formula"]:
        """Yields each node once, from left to right."""
        waiting, seen = [self], set()
        while waiting:
            if (node := waiting.pop()) not in seen:
                seen.add(node)
                waiting += reversed(node.arguments)
                yield node

    @cached_property
    def is_as_written(self) -> bool:
        """Whether its float is a decimal that was read. Such floats keep the decimals' order."""
        if self.op == "literal" and self.type == "number":
            return bool(as_written(self.number) == self.value)
        is_selected = self.op in SELECTIONS and all(x.is_as_written for x in self.operands)
        return is_selected or self.type != "number"

    @cached_property
    def number(self) -> float:
        """A literal as an array holds it."""
        if self.type == "number":
            return as_float(self.value)
        return math.nan if self.value is None else float(self.value is True)

    @cached_property
    def members(self) -> list[float]:
        """The values that `IN` lists, as an array holds them."""
        codes = {text: code for code, text in enumerate(self.arguments[0].choices)}
        return [float(codes.get(x, x)) for x in self.value]

    @cached_property
    def boundary(self) -> "Formula":
        """The number whose sign settles a comparison, or whose whole part settles a `ROUND`."""
        first, second = self.arguments
        if self.op != "ROUND":
            return arithmetic("-", first, second)
        scaled = arithmetic("*", arithmetic("ABS", first), literal(Fraction(10) ** second.value))
        return arithmetic("+", scaled, literal(Fraction(1, 2)))


def literal(value: Value | float, position: int | None = None) -> Formula:
    if isinstance(value, str):
        return Formula("literal", (), value, "text", (value,), position)
    if value is None or isinstance(value, bool):
        return Formula("literal", (), value, None if value is None else "boolean", (), position)
    number = value if isinstance(value, Fraction) else as_written(value)
    return Formula("literal", (), number, "number", (), position)


def name(text: str, type: ValueType | None = None, choices: tuple[str, ...] = ()) -> Formula:
    return Formula("name", (), text, type, choices)


def arithmetic(op: str, *arguments: Formula) -> Formula:
    return Formula(op, arguments, type="number")
