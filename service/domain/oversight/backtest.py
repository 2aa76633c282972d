"""The risk that recorded decisions predicted, against the defaults that followed."""

from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from service.domain.book.maturity import USUAL_MONTHS, maturity
from service.domain.oversight.monitoring import Alarm
from service.domain.structs import recast
from service.learning import metrics
from service.learning.arrays import Floats, Ints, Mask

ALARM_CODES = ("more_defaults", "fewer_defaults")
# Many groups are tested, so an alarm takes three standard deviations. It also takes a gap of a
# tenth, because on a large book any model is off by more than chance.
_ALARM_DEVIATIONS, _ALARM_GAP = 3, 0.1


class Forecast(Struct, frozen=True):
    """The part of a stored decision that is held against its outcome."""

    credit_line: float | None
    default_probability: float | None = None
    grade: str | None = None


class DecidedLoan(NamedTuple):
    version: int
    decided_on: str
    defaulted: bool
    known_on: str | None
    forecast: Forecast
    # Whether the final decision was an approval.
    is_granted: bool = True


class BacktestFigures(Struct, frozen=True):
    loans: int
    defaults: int
    predicted_rate: float | None
    observed_rate: float | None
    # Its 95% interval, by Wilson's method.
    observed_low: float | None
    observed_high: float | None
    auc: float | None
    # Under a horizon in months these are not among `loans`. With none they are.
    young_loans: int
    young_defaults: int
    # Over a tenth of `loans` are young, or all were left out, so the rate is not known yet.
    too_young: bool
    alarm: bool


class VersionFigures(BacktestFigures, frozen=True):
    model_version: int


class GradeFigures(BacktestFigures, frozen=True):
    grade: str


class MonthFigures(BacktestFigures, frozen=True):
    month: str


class Backtest(BacktestFigures, frozen=True):
    by_version: tuple[VersionFigures, ...]
    by_grade: tuple[GradeFigures, ...]
    by_month: tuple[MonthFigures, ...]
    alarms: tuple[Alarm, ...]
    # The loans that a version with no risk model decided. They count only where no others do.
    without_probability: int
    # The final approvals that have no outcome. If those are the sound ones, the rate is too high.
    without_outcome: int
    # The outcomes of applications that were not finally approved. They are among `loans`.
    not_granted: int
    # Those that came after the horizon, and so count as good loans.
    late_defaults: int


@dataclass(frozen=True)
class _Loans:
    probabilities: Floats
    is_bad: Mask
    is_young: Mask
    counts: Mask
    is_granted: Mask

    def take(self, rows: Mask | Ints) -> "_Loans":
        return _Loans(*(getattr(self, field.name)[rows] for field in fields(self)))

    def gap(self) -> int:
        """1 if there are clearly more defaults than predicted, -1 if clearly fewer, else 0."""
        if not len(self.is_bad) or np.isnan(rate := float(self.probabilities.mean())):
            return 0
        defaults, loans = int(self.is_bad.sum()), len(self.is_bad)
        distance = metrics.surprise(defaults, loans, rate)
        is_wide = abs(defaults / loans - rate) > _ALARM_GAP * rate
        return int(np.sign(distance)) if is_wide and abs(distance) > _ALARM_DEVIATIONS else 0

    def alarm(self, name: str) -> Alarm | None:
        """A young loan may still default. So it can show that a group is worse, never better."""
        # Where none of the others defaulted, they never had a loan, and must not dilute the rate.
        real = self if self.is_bad[~self.is_granted].any() else self.take(self.is_granted)
        mature = real.take(~real.is_young)
        for loans, ways in ((mature, (1, -1)), (real, (1,))):
            if (way := loans.gap()) in ways:
                which = " that have run their time" * bool(loans is mature and real.is_young.any())
                detail = (
                    f"{name[0].upper() + name[1:]}: {loans.is_bad.mean():.1%} of "
                    f"{len(loans.is_bad):,} loans{which} defaulted, against "
                    f"{loans.probabilities.mean():.1%} predicted."
                )
                return Alarm(ALARM_CODES[way < 0], None, detail, group=name)
        return None


def _figures(loans: _Loans, name: str, alarms: list[Alarm]) -> BacktestFigures:
    if (has_forecast := ~np.isnan(loans.probabilities)).any():
        loans = loans.take(has_forecast)
    if alarm := loans.alarm(name):
        alarms.append(alarm)
    counted = loans.take(loans.counts)
    size, defaults = len(counted.is_bad), int(counted.is_bad.sum())
    low, high = metrics.wilson(defaults, size) if size else (None, None)
    is_scored = has_forecast.any()
    return BacktestFigures(
        loans=size,
        defaults=defaults,
        predicted_rate=metrics.mean(counted.probabilities) if is_scored else None,
        observed_rate=metrics.mean(counted.is_bad),
        observed_low=low,
        observed_high=high,
        auc=metrics.ranking(counted.probabilities, counted.is_bad)[0] if is_scored else None,
        young_loans=int(loans.is_young.sum()),
        young_defaults=int((loans.is_young & loans.is_bad).sum()),
        too_young=bool(counted.is_young.sum() > size / 10 if size else loans.is_young.any()),
        alarm=bool(alarm),
    )


def _groups(keys: Ints) -> Iterator[tuple[int, Mask]]:
    return ((key, keys == key) for key in np.unique(keys).tolist())


def backtest(
    decided: Iterable[DecidedLoan], months_of: Callable[[int], int | None], without_outcome: int
) -> Backtest:
    """`months_of` gives a version's horizon, or None if every outcome counts."""
    wholes, chances, dates = array("q"), array("d"), bytearray()
    grade_numbers: dict[str | None, int] = {None: 0}
    for version, decided_on, defaulted, known_on, forecast, is_granted in decided:
        grade = grade_numbers.setdefault(forecast.grade, len(grade_numbers))
        wholes.extend((version, grade, months_of(version) or 0, defaulted, is_granted))
        chances.append(np.nan if (x := forecast.default_probability) is None else x)
        dates += (decided_on + (known_on or "NaT").ljust(10, "\0")).encode()
    versions, grades, horizons, defaults, granted = np.array(wholes, np.intp).reshape(-1, 5).T
    days, known = np.frombuffer(dates, "S10").astype("datetime64[D]").reshape(-1, 2).T
    has_horizon = horizons > 0
    is_late, is_young = maturity(
        days, known, defaults > 0, np.where(has_horizon, horizons, USUAL_MONTHS)
    )
    is_bad = (defaults > 0) & ~(has_horizon & is_late)
    loans = _Loans(np.array(chances), is_bad, is_young, ~(has_horizon & is_young), granted > 0)

    alarms: list[Alarm] = []
    whole = _figures(loans, "all loans", alarms)
    by_version = [
        recast(_figures(loans.take(rows), f"version {n}", alarms), VersionFigures, model_version=n)
        for n, rows in _groups(versions)
    ]
    safest_first = sorted(
        (loans.probabilities[rows].mean(), name, rows)
        for name, number in grade_numbers.items()
        if name and (rows := grades == number).any()
    )
    by_grade = [
        recast(_figures(loans.take(rows), f"grade {name}", alarms), GradeFigures, grade=name)
        for _, name, rows in safest_first
    ]
    by_month = [
        recast(_figures(loans.take(rows), month, alarms), MonthFigures, month=month)
        for number, rows in _groups(days.astype("datetime64[M]").astype(np.intp))
        if (month := str(np.datetime64(number, "M")))
    ]
    if len(by_version) == 1:
        # The one version's figures are those of all loans.
        alarms = [x for x in alarms if x.group != f"version {by_version[0].model_version}"]
    return recast(
        whole,
        Backtest,
        by_version=tuple(by_version),
        by_grade=tuple(by_grade),
        by_month=tuple(by_month),
        alarms=tuple(alarms),
        without_probability=int(np.isnan(loans.probabilities).sum()),
        without_outcome=without_outcome,
        not_granted=int((granted == 0).sum()),
        late_defaults=int((has_horizon & is_late).sum()),
    )
