"""Two versions on the same applicants: which agrees more with the officers, and who flips."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from service.domain.checks import Json
from service.learning import metrics
from service.learning.arrays import Floats

_MOST_EXAMPLES = 20


def _mean_with_interval(amounts: Floats) -> Json:
    """The mean and its 95% interval, by the normal approximation."""
    centre = float(amounts.mean())
    margin = 1.96 * float(amounts.std()) / math.sqrt(max(len(amounts) - 1, 1))
    return {"value": centre, "low": centre - margin, "high": centre + margin}


def agreement(a: list[Json], b: list[Json], approved: Floats, lines: Floats) -> Json:
    """The difference is paired: both versions err on the same rows, which narrows it."""
    report: Json = {}
    for model, signal, labels in (
        ("approval", "approval_score", approved),
        ("line", "line_estimate", lines),
    ):
        known = ~np.isnan(labels)
        figures: Json = {"rows": int(known.sum()), "a": None, "b": None, "difference": None}
        losses = []
        for side, answers in (("a", a), ("b", b)):
            if not known.any() or answers[0][signal] is None:
                continue
            signals, truth = np.array([answer[signal] for answer in answers])[known], labels[known]
            if model == "approval":
                losses.append(((signals > 0) != truth) * 1.0)
                others = {"auc": metrics.ranking(signals, truth > 0)[0]}
            else:
                losses.append(np.abs(signals - truth))
                rmse, _, r2 = metrics.regression_errors(signals, truth)
                others = {"rmse": rmse, "r2": r2}
            measure = "error" if model == "approval" else "mae"
            figures[side] = {measure: _mean_with_interval(losses[-1]), **others}
        if len(losses) == 2:
            figures["difference"] = _mean_with_interval(losses[1] - losses[0])
        report[model] = figures if losses else None
    return report


def flips(a: list[Json], b: list[Json], ids: Sequence[object]) -> Json:
    moves = [
        {"id": identity, "a": first["decision"], "b": second["decision"]}
        for identity, first, second in zip(ids, a, b, strict=True)
        if first["decision"] != second["decision"]
    ]
    counts = Counter((move["a"], move["b"]) for move in moves)
    decisions = ("approve", "refer", "decline")
    granted = [
        math.fsum(x["credit_line"] or 0 for x in side if x["decision"] == "approve")
        for side in (a, b)
    ]
    return {
        "rows": len(ids),
        "decisions": {
            name: {d: sum(answer["decision"] == d for answer in side) for d in decisions}
            for name, side in (("a", a), ("b", b))
        },
        "flips": {f"{x}_to_{y}": counts[x, y] for x in decisions for y in decisions if x != y},
        "examples": moves[:_MOST_EXAMPLES],
        "total_line": {"a": granted[0], "b": granted[1], "change": granted[1] - granted[0]},
    }
