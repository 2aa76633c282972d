"""Numbers and moments in words, and the table that holds them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson

from service.domain.checks import Json

NOTHING = "–"


class Table(NamedTuple):
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    # The columns after these hold figures, and are set to the right.
    text_columns: int = 1


def percent(share: float | None, sign: str = "") -> str:
    return NOTHING if share is None else f"{share:{sign}z.1%}"


def decimal(number: float | None, sign: str = "") -> str:
    return NOTHING if number is None else f"{number:{sign}z,.3f}"


def count(number: int | None) -> str:
    return NOTHING if number is None else f"{number:,}"


def money(amount: float | None, currency: str, sign: str = "") -> str:
    if amount is None:
        return NOTHING
    return f"{amount:{sign},.2f}".removesuffix(".00") + f"\xa0{currency}"


def rough_money(amount: float | None, currency: str, sign: str = "") -> str:
    """For averages and errors, whose cents mean nothing."""
    return money(round(amount) if amount and abs(amount) >= 1 else amount, currency, sign)


def moment(stamp: str | None) -> str:
    return f"{stamp[:10]} {stamp[11:16]}\xa0UTC" if stamp else NOTHING


def value(given: Any) -> str:
    if given is None:
        return NOTHING
    if isinstance(given, bool):
        return "yes" if given else "no"
    if isinstance(given, int | float):
        return f"{given:,.12g}"
    return given if isinstance(given, str) else orjson.dumps(given).decode()


def import_counts(result: Json) -> str:
    names = ("created", "updated", "unchanged", "rejected")
    return ", ".join(f"{result[name]:,} {name}" for name in names) + "."


def headline(version: Json) -> list[str]:
    """A sentence for each of a version's models."""
    sentences = []
    for model, figures in version["metrics"].items():
        if figures:
            side, where = ("out", "holdout") if figures["rows_out"] else ("in", "training records")
            if model == "approval":
                error, baseline = figures[f"error_{side}"], figures[f"baseline_error_{side}"]
                found = f"Approval error on the {where}: {percent(error)}"
                sentences.append(f"{found}, against a baseline of {percent(baseline)}.")
            else:
                sentences.append(
                    f"Credit line R² on the {where}: {decimal(figures[f'r2_{side}'])}."
                )
    return sentences
