"""Parses a formula's text with sqlglot, and converts only the allowed nodes to the tree."""

import re
from fractions import Fraction
from typing import Any, ClassVar

from sqlglot import ParseError, Parser, TokenError, Tokenizer, TokenType, exp

from service.domain import limits
from service.domain.formulas.tree import Formula, FormulaError, literal
from service.domain.text import quoted

_KEYWORDS = "AND OR NOT IN BETWEEN IS NULL TRUE FALSE CASE WHEN THEN ELSE END <= >= <> !="
_SIGNS = "+-*/<>=(),."
_ARITHMETIC = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/"}
_COMPARISONS = {exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">=", exp.EQ: "=", exp.NEQ: "!="}
_NUMBER = re.compile(r"(0|[1-9][0-9]*)(\.[0-9]*)?([eE][-+]?[0-9]{1,2})?")
_THOUSANDS = re.compile(r"[0-9],[0-9]{3}(?![0-9])")


class _Tokenizer(Tokenizer):
    """Knows no other keywords, so that a field may be called `date` or `limit`."""

    KEYWORDS: ClassVar[dict[str, TokenType]] = {x: Tokenizer.KEYWORDS[x] for x in _KEYWORDS.split()}


class _Parser(Parser):
    """Knows no functions, so that it leaves each call's name and arguments as they were written."""

    FUNCTIONS: ClassVar[dict[str, Any]] = {}
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {}
    NO_PAREN_FUNCTION_PARSERS: ClassVar = {"CASE": Parser.NO_PAREN_FUNCTION_PARSERS["CASE"]}


_ALLOWED_TOKENS = {
    *(TokenType.VAR, TokenType.IDENTIFIER, TokenType.NUMBER, TokenType.STRING),
    *_Tokenizer.KEYWORDS.values(),
    *(Tokenizer.SINGLE_TOKENS[sign] for sign in _SIGNS),
}


def parse(text: str) -> Formula:
    """The result's names and types are not checked yet."""
    try:
        tokens = _Tokenizer().tokenize(text)
    except TokenError:
        start = max(map(text.rfind, ("'", '"', "/*")))
        raise FormulaError("This quote or comment is never closed.", start) from None
    _check_tokens(tokens, text)
    try:
        [parsed] = _Parser().parse_into(exp.Condition, tokens, text)
    except ParseError as error:
        place = error.errors[0]["line"], error.errors[0]["col"]
        token = next((x for x in tokens if (x.line, x.col) == place), tokens[-1])
        message = f"Something is missing or out of place at {quoted(token.text)}."
        if token.text.upper() in _KEYWORDS.split() and token.text.islower():
            message += " If that is a field's name, put it in double quotes."
        raise FormulaError(message, token.start) from None
    except RecursionError:
        raise _too_deep(0) from None
    if (formula := _converted(parsed, 1)).size > limits.FORMULA_SIZE:
        raise FormulaError(f"A formula has at most {limits.FORMULA_SIZE:,} parts.", 0)
    return formula


def _too_deep(position: int) -> FormulaError:
    return FormulaError(f"A formula is at most {limits.FORMULA_DEPTH} operations deep.", position)


def _check_tokens(tokens: list[Any], text: str) -> None:
    """Refuses what sqlglot would skip or forgive, because it may not be what the writer meant."""
    if not tokens:
        raise FormulaError("The formula is empty.", 0)
    # For each open bracket or CASE, the word before it and its position.
    opened: list[tuple[str, int]] = []
    for before, token in zip([tokens[0], *tokens], tokens, strict=False):
        kind, at = token.token_type, token.start
        if token.comments:
            raise FormulaError("A formula has no comments, and -- or /* would start one.", at)
        if kind not in _ALLOWED_TOKENS:
            hint = {"%": " Write 5% as 0.05.", "^": " Use POWER(x, n)."}.get(token.text, "")
            raise FormulaError(f"{quoted(token.text)} is not allowed in a formula.{hint}", at)
        if kind in (TokenType.COMMA, TokenType.R_PAREN) and before.token_type in (
            TokenType.COMMA,
            TokenType.L_PAREN,
        ):
            raise FormulaError("A value is missing here.", at)
        takes_any_number = opened and opened[-1][0] in ("LEAST", "GREATEST", "COALESCE")
        if takes_any_number and before.text.isdigit() and _THOUSANDS.match(text, at - 1):
            message = "Write a number without commas. Between two numbers, put a space after it."
            raise FormulaError(message, at)
        if kind in (TokenType.L_PAREN, TokenType.CASE):
            opened.append((before.text.upper(), at))
        elif kind in (TokenType.R_PAREN, TokenType.END) and opened:
            opened.pop()
        if len(opened) > limits.FORMULA_NESTING:
            raise FormulaError(f"Brackets and CASE nest at most {limits.FORMULA_NESTING} deep.", at)
    if opened:
        raise FormulaError("This bracket or CASE is never closed.", opened[-1][1])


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
            return inner(node.this)
        case exp.Null():
            return literal(None, at)
        case exp.Boolean() | exp.Literal(is_string=True):
            return literal(node.this, at)
        case exp.Literal() if _NUMBER.fullmatch(node.this):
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
        # Databases disagree on what a = b IS NULL means.
        if any(isinstance(x, exp.Predicate | exp.Not) for x in (node.left, node.right)):
            raise FormulaError("Join two comparisons with AND or OR, or put one in brackets.", at)
        return call(op, node.left, node.right)
    if op := _ARITHMETIC.get(type(node)):
        return call(op, node.left, node.right)
    raise FormulaError("This is not a number, a name or an operation that formulas have.", at)
