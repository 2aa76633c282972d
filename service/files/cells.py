"""Cells that hold text, a category or a yes or no, and the spellings of "no value"."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

from service.domain.book.records import canonical
from service.domain.checks import shown, text_fault
from service.domain.schema.fields import Field

_NO_VALUE = {"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "nat", "null", "(null)", "none"}
_NO_VALUE |= {"nil", "-", "--", "–", "—", "?", ".", "\\n", "missing", "(blank)", "unknown"}
TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True)
TRUTHS |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False)
VERDICTS = TRUTHS | dict.fromkeys(("approve", "approved", "accept", "accepted", "granted"), True)
VERDICTS |= dict.fromkeys(("decline", "declined", "reject", "rejected", "denied", "refused"), False)
# No spelling of "no value" has a digit.
_PLAIN_IDS = re.compile(r"(?:(?=[^\n]*\d)\w[\w./-]{0,100}\n)*+")


class BadCell(Exception):
    """Says why, without the value, so that cells with one cause can be counted together."""


def folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def is_no_value(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and cell.strip().lower() in _NO_VALUE)


def guarded(text: str) -> str:
    """Text that neither a spreadsheet nor our own reader will take for anything else."""
    risky = text.lstrip("'")[:1] in ("=", "+", "-", "@") or text != text.strip()
    return "'" + text if risky or is_no_value(text.lstrip("'")) else text


def _text(cell: Any) -> str:
    if not isinstance(cell, str):
        if isinstance(cell, list | dict):
            raise BadCell("Must be a single value.")
        return str(canonical(cell))
    if cell.startswith("'") and guarded(cell[1:]) == cell:
        return cell[1:]
    # Exports write ="00123" to stop Excel from dropping the zeros.
    return match[1] if (match := re.fullmatch(r'="([^"]*)"', cell.strip())) else cell.strip()


def are_plain_ids(cells: Sequence[Any]) -> bool:
    """Whether `read_id` would return every cell as it stands."""
    try:
        joined = "\n".join(cells)
    except TypeError:
        return False
    return joined.count("\n") == len(cells) - 1 and bool(_PLAIN_IDS.fullmatch(joined + "\n"))


def read_id(cell: Any) -> str | None:
    if is_no_value(cell):
        return None
    if fault := text_fault(text := _text(cell)):
        raise BadCell(fault)
    return text


def flag_reader(spellings: dict[str, bool], usual: str) -> Callable[[Any], bool | None]:
    def read(cell: Any) -> bool | None:
        if is_no_value(cell):
            return None
        if (truth := spellings.get(folded(_text(cell)))) is None:
            raise BadCell(f"Must be yes or no, {usual}, or 1 or 0.")
        return truth

    return read


def without_value(fault: str) -> str:
    return re.sub(r", not (?!.*, not ).*\.$", ".", fault)


def category_reader(field: Field) -> Callable[[Any], str | None]:
    alike: dict[str, list[str]] = {}
    for value in field.values:
        alike.setdefault(folded(value), []).append(value)
    # A spreadsheet turns the category "yes" into TRUE, and "1" into 1.0.
    truths = {TRUTHS.get(folded(value)): value for value in field.values}
    is_flag = None not in truths and len(truths) == len(field.values)
    refusal = without_value(field.fault(None) or "")

    def read(cell: Any) -> str | None:
        text = "" if cell is None else _text(cell)
        if text in field.codes:
            return text
        matches = alike.get(folded(text)) or alike.get(re.sub(r"(?<=\d)[.,]0{1,2}$", "", text), [])
        if len(matches) > 1:
            raise BadCell(f"Could be any of {', '.join(map(shown, matches))}.")
        if matches:
            return matches[0]
        if is_no_value(text):
            return None
        if is_flag and folded(text) in TRUTHS and TRUTHS[folded(text)] in truths:
            return truths[TRUTHS[folded(text)]]
        raise BadCell(refusal)

    return read
