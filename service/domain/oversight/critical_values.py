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
    """Tukey's value for all pairs of groups: the studentized range (known variance) over √2."""

    def within(thousandths: int) -> float:
        """Returns the chance that all the groups lie within this width of the lowest group."""
        width, cdf = thousandths / 1000 * 2**0.5, _NORMAL.cdf
        lows = (x / 10 for x in range(-80, 80))
        density = (_NORMAL.pdf(x) * (cdf(x + width) - cdf(x)) ** (groups - 1) for x in lows)
        return float(groups * sum(density) / 10)

    return bisect(range(10_000), 1 - LEVEL, key=within) / 1000
