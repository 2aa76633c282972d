"""A comparison of two versions, as tables."""

from collections.abc import Callable, Iterator
from functools import partial

from service.domain.checks import Json
from service.domain.versions.changes import changes
from service.reports.version_tables import policy_table
from service.reports.wording import NOTHING, Table, count, decimal, percent, rough_money


def _ranged(figure: Json | None, show: Callable[[float], str]) -> str:
    if not figure:
        return NOTHING
    if figure["low"] == figure["high"] == 0:
        return "none"
    return f"{show(figure['value'])} ({show(figure['low'])} to {show(figure['high'])})"


def _agreement(comparison: Json, names: list[str]) -> Iterator[Table]:
    amount = partial(rough_money, currency=comparison["currency"])
    rows = []
    for model, ranged, title, show, single, single_title in (
        ("approval", "error", "Approval error", percent, "auc", "AUC"),
        ("line", "mae", "Line MAE", amount, "r2", "Line R²"),
    ):
        if figures := comparison["metrics"][model]:
            sides = [figures[side] or {} for side in "ab"]
            change = _ranged(figures["difference"], partial(show, sign="+"))
            rows.append([title, *(_ranged(side.get(ranged), show) for side in sides), change])
            rows.append([single_title, *(decimal(side.get(single)) for side in sides), ""])
    if rows:
        note = f"In brackets, 95% intervals. {comparison['caveat']}"
        yield Table("Agreement with officers", ("", *names, "Change"), rows, note)


def _flips(title: str, found: Json, names: list[str], currency: str) -> Iterator[Table]:
    if not found["rows"]:
        yield Table(title, (), [], "There are none.")
        return
    a, b = found["decisions"]["a"], found["decisions"]["b"]
    rows = [
        [name.capitalize(), count(a[name]), count(b[name]), f"{b[name] - a[name]:+,}"] for name in a
    ]
    total = found["total_line"]
    granted = [rough_money(total[side], currency) for side in "ab"]
    rows.append(["Total line granted", *granted, rough_money(total["change"], currency, "+")])
    moves = [f"{n:,} from {move.replace('_', ' ')}" for move, n in found["flips"].items() if n]
    note = f"Flips: {', '.join(moves)}." if moves else "No decision flips."
    yield Table(f"{title} ({found['rows']:,})", ("", *names, "Change"), rows, note)


def change_table(before: Json, after: Json) -> Table:
    rows = [
        (f"Fields {kind.replace('_', ' ')}", "", ", ".join(names))
        for kind, names in changes(before, after)["fields"].items()
        if names
    ]
    old, new = ({row[0]: row[1] for row in policy_table(v).rows} for v in (before, after))
    rows += [
        (title, old.get(title, NOTHING), new.get(title, NOTHING))
        for title in old | new
        if old.get(title) != new.get(title)
    ]
    headers = ("", f"Version {before['version']}", f"Version {after['version']}")
    return Table(
        "Changes to fields and policy", headers, rows, "" if rows else "There are none.", 3
    )


def comparison_tables(comparison: Json, before: Json, after: Json) -> Iterator[Table]:
    names = [f"Version {comparison[side]}" for side in "ab"]
    currency = comparison["currency"]
    yield change_table(before, after)
    yield from _agreement(comparison, names)
    yield from _flips("Records that neither trained on", comparison["records"], names, currency)
    yield from _flips("Recent requests", comparison["requests"], names, currency)
    for model, weights in comparison["changes"]["weights"].items():
        rows = [
            [term, *(NOTHING if weight is None else f"{weight:+.4g}" for weight in change.values())]
            for term, change in weights.items()
        ]
        if rows:
            yield Table(f"Changed {model} weights", ("Term", *names), rows)
