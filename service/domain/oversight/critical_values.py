"""Critical values, in standard deviations, that allow for many comparisons."""

from bisect import bisect
from functools import cache
from statistics import NormalDist

# The chance of any false alarm in one family of tests.
LEVEL = 0.05
_NORMAL = NormalDist()


def bonferroni(tails: int, level: float = LEVEL) -> float:
    """A two-sided test has two tails."""
    return -_NORMAL.inv_cdf(level / tails)


@cache
def tukey(groups: int) -> float:
    """For every pair among these groups: the studentized range with a known variance, over √2."""

    def within(thousandths: int) -> float:
        """The chance that the others lie this close above the lowest, wherever that is."""
        width, cdf = thousandths / 1000 * 2**0.5, _NORMAL.cdf
        lows = (x / 10 for x in range(-80, 80))
        density = (_NORMAL.pdf(x) * (cdf(x + width) - cdf(x)) ** (groups - 1) for x in lows)
        return float(groups * sum(density) / 10)

    return bisect(range(10_000), 1 - LEVEL, key=within) / 1000
