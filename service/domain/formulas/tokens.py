"""Splits a formula's text with sqlglot, and refuses what sqlglot's parser would skip or forgive."""

import re
from itertools import pairwise
from typing import ClassVar

from sqlglot import Token, TokenError, Tokenizer, TokenType

from service.domain import limits
from service.domain.formulas.tree import FormulaError
from service.domain.text import quoted

_KEYWORDS = "AND OR NOT IN BETWEEN IS NULL TRUE FALSE CASE WHEN THEN ELSE END <= >= <> !="
_NAMES = {TokenType.VAR, TokenType.IDENTIFIER}
_VALUES = _NAMES | {TokenType[x] for x in ("NUMBER", "STRING", "NULL", "TRUE", "FALSE")}
_OPENING, _CLOSING = {TokenType.L_PAREN, TokenType.CASE}, {TokenType.R_PAREN, TokenType.END}
_NUMBER = re.compile(r"(0|[1-9][0-9]*)(\.[0-9]*)?([eE][-+]?[0-9]{1,2})?")
_CASE = re.compile(r"(WHEN THEN )+(ELSE )?END")
_TESTS = ("EQ", "NEQ", "LT", "LTE", "GT", "GTE", "IS", "IN", "BETWEEN")
_JOINTS = ("AND", "OR", "COMMA", "WHEN", "THEN", "ELSE")
_HINTS = {
    "%": " Write 5% as 0.05.",
    "^": " Use POWER(x, n).",
    "**": " Use POWER(x, n).",
    "==": " Use =.",
    ";": " Write one expression.",
    "SELECT": " It reads only this application's fields.",
    "WHERE": " Write only the condition.",
    "LIKE": " Use IN, with the category's values.",
    **dict.fromkeys(("=>", "≥"), " Use >=."),
    **dict.fromkeys(("=<", "≤"), " Use <=."),
    **dict.fromkeys("‘’“”", " Use straight quotes."),
}
TWO_COMPARISONS = "Join two comparisons with AND or OR, or put one in brackets."
_NO_COMMAS = "Write a number as 1000 or 0.5, with no comma. Between two numbers, add a space."


class _Tokenizer(Tokenizer):
    """Knows no other keywords, so that a field may be called `date` or `limit`."""

    KEYWORDS: ClassVar[dict[str, TokenType]] = {x: Tokenizer.KEYWORDS[x] for x in _KEYWORDS.split()}


_ALLOWED = {
    *_VALUES,
    *_Tokenizer.KEYWORDS.values(),
    *(Tokenizer.SINGLE_TOKENS[sign] for sign in "+-*/<>=(),."),
}


def checked_tokens(text: str) -> list[Token]:
    try:
        found = _Tokenizer().tokenize(text)
    except TokenError:
        start = max(map(text.rfind, ("'", '"', "/*", "{#")))
        raise FormulaError("This quote or comment is never closed.", start) from None
    tokens: list[Token] = []
    for token in found:
        # sqlglot splits .5 in two, and would also join a point and a number that stand apart.
        follows_point = tokens and text[tokens[-1].start : token.start] == "."
        if follows_point and token.token_type == TokenType.NUMBER:
            token.text, token.start = f"0.{token.text}", tokens.pop().start
        tokens.append(token)
    ends, starts = [0, *(x.end + 1 for x in tokens)], [*(x.start for x in tokens), len(text)]
    for end, start in zip(ends, starts, strict=True):
        if skipped := text[end:start].lstrip():
            message = "A formula has no comments, and -- or /* would start one."
            raise FormulaError(message, start - len(skipped))
    if not tokens:
        raise FormulaError("The formula is empty.", 0)
    for token in tokens:
        _check_spelling(token, text)
    _check_order(tokens)
    _check_nesting(tokens, text)
    return tokens


def _check_spelling(token: Token, text: str) -> None:
    kind, at = token.token_type, token.start
    if kind == TokenType.NUMBER:
        if not _NUMBER.fullmatch(token.text) or re.match(r"[\w.]", text[token.end + 1 :]):
            if text[:at].endswith(",") and text[at - 2 : at - 1].isdigit():
                raise FormulaError(_NO_COMMAS, at - 1)
            raise FormulaError("Write a number in plain digits, such as 10000 or 0.5.", at)
    elif kind not in _ALLOWED:
        raise _not_allowed(text[at : token.end + 1], at)
    elif kind == TokenType.VAR and (odd := re.search(r"(?i)^(select|where|like)$|\W", token.text)):
        raise _not_allowed(odd[0], at + odd.start())
    elif text[at : at + 2] in _HINTS:
        raise _not_allowed(text[at : at + 2], at)


def _not_allowed(text: str, position: int) -> FormulaError:
    hint = _HINTS.get(text.upper(), "")
    return FormulaError(f"{quoted(text)} is not allowed in a formula.{hint}", position)


def _check_order(tokens: list[Token]) -> None:
    """Values and operators must take turns. sqlglot reads `x BETWEEN 1 2` as if it had its AND."""
    kinds = [None, *(x.token_type for x in tokens), None, None]
    follows_value = False
    for token, before, (after, next_after) in zip(tokens, kinds, pairwise(kinds[2:]), strict=False):
        kind, at, word = token.token_type, token.start, quoted(token.text)
        is_value = kind in _VALUES or kind in _OPENING
        if kind == TokenType.NOT and follows_value:
            if after not in (TokenType.IN, TokenType.BETWEEN):
                raise FormulaError("Here NOT can only start NOT IN or NOT BETWEEN.", at)
            continue
        if follows_value and is_value and (before, kind) != (TokenType.VAR, TokenType.L_PAREN):
            message = f"An operator, a comma or a word such as AND is missing before {word}."
            raise FormulaError(message, at)
        is_prefix = kind in (TokenType.DASH, TokenType.NOT) or (
            (kind, after) == (TokenType.PLUS, TokenType.NUMBER)
            or (before, kind) == (TokenType.CASE, TokenType.WHEN)
        )
        if not (follows_value or is_value or is_prefix):
            hint = " If that is a field's name, put it in double quotes." * token.text.islower()
            raise FormulaError(f"A value is missing before {word}.{hint}", at)
        if kind == TokenType.DOT and not {before, after} <= _NAMES:
            raise FormulaError("A point belongs in a number, or in a name like offer.grade.", at)
        if kind == TokenType.IN and after != TokenType.L_PAREN:
            raise FormulaError("IN takes a list in brackets, such as IN (12, 24).", at)
        tested = next_after if after == TokenType.NOT else after
        if kind == TokenType.IS and tested != TokenType.NULL:
            raise FormulaError("Write IS NULL or IS NOT NULL. To compare values, use =.", at)
        follows_value = kind in _VALUES or kind in _CLOSING
    if not follows_value:
        raise FormulaError(f"A value is missing after {word}.", at)


def _check_nesting(tokens: list[Token], text: str) -> None:
    # For each open bracket or CASE: its function, its token, and the tokens directly in it.
    opened: list[tuple[str, Token, list[Token]]] = []
    outermost: list[Token] = []
    for before, token in zip([tokens[0], *tokens], tokens, strict=False):
        kind, at = token.token_type, token.start
        (opened[-1][2] if opened else outermost).append(token)
        if kind in _OPENING:
            takes_list = before.token_type in (TokenType.VAR, TokenType.IN)
            opened.append((before.text.upper() * takes_list, token, []))
        elif kind in _CLOSING:
            if not opened:
                raise FormulaError(f"{quoted(token.text)} has nothing to close.", at)
            _check_group(*opened.pop(), text)
        if len(opened) > limits.FORMULA_NESTING:
            raise FormulaError(f"Brackets and CASE nest at most {limits.FORMULA_NESTING} deep.", at)
    if opened:
        raise FormulaError("This bracket or CASE is never closed.", opened[-1][1].start)
    _check_group("", None, outermost, text)


def _check_group(function: str, opening: Token | None, inner: list[Token], text: str) -> None:
    kinds = [x.token_type.name for x in inner]
    if opening and opening.token_type == TokenType.CASE:
        if not _CASE.fullmatch(" ".join(x for x in kinds if x in ("WHEN", "THEN", "ELSE", "END"))):
            message = "Write CASE WHEN ... THEN ... ELSE ... END, with a THEN for each WHEN."
            raise FormulaError(message, opening.start)
    elif opening and kinds[-1] == "END":
        raise FormulaError("This bracket is never closed.", opening.start)
    # Databases disagree on what a = b IS NULL means.
    joints = (x for x in inner if x.token_type.name in (*_TESTS, *_JOINTS))
    for first, second in pairwise(joints):
        if first.token_type.name in _TESTS and second.token_type.name in _TESTS:
            raise FormulaError(TWO_COMPARISONS, second.start)
    commas = [x.start for x in inner if x.token_type == TokenType.COMMA]
    # In SQL, LEAST(x, 0,5) has three arguments, but its writer hardly meant that.
    is_spaced = any(text[at + 1].isspace() for at in commas)
    takes_any_number = function in ("LEAST", "GREATEST", "COALESCE")
    for at in commas:
        may_be_thousands = takes_any_number and re.match(r",[0-9]{3}\b", text[at:])
        if (is_spaced or may_be_thousands or not function) and _is_between_digits(at, text):
            raise FormulaError(_NO_COMMAS, at)


def _is_between_digits(comma: int, text: str) -> bool:
    """The digits at the end of a name, as in `x1,5`, do not count."""
    return bool(text[comma + 1].isdigit() and re.search(r"\b[0-9]+$", text[:comma]))
