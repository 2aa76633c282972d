"""Learns `auto` features: a curve for each numeric field, with steps where the data jumps."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np

from service.learning.arrays import Floats, moments
from service.learning.candidates import evaluate, present
from service.learning.cut_points import knots, sharpest_jump
from service.learning.pruning import prune
from service.learning.shrinkage import Group, Posterior, Target, shrink
from service.learning.terms import Input, Term

_SEGMENTS = 10
_MOST_RAMPS = 800
_JUMP_PASSES = 4
# A bend stays if the data favours it by this much χ², plus a share of the loss on large books.
_LEAST_EVIDENCE = 0.5
_LEAST_SHARE_OF_LOSS = 5e-5


def learn_curves(
    values: Floats, target: Target, inputs: Sequence[Input], fixed: list[Term]
) -> tuple[list[Term], Floats]:
    """Returns the fixed terms followed by the learned terms, and the penalty on their weights."""
    automatic = [index for index, source in enumerate(inputs) if source.auto]
    segments = max(2, min(_SEGMENTS, _MOST_RAMPS // len(automatic)))
    order = {i: np.argsort(values[:, i])[: len(present(values[:, i]))] for i in automatic}
    cuts = {i: knots(values[order[i], i], segments) for i in automatic}
    terms = fixed + [
        Term(inputs[index].name, "ramp", low=float(low), high=float(high))
        for index in automatic
        for low, high in pairwise(cuts[index])
    ]
    if not terms:
        return [], np.zeros((0, 0))
    # The largest of this many χ² gains rarely passes twice their logarithm by chance.
    least_gain = 2 * np.log(len(values) * len(automatic))
    for passes_left in range(_JUMP_PASSES, -1, -1):
        fit, units = _fit(terms, len(fixed), values, target, inputs)
        jumps = []
        for index in automatic if passes_left else ():
            rows = order[index]
            threshold, gain = sharpest_jump(
                values[rows, index], fit.residuals[rows], fit.row_weights[rows], cuts[index]
            )
            step = Term(inputs[index].name, "step", op=">", threshold=threshold)
            if gain > least_gain and step not in terms:
                jumps.append(step)
        if not jumps:
            break
        terms += jumps

    scales = np.outer(units, units)
    tolerance = _LEAST_EVIDENCE + _LEAST_SHARE_OF_LOSS * len(values)
    terms, spread = prune(terms, fit.weights / units, fit.covariance / scales, tolerance)
    return _name_straight_lines(terms), spread.T @ (fit.penalty * scales) @ spread


def _fit(
    terms: list[Term], fixed: int, values: Floats, target: Target, inputs: Sequence[Input]
) -> tuple[Posterior, Floats]:
    """Returns the shrunken fit, and each term's unit in it. A ramp rises by 1 from end to end."""
    features = evaluate(terms, values, inputs)[1].stored(np.float64)
    features -= features.mean(axis=0)
    units = np.array([term.high - term.low if term.kind == "ramp" else 1.0 for term in terms])
    declared = [i for i in range(fixed) if terms[i].kind in ("linear", "log", "power", "step")]
    units[declared] = moments(features[:, declared]).scale
    features /= units
    groups = []
    for (_, kind), run in groupby(range(len(terms)), lambda i: (terms[i].field, terms[i].kind)):
        columns = np.array(list(run))
        if kind == "ramp":
            groups += _curve_groups(features[:, columns], columns, units[columns])
        elif kind in ("category", "boolean", "missing"):
            groups.append(Group("level", columns, np.eye(len(columns))))
        else:
            groups += [
                Group("free" if column < fixed else "jump", np.array([column]), np.eye(1))
                for column in columns
            ]
    return shrink(features, target, groups), units


def _curve_groups(ramps: Floats, columns: np.ndarray, widths: Floats) -> list[Group]:
    """A curve is a trend, straight in the value or in its rank, plus a bend on each ramp."""
    covariance = ramps.T @ ramps / len(ramps)

    def of_unit_variance(basis: Floats) -> Floats:
        return np.asarray(basis / np.sqrt(np.trace(basis.T @ covariance @ basis) + 1e-12))

    straight = of_unit_variance((widths / widths.sum())[:, None])
    by_rank = of_unit_variance(np.ones((len(columns), 1)))
    return [
        Group("trend", columns, np.hstack([straight, by_rank]) / np.sqrt(2)),
        Group("bend", columns, of_unit_variance(np.eye(len(columns)))),
    ]


def _name_straight_lines(terms: list[Term]) -> list[Term]:
    """Restates a field's only ramp as a clipped linear term. The two differ by a constant."""
    slopes = Counter(term.field for term in terms if term.kind in ("ramp", "linear"))
    return [
        replace(term, kind="linear") if term.kind == "ramp" and slopes[term.field] == 1 else term
        for term in terms
    ]
