"""Compares the risk that was predicted for granted loans with the defaults that followed."""

from array import array
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from service.domain.book.outcomes import Outcome
from service.domain.book.seasoning import LEAST_EXPOSURE, USUAL_MONTHS, Ages, seasoning
from service.domain.decisioning.scorecard import RiskModel
from service.domain.oversight.critical_values import bonferroni
from service.domain.oversight.monitoring import Alarm
from service.domain.oversight.vintages import Vintage, vintages
from service.domain.structs import AnyStruct, copy_as
from service.learning import metrics
from service.learning.arrays import Floats, Ints, Mask

ALARM_CODES = ("more_defaults", "fewer_defaults")


class Forecast(Struct, frozen=True):
    """The part of a stored decision that is compared with its outcome."""

    credit_line: float | None
    default_probability: float | None = None
    grade: str | None = None


class DecidedLoan(NamedTuple):
    version: int
    decided_on: str
    outcome: Outcome
    forecast: Forecast
    # Whether the final decision was an approval.
    is_granted: bool = True
    # The loans outside the period that was asked for still show when defaults come.
    is_in_period: bool = True


class BacktestFigures(Struct, frozen=True):
    """Both rates are for the time that the loans have run so far, within the performance window."""

    loans: int
    defaults: int
    predicted_rate: float | None
    observed_rate: float | None
    # The observed rate's 95% interval, by Wilson's method.
    observed_low: float | None
    observed_high: float | None
    auc: float | None
    # How many of `loans` and of `defaults` are unseasoned.
    young_loans: int
    young_defaults: int
    # Over a tenth of `loans` are unseasoned, so the rates will still rise.
    too_young: bool
    alarm: bool


class VersionFigures(BacktestFigures, frozen=True):
    model_version: int
    # The performance window. None where every default counts.
    horizon_months: int | None


class GradeFigures(BacktestFigures, frozen=True):
    grade: str


class MonthFigures(BacktestFigures, frozen=True):
    month: str


class Backtest(BacktestFigures, frozen=True):
    by_version: tuple[VersionFigures, ...]
    by_grade: tuple[GradeFigures, ...]
    by_month: tuple[MonthFigures, ...]
    alarms: tuple[Alarm, ...]
    # The loans that were decided with no risk model. They count only in a group with no other
    # loans.
    without_probability: int
    # The final approvals with no outcome. If those are good loans, the observed rate is too high.
    without_outcome: int
    # The outcomes of applications that were not finally approved. They are in no other figure.
    not_granted: int
    not_granted_defaults: int
    # The defaults that came after the performance window, and so count as good loans.
    late_defaults: int
    vintages: tuple[Vintage, ...]


class _Loans(NamedTuple):
    probabilities: Floats
    is_bad: Mask
    exposure: Floats
    is_unseasoned: Mask
    # False if the window is shorter than the model's own, and the timing of defaults is unknown.
    is_comparable: Mask
    # Whether `exposure` is known well enough to tell that there are too few defaults.
    is_settled: Mask

    def take(self, rows: Mask | Ints) -> "_Loans":
        return _Loans(*(getattr(self, name)[rows] for name in self._fields))

    @property
    def expected(self) -> Floats:
        return self.probabilities * self.exposure

    def alarm(self, name: str, critical: float) -> Alarm | None:
        """Unseasoned loans can show too many defaults but never too few, as more may yet come."""
        settled = self.take(self.is_settled)
        # The timing can make a first default look impossible, so one is always allowed for.
        for loans, least, signs in ((settled, 0, (1, -1)), (self, 1, (1,))):
            expected = max(float(loans.expected.sum()), least)
            size, defaults = len(loans.is_bad), int(loans.is_bad.sum())
            sign = size and metrics.significant_gap(defaults, size, expected)
            if sign in signs and abs(metrics.z_score(defaults, size, expected / size)) > critical:
                which = " that are seasoned" * (size < len(self.is_bad))
                detail = (
                    f"{name[0].upper() + name[1:]}: {loans.is_bad.mean():.1%} of {size:,} "
                    f"loans{which} defaulted, against {loans.expected.mean():.1%} predicted."
                )
                return Alarm(ALARM_CODES[sign < 0], None, detail, group=name)
        return None


def _figures(loans: _Loans, name: str, critical: float, alarms: list[Alarm]) -> BacktestFigures:
    if is_scored := (has_forecast := ~np.isnan(loans.probabilities)).any():
        loans = loans.take(has_forecast)
    if alarm := loans.alarm(name, critical) if is_scored else None:
        alarms.append(alarm)
    size, defaults = len(loans.is_bad), int(loans.is_bad.sum())
    low, high = metrics.wilson(defaults, size) if size else (None, None)
    return BacktestFigures(
        loans=size,
        defaults=defaults,
        predicted_rate=metrics.mean(loans.expected)
        if is_scored and loans.is_comparable.all()
        else None,
        observed_rate=metrics.mean(loans.is_bad),
        observed_low=low,
        observed_high=high,
        auc=metrics.ranking(loans.probabilities, loans.is_bad, loans.exposure)[0]
        if is_scored
        else None,
        young_loans=int(loans.is_unseasoned.sum()),
        young_defaults=int((loans.is_unseasoned & loans.is_bad).sum()),
        too_young=bool(loans.is_unseasoned.sum() > size / 10),
        alarm=bool(alarm),
    )


def _timing(risk: RiskModel | None, ages: Ages) -> tuple[float, ...]:
    """Returns the model's timing of defaults or, if it has none, an estimate from these loans."""
    if not risk or risk.default_timing:
        return risk.default_timing if risk else ()
    found = seasoning(ages, risk.horizon_months)
    is_long_enough = found and found.horizon_months >= (risk.horizon_months or USUAL_MONTHS)
    return found.timing if found and is_long_enough else ()


def _groups(keys: Ints) -> Iterator[tuple[int, Mask]]:
    return ((key, keys == key) for key in np.unique(keys).tolist())


def backtest(
    decided: Iterable[DecidedLoan],
    risk_of: Callable[[int], RiskModel | None],
    months: int | None,
    without_outcome: int,
) -> Backtest:
    """`risk_of` gives a version's risk model, and `months` may shorten its performance window."""
    integers, probabilities, dates, not_granted = array("q"), array("d"), bytearray(), bytearray()
    grade_numbers: dict[str | None, int] = {None: 0}
    for version, decided_on, outcome, forecast, is_granted, is_in_period in decided:
        if not is_granted:
            not_granted.extend([outcome.defaulted] * is_in_period)
            continue
        grade = grade_numbers.setdefault(forecast.grade, len(grade_numbers))
        integers.extend((version, grade, outcome.defaulted, outcome.is_dated, is_in_period))
        probabilities.append(np.nan if (x := forecast.default_probability) is None else x)
        dates += (decided_on + outcome.known_on + outcome.first_known_on).encode()
    versions, grades, defaults, dated, in_period = np.array(integers, np.intp).reshape(-1, 5).T
    days, known, first = np.frombuffer(dates, "S10").astype("datetime64[D]").reshape(-1, 3).T
    every, asked = Ages.of(days, defaults > 0, known, dated > 0, first), in_period > 0
    ages, versions, grades, days = every.take(asked), versions[asked], grades[asked], days[asked]
    windows: dict[int, int | None] = {}
    is_late, is_unseasoned, is_comparable, is_settled = np.zeros((4, len(days)), bool)
    exposure = np.ones(len(days))
    for number, rows in _groups(versions):
        risk, own = risk_of(number), ages.take(rows)
        horizon, timing = risk.horizon_months if risk else None, _timing(risk, every)
        windows[number] = window = min(filter(None, (months, horizon)), default=None)
        is_late[rows] = own.is_late(window)
        is_unseasoned[rows] = own.follow_up < (window or USUAL_MONTHS)
        if timing:
            run = np.minimum(own.follow_up, window or np.inf)
            exposure[rows] = np.interp(run, range(len(timing)), timing).clip(LEAST_EXPOSURE)
        is_comparable[rows] = bool(timing) or window == horizon
        # If even the oldest loans still default, the lifetime risk has not fully shown yet.
        is_still_rising = bool(not horizon and timing and timing[len(timing) * 3 // 4] < 0.9)
        is_settled[rows] = ~is_unseasoned[rows] & is_comparable[rows] & (not is_still_rising)
    loans = _Loans(
        np.array(probabilities)[asked],
        ages.defaulted & ~is_late,
        exposure,
        is_unseasoned,
        is_comparable,
        is_settled,
    )

    alarms: list[Alarm] = []
    cohorts = days.astype("datetime64[M]").astype(np.intp)
    tests = 1 + sum(len(np.unique(x)) for x in (versions, grades[grades > 0], cohorts))
    critical = bonferroni(2 * tests)

    def figures(kind: type[AnyStruct], rows: Mask, name: str, **keys: object) -> AnyStruct:
        return copy_as(_figures(loans.take(rows), name, critical, alarms), kind, **keys)

    whole = _figures(loans, "all loans", critical, alarms)
    by_version = [
        figures(VersionFigures, rows, f"version {n}", model_version=n, horizon_months=windows[n])
        for n, rows in _groups(versions)
    ]
    safest_first = sorted(
        (loans.probabilities[rows].mean(), name, rows)
        for name, number in grade_numbers.items()
        if name and (rows := grades == number).any()
    )
    by_grade = [figures(GradeFigures, rows, f"grade {x}", grade=x) for _, x, rows in safest_first]
    by_month = [
        figures(MonthFigures, rows, month, month=month)
        for number, rows in _groups(cohorts)
        if (month := str(np.datetime64(number, "M")))
    ]
    if len(by_version) == 1:
        # The one version's figures are those of all loans.
        alarms = [x for x in alarms if x.group != f"version {by_version[0].model_version}"]
    return copy_as(
        whole,
        Backtest,
        by_version=tuple(by_version),
        by_grade=tuple(by_grade),
        by_month=tuple(by_month),
        alarms=tuple(alarms),
        without_probability=int(np.isnan(loans.probabilities).sum()),
        without_outcome=without_outcome,
        not_granted=len(not_granted),
        not_granted_defaults=sum(not_granted),
        late_defaults=int(is_late.sum()),
        vintages=vintages(days, ages),
    )
