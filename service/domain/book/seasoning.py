"""Loans' ages, and their exposure: the share of their risk of default that has had time to show."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from service.learning.arrays import Floats, Mask
from service.learning.survival import DefaultCurve, kaplan_meier

Days = NDArray[np.datetime64]
# If there is no performance window, a loan that has run for fewer months is unseasoned.
USUAL_MONTHS = 12
# A book needs at least this many defaults, and this many good loans, to learn from.
LEAST_LOANS_PER_OUTCOME = 10
# A curve is trusted up to the age that this many loans, or a fifth of a small book, have reached.
_ENOUGH_LOANS = 300
# For a performance window that the analyst has chosen, this many loans are enough.
_ENOUGH_FOR_A_WINDOW = 100
# Every loan has at least this exposure, so that no sum of exposures is zero.
LEAST_EXPOSURE = 1e-6


def _months_after(days: Days, months: NDArray[np.timedelta64]) -> Days:
    """A month after 31 January is the last day of February."""
    first = days.astype("datetime64[M]")
    start, following = ((first + months + n).astype("datetime64[D]") for n in (0, 1))
    into_month = days - first.astype("datetime64[D]")
    return np.asarray(np.minimum(start + into_month, following - np.timedelta64(1, "D")))


def months_between(start: Days, end: Days) -> Floats:
    """Returns the calendar months between the days: never negative, and NaN for a missing day."""
    whole = end.astype("datetime64[M]") - start.astype("datetime64[M]")
    whole -= (_months_after(start, whole) > end).astype("timedelta64[M]")
    last, following = (_months_after(start, whole + n) for n in (0, 1))
    months = whole / np.timedelta64(1, "M") + (end - last) / (following - last)
    return np.asarray(np.maximum(months, 0))


class Ages(NamedTuple):
    """Loans' months on book. The months are NaN for a loan with no date."""

    defaulted: Mask
    # The age at the default, or at the last report of a good loan.
    months: Floats
    # True if the default is known only to have come at or before that age.
    is_upper_bound: Mask
    # The months in which a default would have been seen. They go on after a loan defaults.
    follow_up: Floats
    # Whether the outcome came with an `as_of`.
    is_dated: Mask

    @classmethod
    def of(
        cls, decided: Days, defaulted: Mask, known_on: Days, is_dated: Mask, first_known_on: Days
    ) -> "Ages":
        """The arguments after the first are the members of each loan's `Outcome`."""
        start = decided.astype("datetime64[D]")
        months = follow_up = np.full(len(start), np.nan)
        if not np.isnat(start).all():
            months = months_between(start, known_on)
            follow_up = np.where(defaulted, months + np.inf, months)
            if not defaulted.all():
                last_report = known_on[~defaulted].max()
                follow_up[defaulted] = months_between(
                    start[defaulted], np.maximum(known_on[defaulted], last_report)
                )
        is_upper_bound = defaulted & (
            ~is_dated | _on_a_first_tape(defaulted, known_on, first_known_on)
        )
        return cls(defaulted, months, is_upper_bound, follow_up, is_dated)

    def take(self, rows: Mask) -> "Ages":
        return Ages._make(column[rows] for column in self)

    def curve(self, good_weight: float = 1.0) -> DefaultCurve:
        own = self.take(~np.isnan(self.months))
        return kaplan_meier(own.months, own.defaulted, own.is_upper_bound, good_weight)

    def months_reached(
        self, least_loans: int = LEAST_LOANS_PER_OUTCOME, most_loans: int = _ENOUGH_LOANS
    ) -> int:
        """Returns the greatest age that enough loans have reached."""
        known = np.sort(self.months[~np.isnan(self.months)])
        enough = max(min(most_loans, len(known) // 5), least_loans)
        return int(known[-enough]) if len(known) >= enough else 0

    def is_late(self, months: int | None) -> Mask:
        """Marks the defaults that came after this many months. An undated default is never late."""
        is_late: Mask = self.defaulted & self.is_dated & (self.months > (months or np.inf))
        if months and len(rows := np.flatnonzero(is_late & self.is_upper_bound)):
            # The curve gives the share of a first tape's defaults that came within the window.
            curve = self.curve()
            in_time = np.cumsum(curve.at(months) / curve.at(self.months[rows])).round()
            is_late[rows] = np.diff(in_time, prepend=0) == 0
        return is_late


def _on_a_first_tape(defaulted: Mask, known_on: Days, first_known_on: Days) -> Mask:
    """Marks the defaults on a lender's first loan tape, which all carry that tape's date.

    Treating that date as the day of each default would greatly overstate the risk.
    """
    days, loans = np.unique(first_known_on[~defaulted], return_counts=True)
    tapes = days[loans >= loans.sum() / 10]
    found = defaulted & (known_on == first_known_on) & np.isin(known_on, tapes)
    return found if found.sum() >= LEAST_LOANS_PER_OUTCOME else np.zeros(len(found), bool)


class Seasoning(NamedTuple):
    horizon_months: int
    # Each loan's share of the performance window's defaults that fall within its follow-up.
    exposure: Floats
    # The same share at each whole month, from 0 to `horizon_months`.
    timing: tuple[float, ...]


def seasoning(ages: Ages, months: int | None, good_weight: float = 1.0) -> Seasoning | None:
    """Returns each loan's exposure, or None if the dates do not show when defaults come.

    With no `months`, the performance window is the greatest age that enough loans have reached.
    """
    if months:
        is_known = ages.months_reached(most_loans=_ENOUGH_FOR_A_WINDOW) >= months
    else:
        dated_defaults = ages.defaulted & ages.is_dated & ~np.isnan(ages.months)
        is_known = dated_defaults.sum() >= LEAST_LOANS_PER_OUTCOME
    if not (is_known and (horizon := months or ages.months_reached())):
        return None
    curve = ages.curve(good_weight)
    if not (whole := curve.at(horizon)):
        return None
    exposure = curve.at(np.fmin(ages.follow_up, horizon)) / whole
    timing = curve.at(np.arange(horizon + 1.0)) / whole
    return Seasoning(horizon, np.maximum(exposure, LEAST_EXPOSURE), tuple(timing.tolist()))
