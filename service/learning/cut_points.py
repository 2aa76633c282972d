"""Chooses round numbers at which to cut a numeric field."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

import numpy as np

from service.learning.arrays import Floats

_TAIL = 0.005


def roundest(low: float, high: float) -> float:
    """Returns the number in [low, high] that has the fewest digits.

    Working in decimal makes the choice the same in cents as in dollars.
    """
    if low <= 0 <= high:
        return 0.0
    start, end = sorted([Decimal(f"{low:.14g}"), Decimal(f"{high:.14g}")])
    unit = Decimal(1).scaleb(max(start.adjusted(), end.adjusted()))
    while True:
        for step in (unit, unit / 2):
            first = (start / step).to_integral_value(ROUND_CEILING)
            last = (end / step).to_integral_value(ROUND_FLOOR)
            if first <= last:
                return float((first + last) // 2 * step)
        unit /= 10


def roundest_between(low: float, high: float) -> float:
    """Returns the roundest threshold t for which low <= t < high."""
    return roundest(low, high - (high - low) * 1e-6)


def quantile_cuts(ordered: Floats, shares: Floats) -> Floats:
    """Returns round numbers near the given quantiles of sorted values."""
    slack = np.diff(np.concatenate([[0], shares, [1]]))
    slack = np.minimum(slack[:-1], slack[1:]) / 4
    last = len(ordered) - 1
    lows = ordered[np.rint((shares - slack) * last).astype(int)]
    highs = ordered[np.rint((shares + slack) * last).astype(int)]
    return np.unique([roundest(low, high) for low, high in zip(lows, highs, strict=True)])


def knots(ordered: Floats, segments: int) -> Floats:
    """Returns the points where a field's curve may bend. The first and the last clip its tails."""
    last = len(ordered) - 1
    tail = min(max(round(_TAIL * last), 2), last // 4)
    shoulder = min(10 * tail, last // 4)
    # A light tail is kept whole. A heavy one is cut a little beyond the bulk of the data.
    low = max(ordered[0], 2 * ordered[tail] - ordered[shoulder])
    high = min(ordered[-1], 2 * ordered[-1 - tail] - ordered[-1 - shoulder])
    if low >= high:
        low, high = ordered[0], ordered[-1]
    values, counts = np.unique(ordered[(ordered >= low) & (ordered <= high)], return_counts=True)
    if 1 < len(values) <= segments + 1:
        cuts = values
    else:
        shares = np.concatenate([[0.35], np.arange(1, segments), [segments - 0.35]]) / segments
        inner = quantile_cuts(ordered, shares)
        commonest = values[counts.argmax()]
        if counts.max() > 0.3 * len(ordered):
            # One value, often zero, holds most quantiles, so cut the other values separately.
            rest = quantile_cuts(ordered[ordered != commonest], shares[1:-1:2])
            inner = np.concatenate([rest, [commonest]])
        cuts = np.unique(np.concatenate([[low, high], inner[(inner > low) & (inner < high)]]))
    gaps = np.diff(cuts)
    near = np.minimum(np.concatenate([gaps[:1], gaps]), np.concatenate([gaps, gaps[-1:]])) / 30
    lows, highs = cuts - near, cuts + near
    lows[0], highs[0] = cuts[0] - gaps[0] / 6, cuts[0]
    lows[-1], highs[-1] = cuts[-1], cuts[-1] + gaps[-1] / 6
    return np.unique([roundest(low, high) for low, high in zip(lows, highs, strict=True)])


def sharpest_jump(
    ordered: Floats, residuals: Floats, row_weights: Floats, cuts: Floats
) -> tuple[float, float]:
    """Returns the t whose step [x > t] most improves a curve through `cuts`, and its χ² gain.

    A step minus the ramp that spans it is zero outside that segment, so running sums over the
    sorted rows score every threshold at once.
    """
    inside = (ordered > cuts[0]) & (ordered < cuts[-1])
    ordered, residuals, row_weights = ordered[inside], residuals[inside], row_weights[inside]
    best = (0.0, 0.0)
    ends = np.searchsorted(ordered, cuts)
    for low, high, start, end in zip(cuts, cuts[1:], ends, ends[1:], strict=False):
        start += np.searchsorted(ordered[start:end], low, side="right")
        if start == end:
            continue
        x, r, w = ordered[start:end], residuals[start:end], row_weights[start:end]
        ramp = (x - low) / (high - low)
        # Entry k describes the step that is 1 from row k on.
        sums = [np.append(np.cumsum(part[::-1])[::-1], 0) for part in (r, w * (1 - 2 * ramp))]
        gains = (sums[0] - r @ ramp) ** 2 / (sums[1] + w @ ramp**2 + 1e-9)
        edges = np.concatenate([[low], x, [high]])
        gains[edges[:-1] == edges[1:]] = 0
        # The second form of the gain uses the local residuals, so a noisy stretch is not taken for
        # a step.
        contrast = (np.arange(len(x)) >= gains.argmax()) - ramp
        gain = min(gains.max(), (r @ contrast) ** 2 / (r**2 @ contrast**2 + 1e-9))
        if gain > best[1]:
            # Take the roundest of the thresholds that fit about as well as the best.
            close = np.flatnonzero(gains >= gains.max() - 2)
            first, final = edges[close[0]], edges[close[-1] + 1]
            best = roundest_between(first, final), float(gain)
    return best
