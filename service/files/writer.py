"""CSV that is safe to open in a spreadsheet, and that the reader takes back unchanged."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from service.domain.book.records import canonical
from service.domain.deciding.prediction import Prediction
from service.files.cells import guarded

ANSWER_COLUMNS = (
    "decision",
    "credit_line",
    "currency",
    "reasons",
    "warnings",
    "approval_score",
    "approval_probability",
    "line_estimate",
    "model_version",
)


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        text = str(canonical(value))
        # 1.125 could be read as 1,125, and 1.1250 cannot.
        return text + "0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text
    return guarded(str(value))


def as_written(cell: Any) -> Any:
    """An input cell for copying to the output: only what could be a formula needs a guard."""
    is_harmless = isinstance(cell, str) and re.fullmatch(r" *(-[0-9][0-9.,]*|[^-+=@\s].*)?", cell)
    return _Verbatim(cell) if is_harmless else cell


class _Verbatim(str):
    __slots__ = ()


def csv_text(pages: Iterable[Iterable[Sequence[Any]]]) -> Iterator[str]:
    for rows in pages:
        text = io.StringIO()
        csv.writer(text).writerows(
            [value if type(value) is _Verbatim else _cell(value) for value in row] for row in rows
        )
        yield text.getvalue()


def answer_cells(answer: Prediction) -> list[object]:
    joined = {
        "reasons": "; ".join(reason.text for reason in answer.reasons) or None,
        "warnings": " ".join(warning.detail for warning in answer.warnings) or None,
    }
    return [joined.get(name, getattr(answer, name)) for name in ANSWER_COLUMNS]


def explanation_cells(answer: Prediction) -> dict[str, object]:
    """What `explain` adds to an answer, by column. A version always gives the same columns."""
    if not (contributions := answer.contributions):
        return {}
    changes = (f"{x.field} {x.value}: {x.decision}" for x in answer.would_change or ())
    cells: dict[str, object] = {"would_change": "; ".join(changes) or None}
    for model, parts in (("approval", contributions.approval), ("line", contributions.line)):
        if parts:
            cells[f"{model} base"] = parts.base
            cells |= {f"{model} from {name}": part for name, part in parts.fields.items()}
    return cells
