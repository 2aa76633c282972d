"""Whether a loan has run for long enough that its outcome can be judged."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from service.learning.arrays import Ints, Mask

Days = NDArray[np.datetime64]
# Where no one says for how long a loan must run, one that has run for less counts as young.
USUAL_MONTHS = 12


class Maturity(NamedTuple):
    """A loan that lacks a date is not young, and its default is not late."""

    # It defaulted, but only after the months that count.
    is_late_default: Mask
    # It is not known to have been sound for that long, or it defaulted among loans that are not.
    is_young: Mask


def _months_on(days: Days, months: Ints | int) -> Days:
    """A month after 31 January is the last day of February."""
    first = days.astype("datetime64[M]")
    start, following = (
        (first + np.asarray(months + n, "timedelta64[M]")).astype("datetime64[D]") for n in (0, 1)
    )
    into_month = days - first.astype("datetime64[D]")
    return np.asarray(np.minimum(start + into_month, following - np.timedelta64(1, "D")))


def maturity(decided: Days, known_on: Days, defaulted: Mask, months: Ints | int) -> Maturity:
    ends = _months_on(decided.astype("datetime64[D]"), months)
    # A default is known at once, and soundness only at the end. So a default counts as young
    # until the reports on sound loans have reached its end too.
    last_report = np.fmax.reduce(known_on[~defaulted], initial=np.datetime64("NaT", "D"))
    is_late = defaulted & (known_on > ends)
    return Maturity(is_late, np.where(defaulted, ~is_late & (last_report < ends), known_on < ends))
