"""The cut-off table and the back-test, as charts."""

from collections.abc import Callable, Iterator

import numpy as np
from markupsafe import Markup

from service.domain.oversight.backtest import Backtest
from service.domain.oversight.cutoffs import Cutoffs
from service.learning.terms import plain
from service.reports.charts import Axis, Link, Series, line_chart, share_axis
from service.reports.wording import period

# The style sheet has this many hues.
_MOST_VINTAGES = 8
# A smaller month's interval would flatten all the others.
_LEAST_FOR_AN_INTERVAL = 20


def cutoff_charts(found: Cutoffs, address_of: Callable[[float], str] | None) -> Iterator[Markup]:
    """`address_of` gives the page that a click on a cut-off leads to."""
    items, best, kept = found.items, found.best, share_axis("Loans kept")
    links = [
        Link(address_of(x.decline_above), f"Decline above {plain(x.decline_above)}")
        for x in items
        if address_of
    ]
    unit = "lines" if found.loans_without_line == found.loans else found.currency
    profits = [
        Series("Each cut-off", [(x.approval_rate, x.profit) for x in items], "first dots", links),
        Series(
            "Most profit",
            [(best.approval_rate, best.profit)],
            "second",
            links[items.index(best) :][:1],
        ),
    ]
    yield line_chart("Profit", kept, Axis(f"Profit, {unit}"), profits)
    rates = [
        Series("Predicted", [(x.approval_rate, x.predicted_default_rate) for x in items], "second"),
        Series("Observed", [(x.approval_rate, x.default_rate) for x in items], "first dots", links),
    ]
    yield line_chart(
        "Defaults among the loans kept",
        kept,
        share_axis(f"Default rate {period(found.horizon_months)}"),
        rates,
    )


def backtest_charts(found: Backtest, lead: str = "") -> list[Markup]:
    return [*_by_month(found, lead), *_vintages(found, lead)]


def _vintages(found: Backtest, lead: str) -> Iterator[Markup]:
    drawn = [x for x in found.vintages if len(x.curve) > 1][-_MOST_VINTAGES:]
    if lines := [
        Series(x.quarter, [(p.months_on_book, p.default_rate) for p in x.curve], f"hue{number}")
        for number, x in enumerate(drawn)
    ]:
        axes = Axis("Months on book", least_step=1), share_axis("Cumulative default rate")
        note = f"A line for each quarter of origination, up to the newest {_MOST_VINTAGES}."
        yield line_chart(f"{lead}Vintage curves", *axes, lines, note)


def _by_month(found: Backtest, lead: str) -> Iterator[Markup]:
    def series(name: str, key: str, style: str, least_loans: int = 1) -> Series:
        points = [
            (float(np.datetime64(month.month).astype(int)), rate)
            for month in found.by_month
            if (rate := getattr(month, key)) is not None and month.loans >= least_loans
        ]
        return Series(name, points, style)

    lines = [
        series("95% interval", "observed_high", "guide dashed", _LEAST_FOR_AN_INTERVAL),
        series("", "observed_low", "guide dashed", _LEAST_FOR_AN_INTERVAL),
        series("Predicted", "predicted_rate", "second"),
        series("Observed", "observed_rate", "first dots"),
    ]
    if len(found.by_month) < 2 or not lines[-1].points:
        return
    months = Axis("Month of decision", lambda x: str(np.datetime64(round(x), "M")), least_step=1)
    drawn = [line for line in lines if line.points]
    yield line_chart(
        f"{lead}Predicted against observed",
        months,
        share_axis("Default rate so far"),
        drawn,
        "Recent months are low because their loans are unseasoned.",
    )
