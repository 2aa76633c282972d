"""The cut-off table and the back-test, as tables."""

from collections.abc import Iterator, Mapping, Sequence

from service.domain.oversight.backtest import Backtest, BacktestFigures
from service.domain.oversight.cutoffs import Cutoffs
from service.domain.oversight.vintages import Vintage
from service.domain.warnings import RISK_CAVEAT
from service.learning.terms import plain
from service.reports.wording import NOTHING, Table, count, decimal, percent, period, rough_money

_VINTAGE_MONTHS = (3, 6, 9, 12, 18, 24, 36, 48, 60)


def _amount(found: Cutoffs, amount: float) -> str:
    """With no recorded lines, an amount is a number of lines and in no currency."""
    if found.loans_without_line == found.loans:
        return f"{amount:z,.1f}"
    return rough_money(amount, found.currency)


def cutoff_table(found: Cutoffs) -> Table:
    rows = [
        (
            plain(x.decline_above),
            "most profit" * (x is found.best),
            *map(percent, (x.approval_rate, x.default_rate, x.predicted_default_rate)),
            *(_amount(found, amount) for amount in (x.total_line, x.profit)),
            decimal(x.worst_impact_ratio),
        )
        for x in found.items
    ]
    headers = ["Decline above", "", "Approval rate", "Default rate", "Predicted"]
    headers += ["Total line", "Profit", "Worst impact ratio"]
    which = "training loans, which flatter the model" if found.in_sample else "held-out loans"
    note = (
        f"On {found.loans:,} {which}. A good loan earns {found.margin:g} times its line, and a "
        f"default loses {found.loss_rate:g} times it. The approval rate is the share of these "
        f"loans that is kept. Rates and losses count defaults {period(found.horizon_months)}."
    )
    if found.loans_without_line:
        note += f" {found.loans_without_line:,} loans have no recorded line, and get a line of 1."
    title = f"Cut-offs of version {found.model_version}"
    return Table(title, headers, rows, f"{note} {RISK_CAVEAT}", text_columns=2)


def best_cutoff(found: Cutoffs) -> str:
    best, everyone = found.best, found.items[-1]
    if best.profit <= 0:
        return "At this margin and loss rate, no cut-off makes a profit."
    if best is everyone:
        return f"Keeping every loan earns most: {_amount(found, best.profit)}."
    return (
        f"Declining above {plain(best.decline_above)} earns most: {_amount(found, best.profit)}, "
        f"against {_amount(found, everyone.profit)} for keeping every loan. "
        f"It keeps {percent(best.approval_rate)} of them."
    )


def _observed(x: BacktestFigures) -> tuple[str, str]:
    """Returns the rate and its interval. For unseasoned loans, both are worded as lower bounds."""
    if not x.loans:
        return NOTHING, NOTHING
    rate, low = percent(x.observed_rate), percent(x.observed_low)
    if x.too_young:
        return f"{rate} so far", f"{low} or more"
    return rate, f"{low} to {percent(x.observed_high)}"


def _backtest_table(title: str, groups: Mapping[str, BacktestFigures], note: str = "") -> Table:
    rows = [
        (
            name,
            "alarm" if x.alarm else "too early to tell" * x.too_young,
            count(x.loans),
            count(x.defaults),
            percent(x.predicted_rate),
            *_observed(x),
            decimal(x.auc),
            count(x.young_loans),
        )
        for name, x in groups.items()
    ]
    headers = ("", "", "Loans", "Defaults", "Predicted", "Observed", "95% interval", "AUC")
    return Table(title, (*headers, "Unseasoned"), rows, note, text_columns=2)


def backtest_tables(found: Backtest, title: str = "Back-test") -> Iterator[Table]:
    notes = [
        "The observed rate is for the time that the loans have run so far. So is the predicted "
        "rate, once enough loans show when defaults come. Until then it is the risk over the whole "
        "performance window, or the lifetime risk for a version with none. An unseasoned loan may "
        "still default, so it can raise an alarm but never counts as safe."
        if found.by_version
        else "No loan that this service granted has an outcome. Imported loans are not back-tested."
    ]
    notes += [
        f"Version {x.model_version} counts defaults {period(x.horizon_months)}."
        for x in found.by_version
    ]
    counts = {
        "Loans decided with no risk model": found.without_probability,
        "Approvals with no outcome, which are left out": found.without_outcome,
        "Outcomes with no final approval, which are left out": found.not_granted,
        "Defaults among those": found.not_granted_defaults,
        "Defaults after the performance window, taken as good loans": found.late_defaults,
    }
    notes += [f"{label}: {number:,}." for label, number in counts.items() if number]
    by_version = {f"Version {x.model_version}": x for x in found.by_version}
    whole = {"All loans": found} if by_version else {}
    yield _backtest_table(title, whole | by_version, " ".join(notes))
    if found.by_grade:
        yield _backtest_table(f"{title} by grade", {x.grade: x for x in found.by_grade})
    if found.by_month:
        yield _backtest_table(f"{title} by month of decision", {x.month: x for x in found.by_month})
    if any(len(x.curve) > _VINTAGE_MONTHS[0] for x in found.vintages):
        yield _vintage_table(f"{title} by vintage", found.vintages)


def _vintage_table(title: str, vintages: Sequence[Vintage]) -> Table:
    oldest = max(len(x.curve) for x in vintages) - 1
    ages = [months for months in _VINTAGE_MONTHS if months <= oldest]
    rows = [
        (
            x.quarter,
            *map(count, (x.loans, x.defaults)),
            *(percent(x.curve[n].default_rate) if n < len(x.curve) else NOTHING for n in ages),
        )
        for x in vintages
    ]
    headers = ("Granted in", "Loans", "Defaults", *(f"{months} months" for months in ages))
    return Table(title, headers, rows, "The cumulative default rate, by months on book.")
