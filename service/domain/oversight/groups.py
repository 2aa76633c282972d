"""Approval rates and lines by the groups of each monitored field."""

import numpy as np
from msgspec import Struct

from service.domain.schema.bins import bin_means, bin_of, field_cuts, labels_of
from service.domain.schema.fields import Schema
from service.learning.arrays import Floats

LEAST_GROUP = 30
FOUR_FIFTHS = 0.8


class GroupFigures(Struct, frozen=True):
    group: str
    count: int
    approval_rate: float | None
    mean_line: float | None
    # Its approval rate over that of the most approved group.
    adverse_impact_ratio: float | None
    too_small: bool
    alarm: bool


# By monitored field.
Groups = dict[str, tuple[GroupFigures, ...]]


def group_report(schema: Schema, values: Floats, approved: Floats, lines: Floats) -> Groups:
    """`approved` holds 1 or 0, and NaN where there is no approval to count, as does `lines`."""
    report = {}
    for name in schema.monitored:
        field, column = schema.fields[name], values[:, schema.position[name]]
        cuts = field_cuts(field, column, bins=4)
        labels, bins = labels_of(field, cuts), bin_of(column, cuts)
        counts = np.bincount(bins, minlength=len(labels))
        rates = bin_means(bins, approved, len(labels))
        # The best rate is that of a group that is large enough, and never that of the missing
        # values.
        known = [(n >= LEAST_GROUP, r, n) for n, r in zip(counts[:-1], rates, strict=False) if r]
        _, best, best_count = max(known, default=(False, 0.0, 0))
        groups = []
        mean_lines = bin_means(bins, lines, len(labels))
        for label, count, rate, line in zip(labels, counts, rates, mean_lines, strict=True):
            ratio = rate / best if best and rate is not None else None
            too_small = bool(count < LEAST_GROUP)
            alarm = not too_small and _falls_short(rate, count, best, best_count)
            groups.append(GroupFigures(label, int(count), rate, line, ratio, too_small, alarm))
        report[name] = tuple(group for group in groups if group.count)
    return report


def _falls_short(rate: float | None, count: int, best: float, best_count: int) -> bool:
    """Under four fifths of the best rate, with a gap to that rate of over two standard errors."""
    if rate is None or rate >= FOUR_FIFTHS * best:
        return False
    variance = rate * (1 - rate) / count + best * (1 - best) / best_count
    return bool((best - rate) ** 2 > 4 * variance)
