"""Approval rates and lines by the groups of each monitored field."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from service.domain.deciding.decider import Decider
from service.domain.schema.bins import bin_means, bin_of, field_cuts, labels_of
from service.domain.schema.document import SchemaDocument
from service.domain.schema.fields import Field, Schema
from service.learning.arrays import Floats, Ints, Mask
from service.learning.candidates import present
from service.learning.cut_points import roundest_between
from service.learning.terms import plain

LEAST_GROUP = 30
FOUR_FIFTHS = 0.8
# Beside its outermost `LEAST_GROUP` applicants, each end of a number is cut off at these shares.
_END_SHARES = (0.01, 0.05)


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


class _Rate(NamedTuple):
    share: float
    applicants: int
    is_part_of_a_quartile: bool


def monitored_in(*schemas: Schema) -> Schema:
    """Just the fields that any of these monitors. The last to declare one has the last word."""
    specs = {name: s.document.fields[name] for s in schemas for name in s.monitored}
    return Schema(SchemaDocument(fields=specs))


def groups_under(decider: Decider, values: Floats) -> Groups:
    """What a version, with its policy, would give these applicants."""
    if not (decider.schema.monitored and len(values)):
        return {}
    decisions = decider.by_column(values, blames=False)
    approved = np.array([x == "approve" for x in decisions.decision], float)
    if not decider.judges:
        # Such a version approves no one, but its proposed lines can still be compared.
        approved[:] = np.nan
    return group_report(decider.schema, values, approved, np.array(decisions.credit_line, float))


def group_report(schema: Schema, values: Floats, approved: Floats, lines: Floats) -> Groups:
    """`approved` holds 1, 0 or NaN. A line that was only proposed, beside a 0, is left out."""
    granted = np.where(approved == 0, np.nan, lines)
    return {
        name: _figures(schema.fields[name], values[:, schema.position[name]], approved, granted)
        for name in schema.monitored
    }


def worst_impact_ratios(
    schema: Schema, values: Floats, approvals: Sequence[Mask]
) -> list[float | None]:
    """For each set of approvals, the least ratio of any group that is large enough."""
    ratios: list[list[float]] = [[] for _ in approvals]
    for name in schema.monitored:
        column = values[:, schema.position[name]]
        cuts, labels, lower, upper = _grouping(schema.fields[name], column)
        bins = bin_of(column, [*lower, *cuts, *upper])
        for found, approved in zip(ratios, approvals, strict=True):
            rates = _rates(bins, approved.astype(float), [False] * len(labels))
            large = [x.share for x in rates if x and x.applicants >= LEAST_GROUP]
            if len(large) > 1 and (yardsticks := _yardsticks(rates)):
                found.append(min(large) / max(x.share for x in yardsticks))
    return [min(found, default=None) for found in ratios]


def _figures(
    field: Field, column: Floats, approved: Floats, lines: Floats
) -> tuple[GroupFigures, ...]:
    cuts, labels, lower, upper = _grouping(field, column)
    bins = bin_of(column, [*lower, *cuts, *upper])
    counts = np.bincount(bins, minlength=len(labels)).tolist()
    # For each group, the one that it was part of before the ends were split off.
    origins = [*[0] * len(lower), *range(len(cuts) + 1), *[len(cuts)] * len(upper), len(cuts) + 1]
    rates = _rates(bins, approved, [origins.count(origin) > 1 for origin in origins])
    # A gap can pass for chance in each of a few small groups, so they are also tested as a whole.
    origins = _with_pooled_ends(origins, counts) if field.is_numeric else origins
    wholes = _rates(np.array(origins)[bins], approved, [False] * (len(cuts) + 2))
    yardsticks, whole_yardsticks = _yardsticks(rates), _yardsticks(wholes)
    best = max((x.share for x in yardsticks or filter(None, rates[:-1])), default=0)

    def figures(
        label: str, count: int, rate: _Rate | None, whole: _Rate | None, line: float | None
    ) -> GroupFigures:
        if not (rate and whole):
            return GroupFigures(label, count, None, line, None, count < LEAST_GROUP, alarm=False)
        alarm = any(_falls_short(rate, x) for x in yardsticks) or any(
            _falls_short(whole, x) and _is_under(rate, x) for x in whole_yardsticks
        )
        ratio = rate.share / best if best else None
        return GroupFigures(label, count, rate.share, line, ratio, count < LEAST_GROUP, alarm)

    own_wholes, mean_lines = [wholes[x] for x in origins], bin_means(bins, lines, len(labels))
    groups = map(figures, labels, counts, rates, own_wholes, mean_lines)
    return tuple(group for group in groups if group.count)


def _with_pooled_ends(origins: list[int], counts: list[int]) -> list[int]:
    """Joins the groups at each end of a number, until they are large enough."""
    *known, missing = origins
    below, above = (int((np.cumsum(x) < LEAST_GROUP).sum()) for x in (counts[:-1], counts[-2::-1]))
    if below + above + 1 >= len(known):
        return origins
    return [*np.clip(known, known[below], known[-1 - above]).tolist(), missing]


def _rates(bins: Ints, approved: Floats, are_parts: Sequence[bool]) -> list[_Rate | None]:
    counts = np.bincount(bins, minlength=len(are_parts)).tolist()
    return [
        None if share is None else _Rate(share, counts[index], are_parts[index])
        for index, share in enumerate(bin_means(bins, approved, len(are_parts)))
    ]


def _yardsticks(rates: Sequence[_Rate | None]) -> list[_Rate]:
    """The groups that are large enough, and never the last, which has the missing values."""
    return [x for x in rates[:-1] if x and x.share and x.applicants >= LEAST_GROUP]


class _Grouping(NamedTuple):
    cuts: Sequence[float]
    labels: list[str]
    # More cuts, which split the ends off the first group and the last.
    lower: Sequence[float] = ()
    upper: Sequence[float] = ()


def _grouping(field: Field, column: Floats) -> _Grouping:
    if starts := field.group_starts:
        inner = [f"from {plain(low)}, under {plain(high)}" for low, high in pairwise(starts)]
        labels = [f"under {plain(starts[0])}", *inner, f"{plain(starts[-1])} or over", "missing"]
        return _Grouping(np.nextafter(starts, -np.inf).tolist(), labels)
    cuts, lower, upper = field_cuts(field, column, bins=4), [], []
    if field.is_numeric and cuts:
        ordered = np.sort(present(column))
        below, above = np.searchsorted(ordered, [cuts[0], cuts[-1]], side="right")
        sizes = [LEAST_GROUP, *(round(share * len(ordered)) for share in _END_SHARES)]
        lower = [roundest_between(*pair) for pair in _ends(ordered[:below], sizes)]
        mirrored = _ends(-ordered[above:][::-1], sizes)
        upper = sorted(roundest_between(-high, -low) for low, high in mirrored)
    return _Grouping(cuts, labels_of(field, [*lower, *cuts, *upper]), lower, upper)


def _ends(quartile: Floats, sizes: Sequence[int]) -> list[tuple[float, float]]:
    """The neighbours between which to cut sorted values, so that each part is large enough."""
    places = [0]
    for size in sizes:
        if LEAST_GROUP <= size <= len(quartile):
            # Equal values stay together.
            place = int(np.searchsorted(quartile, quartile[size - 1], side="right"))
            # The outermost group is cut off even if that leaves few behind.
            left = 1 if len(places) == 1 else LEAST_GROUP
            if places[-1] + LEAST_GROUP <= place <= len(quartile) - left:
                places.append(place)
    return [(quartile[place - 1], quartile[place]) for place in places[1:]]


def _is_under(own: _Rate, other: _Rate) -> bool:
    return own.share < FOUR_FIFTHS * other.share


def _falls_short(own: _Rate, other: _Rate) -> bool:
    """Under four fifths of the other's rate, by a gap that chance does not explain."""
    if own.applicants < LEAST_GROUP or not _is_under(own, other):
        return False
    pair, gap = (own, other), other.share - own.share
    if own.is_part_of_a_quartile or other.is_part_of_a_quartile:
        # Parts are many and small, so they must pass a stricter test. It pools the two rates,
        # because a small group's own is often 0 or 1, and then shows no spread.
        pooled = sum(x.share * x.applicants for x in pair) / sum(x.applicants for x in pair)
        return gap > 3 * math.sqrt(pooled * (1 - pooled) * sum(1 / x.applicants for x in pair))
    return gap > 2 * math.sqrt(sum(x.share * (1 - x.share) / x.applicants for x in pair))
