"""Checks a parsed formula's names, types and limits, and works out its constant parts."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter

from service.domain import limits
from service.domain.formulas.exact import folded
from service.domain.formulas.tree import (
    COMPARISONS,
    SIGNED_QUOTIENT,
    Formula,
    FormulaError,
    ValueType,
    literal,
)
from service.domain.text import listed, quoted, suggestion

# The least and the most arguments of each function.
FUNCTIONS = {
    **dict.fromkeys(("ABS", "FLOOR", "CEIL"), (1, 1)),
    **dict.fromkeys(("LEAST", "GREATEST", "COALESCE"), (1, limits.FORMULA_SIZE)),
    "ROUND": (1, 2),
    "POWER": (2, 2),
    **dict.fromkeys(("PAYMENT", "PRINCIPAL"), (3, 3)),
}
# Functions that a spreadsheet has under another name.
_USUAL_NAMES = {
    "MIN": "LEAST",
    "MAX": "GREATEST",
    "PMT": "PAYMENT",
    "PV": "PRINCIPAL",
    "IF": "CASE",
}
_TYPE_NAMES = {"number": "a number", "boolean": "a condition", "text": "text"}
_MOST_PLACES = 15


@lru_cache(1024)
def parsed(text: str) -> Formula:
    # Imported here because sqlglot is slow to load, and many versions have no formula.
    from service.domain.formulas.parser import parse

    return parse(text)


class Scope:
    """The names that formulas may read."""

    def __init__(self, names: Mapping[str, Formula], barred: Mapping[str, str]) -> None:
        """`barred` gives, for each name that exists but may not be read, the reason."""
        self.names, self.barred = dict(names), dict(barred)
        # By the name of each definition that was refused.
        self.errors: dict[str, str] = {}

    def with_definitions(self, definitions: Mapping[str, str | Formula]) -> "Scope":
        """Returns a scope with more names, which may read each other in any order."""
        unready = {name: f"{name} has an error of its own." for name in definitions}
        scope, trees = Scope(self.names, self.barred | unready), {}
        for name, definition in definitions.items():
            with scope._noting_error_of(name):
                trees[name] = parsed(definition) if isinstance(definition, str) else definition
        try:
            order = [*TopologicalSorter({n: x.names for n, x in trees.items()}).static_order()]
        except CycleError as error:
            name, *others = reversed(error.args[1])
            at = next(x.position for x in trees[name].nodes() if x.value == others[0])
            cycle = FormulaError(f"{name} depends on itself: it reads {listed(others)}.", at)
            scope.errors[name], order = str(cycle), []
        for name in (name for name in order if name in trees):
            with scope._noting_error_of(name):
                found = scope.checked(trees[name])
                scope.names[name] = Formula("name", (found,), name, found.type, found.choices)
                del scope.barred[name]
        return scope

    @contextmanager
    def _noting_error_of(self, name: str) -> Iterator[None]:
        try:
            yield
        except FormulaError as error:
            self.errors[name] = str(error)

    def checked(self, formula: str | Formula, wanted: ValueType | None = None) -> Formula:
        tree = parsed(formula) if isinstance(formula, str) else formula
        found = self._typed(tree)
        # A tree with no position was built from a list of conditions, which has its own limits.
        is_large = found.size > limits.FORMULA_SIZE and tree.position is not None
        if is_large or found.depth > limits.FORMULA_DEPTH:
            raise FormulaError(
                f"With its names written out, a formula has at most {limits.FORMULA_SIZE:,} parts, "
                f"and is at most {limits.FORMULA_DEPTH} operations deep.",
                0,
            )
        if wanted:
            _expect(wanted, (found,), (literal(None, 0),))
        return found

    def _typed(self, node: Formula) -> Formula:
        if node.op == "literal":
            return node if node.position is None else _within_limits(node)
        if node.op == "name":
            return self._named(node)
        if node.op == "call":
            node = _function(node)
        arguments = tuple(map(self._typed, node.arguments))
        found = folded(_operation(node, arguments))
        if not found.type and (found.names or all(x.type for x in arguments)):
            raise FormulaError("This has no value, whoever applies.", node.position)
        return _within_limits(found) if found.op == "literal" else found

    def _named(self, node: Formula) -> Formula:
        if reason := self.barred.get(node.value):
            raise FormulaError(reason, node.position)
        if not (found := self.names.get(node.value)):
            hint = suggestion(node.value, self.names.keys() - self.barred.keys())
            texts = (text.lower() for x in self.names.values() for text in x.choices)
            hint = " Text goes in single quotes." if node.value in texts or not hint else hint
            raise FormulaError(f"{quoted(node.value)} is not a known name.{hint}", node.position)
        is_constant = found.arguments and found.arguments[0].op == "literal"
        return found.arguments[0] if is_constant else found


def _within_limits(constant: Formula) -> Formula:
    size = abs(constant.value) if constant.type == "number" else 0
    if size and not Fraction(limits.NUMBER) ** -2 <= size <= limits.NUMBER:
        message = f"A number's size is 0, or from {limits.NUMBER**-2:.0e} to {limits.NUMBER:.0e}."
        raise FormulaError(message, constant.position)
    return constant


def _function(call: Formula) -> Formula:
    op, count = call.value.upper(), len(call.arguments)
    if op not in FUNCTIONS:
        hint = suggestion(op, map(str.lower, FUNCTIONS)) or f" Use one of {listed(FUNCTIONS)}."
        hint = f" Use {_USUAL_NAMES[op]}." if op in _USUAL_NAMES else hint
        raise FormulaError(f"{quoted(call.value)} is not a known function.{hint}", call.position)
    least, most = FUNCTIONS[op]
    if not least <= count <= most:
        counts = least if least == most else f"{least} to {most}"
        raise FormulaError(
            f"{op} takes {counts} argument{'s' * (most > 1)}, not {count}.", call.position
        )
    places = (literal(0),) * (op == "ROUND" and count == 1)
    return Formula(op, (*call.arguments, *places), position=call.position)


def _expect(
    wanted: ValueType | None, typed: tuple[Formula, ...], written: tuple[Formula, ...]
) -> ValueType | None:
    """With no `wanted` type, the arguments must agree. `written` holds their positions."""
    for argument, source in zip(typed, written, strict=True):
        wanted = wanted or argument.type
        if argument.type and wanted and argument.type != wanted:
            found, needed = _TYPE_NAMES[argument.type], _TYPE_NAMES[wanted]
            hint = " Write TRUE or FALSE." * (wanted == "boolean" and argument.op == "literal")
            raise FormulaError(f"This is {found}, where {needed} is needed.{hint}", source.position)
    return wanted


def _operation(node: Formula, arguments: tuple[Formula, ...]) -> Formula:
    op, written, typed = node.op, node.arguments, replace(node, arguments=arguments)
    if op in ("CASE", "COALESCE"):
        if op == "CASE":
            _expect("boolean", arguments[:-1:2], written[:-1:2])
        choices = dict.fromkeys(text for x in typed.operands for text in x.choices)
        return replace(
            typed, type=_expect(None, typed.operands, node.operands), choices=(*choices,)
        )
    if op in ("AND", "OR", "NOT"):
        _expect("boolean", arguments, written)
    elif op in (*COMPARISONS, "IN"):
        _expect(None if op in ("=", "!=", "IN") else "number", arguments, written)
        for other, source in zip(arguments[1:], written[1:], strict=True):
            _check_can_match(arguments[0], other, source.position)
    elif op != "IS NULL":
        _expect("number", arguments, written)
        return replace(typed, op=_arithmetic_op(typed, written[-1].position), type="number")
    return _membership(*arguments) if op == "IN" else replace(typed, type="boolean")


def _check_can_match(first: Formula, second: Formula, position: int | None) -> None:
    if not (first.type and second.type):
        raise FormulaError("A comparison with NULL never holds. Use IS NULL.", position)
    fewer, more = sorted((first, second), key=lambda x: (x.op != "literal", len(x.choices)))
    if more.names and more.choices and not any(x in more.choices for x in fewer.choices):
        known = listed(map(quoted, more.choices))
        raise FormulaError(f"{quoted(fewer.choices[0])} is not one of {known}.", position)


def _arithmetic_op(node: Formula, position: int | None) -> str:
    """Checks the last argument of the operations that restrict it."""
    last = node.arguments[-1]
    constant = last.value if last.op == "literal" else None
    if node.op == "ROUND" and constant not in range(-_MOST_PLACES, _MOST_PLACES + 1):
        message = f"ROUND takes a whole number of places, from -{_MOST_PLACES} to {_MOST_PLACES}."
        raise FormulaError(message, position)
    if node.op in ("POWER", "PAYMENT", "PRINCIPAL") and abs(constant or 0) > limits.EXPONENT:
        message = f"An exponent or a number of periods is at most {limits.EXPONENT:,}."
        raise FormulaError(message, position)
    if node.op == "/" and constant == 0:
        raise FormulaError("This divides by zero.", position)
    return SIGNED_QUOTIENT if node.op == "/" and constant else node.op


def _membership(subject: Formula, *items: Formula) -> Formula:
    """A list of constants is one node, however long."""
    if all(x.op == "literal" and x.is_as_written for x in items):
        return Formula("IN", (subject,), tuple(x.value for x in items), "boolean")
    tests = (folded(Formula("=", (subject, x), type="boolean")) for x in items)
    return Formula("OR", tuple(tests), type="boolean")
