"""Parses a formula's text with sqlglot, and converts only the allowed nodes to the tree."""

from fractions import Fraction
from typing import Any, ClassVar

from sqlglot import ParseError, Parser, TokenType, exp

from service.domain import limits
from service.domain.formulas.tokens import TWO_COMPARISONS, checked_tokens
from service.domain.formulas.tree import Formula, FormulaError, literal
from service.domain.text import quoted

_ARITHMETIC = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/"}
_COMPARISONS = {exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">=", exp.EQ: "=", exp.NEQ: "!="}


class _Parser(Parser):
    """Knows no functions, so that it leaves each call's name and arguments as they were written."""

    FUNCTIONS: ClassVar[dict[str, Any]] = {}
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {}
    NO_PAREN_FUNCTION_PARSERS: ClassVar = {"CASE": Parser.NO_PAREN_FUNCTION_PARSERS["CASE"]}
    # sqlglot notes no position for these.
    PRIMARY_PARSERS: ClassVar = Parser.PRIMARY_PARSERS | {
        TokenType.NULL: lambda _, token: exp.Null().update_positions(token),
        TokenType.TRUE: lambda _, token: exp.true().update_positions(token),
        TokenType.FALSE: lambda _, token: exp.false().update_positions(token),
    }


def parse(text: str) -> Formula:
    """The result's names and types are not checked yet."""
    tokens = checked_tokens(text)
    try:
        [parsed] = _Parser().parse_into(exp.Condition, tokens, text)
    except ParseError as error:
        if isinstance(error.__cause__, RecursionError):
            raise _too_deep(0) from None
        place = error.errors[0]["line"], error.errors[0]["col"]
        token = next((x for x in tokens if (x.line, x.col) == place), tokens[-1])
        message = f"Something is missing or out of place at {quoted(token.text)}."
        raise FormulaError(message, token.start) from None
    if (formula := _converted(parsed, 1)).size > limits.FORMULA_SIZE:
        raise FormulaError(f"A formula has at most {limits.FORMULA_SIZE:,} parts.", 0)
    return formula


def _too_deep(position: int) -> FormulaError:
    return FormulaError(f"A formula is at most {limits.FORMULA_DEPTH} operations deep.", position)


def _converted(node: Any, depth: int) -> Formula:
    at = next((x.meta["start"] for x in node.dfs() if "start" in x.meta), 0)
    if depth > limits.FORMULA_DEPTH:
        raise _too_deep(at)

    def inner(child: Any) -> Formula:
        return child if isinstance(child, Formula) else _converted(child, depth + 1)

    def call(op: str, *children: Any) -> Formula:
        return Formula(op, tuple(map(inner, children)), position=at)

    match node:
        case exp.Paren():
            return _converted(node.this, depth)
        case exp.Null():
            return literal(None, at)
        case exp.Boolean() | exp.Literal(is_string=True):
            return literal(node.this, at)
        case exp.Literal():
            return literal(Fraction(node.this), at)
        case exp.Column():
            return Formula("name", value=".".join(x.name for x in node.parts).lower(), position=at)
        case exp.Anonymous():
            return Formula("call", tuple(map(inner, node.expressions)), node.name, position=at)
        case exp.Neg():
            return call("-", literal(0), node.this)
        case exp.Not():
            return call("NOT", node.this)
        case exp.And() | exp.Or():
            return call(node.key.upper(), *node.flatten(unnest=False))
        case exp.Is() if isinstance(node.expression, exp.Null):
            return call("IS NULL", node.this)
        case exp.In() if node.expressions:
            return call("IN", node.this, *node.expressions)
        case exp.Between() if not node.args.get("symmetric"):
            x = inner(node.this)
            return call("AND", call(">=", x, node.args["low"]), call("<=", x, node.args["high"]))
        case exp.Case() if node.args.get("ifs"):
            subject, branches = node.this and inner(node.this), []
            for when in node.args["ifs"]:
                branches += [call("=", subject, when.this) if subject else when.this]
                branches += [when.args["true"]]
            return call("CASE", *branches, node.args.get("default") or literal(None))
    if op := _COMPARISONS.get(type(node)):
        if any(isinstance(x, exp.Predicate | exp.Not) for x in (node.left, node.right)):
            raise FormulaError(TWO_COMPARISONS, at)
        return call(op, node.left, node.right)
    if op := _ARITHMETIC.get(type(node)):
        return call(op, node.left, node.right)
    raise FormulaError("This is not a number, a name or an operation that formulas have.", at)
