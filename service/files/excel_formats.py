"""Applies an Excel number format, to give a number as the sheet shows it."""

import re
from decimal import ROUND_HALF_UP, Decimal, localcontext
from functools import lru_cache
from itertools import pairwise
from operator import eq, ge, gt, le, lt, ne
from typing import NamedTuple

from service.files.cells import LEAST_INEXACT, Formatted, unambiguous
from service.files.currencies import is_money

# Quoted text, an escaped or padding character, a colour or currency, or a number's placeholders.
_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|General|[.]?[0#?][0#?,.]*(?:E[-+]0+)?|.', re.I)
_PLACEHOLDERS = re.compile(r"General|[.]?[0#?].*", re.I)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)(-?\d+(?:\.\d+)?)\]")
_TESTS = {"<": lt, "<=": le, ">": gt, ">=": ge, "=": eq, "<>": ne}


class _Format(NamedTuple):
    # The literal text before, between and after the runs of placeholders.
    texts: list[str]
    runs: list[str]
    is_percent: bool
    # None where the number is read in full, since its format would hide its size.
    decimals: int | None
    condition: re.Match[str] | None


def _literal(token: str) -> str:
    if token[0] == "[":
        return token[2:-1].partition("-")[0] if token[1:2] == "$" else ""
    return {'"': token[1:-1], "\\": token[1:], "_": "", "*": "", "@": ""}.get(token[0], token)


@lru_cache(256)
def _sections(code: str) -> list[_Format]:
    # openpyxl's own copy of the Accounting format lacks its semicolons.
    tokens = _TOKEN.findall(code.replace("_)_(", "_);_("))
    ends = [at for at, token in enumerate([*tokens, ";"]) if token == ";"]
    return [_parsed(tokens[start + 1 : end]) for start, end in pairwise([-1, *ends])]


def _parsed(tokens: list[str]) -> _Format:
    texts, runs = [""], list[str]()
    for token in tokens:
        if _PLACEHOLDERS.fullmatch(token):
            texts, runs = [*texts, ""], [*runs, token]
        else:
            texts[-1] += _literal(token)
    condition = next(filter(None, map(_CONDITION.fullmatch, tokens)), None)
    if "/" in texts or (runs and runs[-1].endswith(",")):
        # For a fraction or a scale in thousands, only the unit is kept.
        units = [
            x if is_money(x.strip()) or x.strip() == "%" else "" for x in (texts[0], texts[-1])
        ]
        return _Format(units, ["#"], "%" in tokens, None, condition)
    is_in_full = not runs or "e" in runs[-1].lower()
    decimals = None if is_in_full else len(runs[-1].partition(".")[2])
    return _Format(texts, runs, "%" in tokens, decimals, condition)


def _section_for(number: float, code: str) -> _Format | None:
    """Ignores the sections for negatives and zero, which may hide a minus sign or a zero."""
    first, *_ = sections = _sections(code)
    if not first.condition:
        return first if first.runs else None
    for section in sections:
        if not (test := section.condition) or _TESTS[test[1]](number, float(test[2])):
            return section
    return None


def as_shown(number: float, code: str) -> tuple[float | str, bool]:
    """Returns the cell as shown, less thousands separators, and whether the format rounded it."""
    # Excel keeps 15 digits, so 1290.43/3001 is 0.43.
    digits = f"{number:.15g}"
    section = None if code == "General" else _section_for(number, code)
    if not (section and abs(number) < LEAST_INEXACT):
        return float(digits), False
    texts, runs, is_percent, decimals, _ = section
    if not runs:
        return texts[0].strip(), False
    exact = abs(Decimal(digits)).scaleb(2 * is_percent)
    with localcontext(rounding=ROUND_HALF_UP):
        text = format(exact, "f" if decimals is None else f".{decimals}f")
    sign, is_rounded = "-" * (number < 0), Decimal(text) != exact
    whole, point, fraction = text.partition(".")
    padded = whole.zfill("".join(runs).partition(".")[0].count("0"))
    if padded == whole and not "".join(texts).strip():
        return float(sign + text), is_rounded
    # As in 000-00-0000, the digits fill the runs from the right. Commas only group them.
    tail = ""
    for between, run in zip(texts[-2:0:-1], runs[:0:-1], strict=True):
        if between == ",":
            continue
        tail, padded = between + padded[-len(run) :] + tail, padded[: -len(run)]
    body = unambiguous(f"{padded}{tail}.{fraction}") if point else padded + tail
    shown = sign + texts[0].lstrip("+-") + body + texts[-1]
    return (Formatted if point else str)(shown.strip()), is_rounded
