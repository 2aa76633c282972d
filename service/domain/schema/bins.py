"""The bins in which a field is reported, monitored for drift and compared by group."""

from itertools import pairwise

import numpy as np

from service.domain.checks import Json
from service.domain.schema.fields import Field
from service.learning.arrays import Floats, Ints
from service.learning.candidates import present
from service.learning.cut_points import quantile_cuts
from service.learning.terms import plain

_FEW_VALUES = 8


def cuts_of(column: Floats, bins: int = 10) -> list[float]:
    ordered = np.sort(present(column))
    if len(distinct := np.unique(ordered)) <= _FEW_VALUES:
        # Such a field is usually a code, and quantiles would hide its rare values.
        return [float(value) for value in distinct]
    return [float(cut) for cut in quantile_cuts(ordered, np.arange(1, bins) / bins)]


def bin_of(column: Floats, cuts: list[float]) -> Ints:
    """A bin holds its upper cut. Missing values get the last bin."""
    return np.where(np.isnan(column), len(cuts) + 1, np.searchsorted(cuts, column))


def field_cuts(field: Field, column: Floats, bins: int = 10) -> list[float]:
    if field.is_numeric:
        return cuts_of(column, bins)
    return [float(code) for code in range(len(field.codes) - 1)]


def histogram(column: Floats, cuts: list[float]) -> list[int]:
    return [int(count) for count in np.bincount(bin_of(column, cuts), minlength=len(cuts) + 2)]


def labels_of(field: Field, cuts: list[float]) -> list[str]:
    if field.type == "category":
        return [*field.values, "missing"]
    if field.type == "boolean":
        return ["no", "yes", "missing"]
    if not cuts:
        return ["any value", "missing"]
    inner = [f"over {plain(low)}, up to {plain(high)}" for low, high in pairwise(cuts)]
    return [f"up to {plain(cuts[0])}", *inner, f"over {plain(cuts[-1])}", "missing"]


def profile_of(column: Floats, cuts: list[float]) -> Json:
    known = present(column)
    return {
        "cuts": cuts,
        "counts": histogram(column, cuts),
        "min": float(known.min()) if len(known) else None,
        "max": float(known.max()) if len(known) else None,
    }


def bin_means(bins: Ints, amounts: Floats, size: int) -> list[float | None]:
    """The mean of the amounts in each bin, leaving out NaN."""
    known = ~np.isnan(amounts)
    totals = np.bincount(bins[known], amounts[known], minlength=size)
    counts = np.bincount(bins[known], minlength=size)
    return [float(total / n) if n else None for total, n in zip(totals, counts, strict=True)]
