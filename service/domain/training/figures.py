"""The figures that a version reports about itself, measured with the weights that it serves."""

import numpy as np

from service.domain.book.arrays import Book
from service.domain.checks import Json
from service.domain.schema.bins import bin_means, bin_of, labels_of
from service.domain.schema.fields import Schema
from service.learning import metrics
from service.learning.arrays import Floats, Mask, sigmoid

CAVEAT = "These figures measure agreement with past credit officers, not the risk of default."


def approval_figures(scores: Floats, approved: Mask, calibration: Json, rate: float) -> Json:
    """The baseline gives everyone the commoner answer, and `rate` as the probability."""
    auc, ks = metrics.ranking(scores, approved)
    probability = sigmoid(calibration["slope"] * scores + calibration["offset"])
    return {
        "rows": len(scores),
        "error": metrics.mean((scores > 0) != approved),
        "baseline_error": metrics.mean(approved != (rate >= 0.5)),
        "auc": auc,
        "gini": None if auc is None else 2 * auc - 1,
        "ks": ks,
        "brier": metrics.mean((probability - approved) ** 2),
        "baseline_brier": metrics.mean((rate - approved) ** 2),
    }


def line_figures(estimates: Floats, lines: Floats, mean_line: float) -> Json:
    """The baseline gives everyone the mean line."""
    names = ("rmse", "mae", "r2")
    baseline = metrics.regression_errors(np.full(len(lines), mean_line), lines)
    return {
        "rows": len(lines),
        **dict(zip(names, metrics.regression_errors(estimates, lines), strict=True)),
        **{f"baseline_{name}": figure for name, figure in zip(names, baseline, strict=True)},
    }


def in_and_out(inside: Json, outside: Json) -> Json:
    sides = {"in": inside, "out": outside if outside["rows"] else dict.fromkeys(outside)}
    return {f"{name}_{side}": figures[name] for name in inside for side, figures in sides.items()}


def error_interval(error: float | None, rows: int, compared: int) -> Json | None:
    if error is None:
        return None
    margin = metrics.hoeffding(rows, compared)
    return {
        "low": max(error - margin, 0.0),
        "high": min(error + margin, 1.0),
        "epsilon": margin,
        "confidence": 0.95,
        "versions_compared": compared,
    }


def approval_tables(scores: Floats, approved: Mask, calibration: Json) -> Json:
    probability = sigmoid(calibration["slope"] * scores + calibration["offset"])
    return {
        "confusion": {
            "true_approve": int(((scores > 0) & approved).sum()),
            "false_approve": int(((scores > 0) & ~approved).sum()),
            "true_decline": int(((scores <= 0) & ~approved).sum()),
            "false_decline": int(((scores <= 0) & approved).sum()),
        },
        "calibration": metrics.by_decile(probability, approved.astype(float)),
    }


def field_tables(
    schema: Schema, training: Book, profile: Json, effects: dict[str, dict[str, Floats]]
) -> Json:
    """Each field's bins. `effects[model][field]` is the field's contribution on each row."""
    tables = {}
    for name in schema.scored:
        cuts, counts = profile[name]["cuts"], profile[name]["counts"]
        bins = bin_of(training.values[:, schema.position[name]], cuts)
        amounts = {"approval_rate": training.approved, "mean_line": training.lines}
        for model in ("approval", "line"):
            idle = np.full(len(bins), 0.0 if model in effects else np.nan)
            amounts[f"{model}_effect"] = effects.get(model, {}).get(name, idle)
        means = {key: bin_means(bins, column, len(counts)) for key, column in amounts.items()}
        tables[name] = [
            {"bin": label, "count": count, **{key: means[key][index] for key in means}}
            for index, label in enumerate(labels_of(schema.columns[name], cuts))
            if (count := counts[index])
        ]
    return tables
