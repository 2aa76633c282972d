"""The charts of a version, and of one decision."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from markupsafe import Markup

from service.domain.deciding.decider import Decider
from service.domain.deciding.decision import Decision
from service.domain.deciding.scorecard import TracePoint
from service.domain.deciding.signal import Signal
from service.domain.schema.bins import labels_of
from service.domain.schema.fields import Field, Schema
from service.domain.training.report import ApprovalReport, LineReport, RiskReport
from service.domain.versions.version import ModelVersion
from service.learning.arrays import Floats
from service.reports.charts import Axis, Series, bar_chart, line_chart, share_axis
from service.reports.wording import decimal, rough_money

_MOST_BARS = 15
_SIGNALS = {"approval": "approval score", "line": "credit line", "risk": "risk of default"}


def _error_chart(trace: Sequence[TracePoint], start: str) -> Markup:
    updates = [point.update for point in trace]
    series = [
        Series(name, [(x, y) for x, y in zip(updates, errors, strict=True) if y is not None], style)
        for name, errors, style in (
            ("Each update, in sample", [point.error_in for point in trace], "second"),
            ("Each update, holdout", [point.error_out for point in trace], "second dashed"),
            ("Pocket, in sample", [point.pocket_error_in for point in trace], "first"),
            ("Pocket, holdout", [point.pocket_error_out for point in trace], "first dashed"),
        )
        if errors[0] is not None
    ]
    axis = Axis(f"Update (0 is the {start} seed)", least_step=1)
    return line_chart("Error at each update", axis, share_axis("Error"), series)


def fit_charts(version: ModelVersion) -> Iterator[Markup]:
    if version.approval and version.report.approval:
        yield _error_chart(version.approval.trace, version.options.pocket.start)
        axes = share_axis("Probability of approval"), share_axis("Approved by officers")
        yield _against_labels("Calibration", version.report.approval, *axes)
    if version.report.line:
        currency = Schema(version.schema).currency
        axes = Axis(f"Predicted line, {currency}"), Axis(f"Granted line, {currency}")
        yield _against_labels("Predicted against granted lines", version.report.line, *axes)


def risk_charts(version: ModelVersion) -> Iterator[Markup]:
    if version.report.risk:
        axes = share_axis("Probability of default"), share_axis("Defaulted")
        yield _against_labels("Predicted against observed default", version.report.risk, *axes)


def _against_labels(
    title: str, report: ApprovalReport | LineReport | RiskReport, x_axis: Axis, y_axis: Axis
) -> Markup:
    points = [(part.predicted, part.observed) for part in report.calibration]
    ends = min(map(min, points)), max(map(max, points))
    series = [
        Series("Perfect agreement", [(end, end) for end in ends], "guide dashed"),
        Series(f"Deciles of the {report.measured_on} records", points, "first dots"),
    ]
    return line_chart(title, x_axis, y_axis, series)


def _effect_axes(schema: Schema) -> dict[str, Axis]:
    return {
        "approval": Axis("Score, against the average", partial(decimal, sign="+")),
        "line": Axis(
            f"{schema.currency}, against the average",
            partial(rough_money, currency=schema.currency, sign="+"),
        ),
        "risk": Axis("Log-odds, against the average", partial(decimal, sign="+")),
    }


def effect_charts(decider: Decider, name: str) -> Iterator[Markup]:
    """One for each model that uses the field."""
    schema, seen = decider.schema, decider.scorecard.profile[name]
    field, axes = schema.columns[name], _effect_axes(schema)
    for model, signal in decider.signals.items():
        if name not in signal.fields or seen.min is None or seen.max is None:
            continue
        title = f"Effect on the {_SIGNALS[model]}"
        if field.is_numeric:
            xs = _places(signal, field, seen.cuts, seen.min, seen.max)
            curve = Series(
                name, list(zip(xs.tolist(), _effects(signal, schema, name, xs), strict=True))
            )
            yield line_chart(title, Axis(field.label), Axis(axes[model].label), [curve])
        else:
            codes = np.sort(np.argsort(seen.counts[:-1], kind="stable")[-_MOST_BARS:])
            labels = np.array(labels_of(field, []), object)[codes]
            bars = zip(labels, _effects(signal, schema, name, codes.astype(float)), strict=True)
            yield bar_chart(title, axes[model], list(bars), more_is_worse=model == "risk")


def _places(
    signal: Signal, field: Field, cuts: Sequence[float], least: float, most: float
) -> Floats:
    """Where to draw a curve: both sides of each step, and not far into a long tail."""
    terms = [term for term in signal.terms if term.field == field.name]
    steps = [term.threshold for term in terms if term.kind == "step"]
    inner = [*cuts, *steps] or [least, most]
    margin = (max(inner) - min(inner)) / 2 or most - least
    low, high = max(least, min(inner) - margin), min(most, max(inner) + margin)
    corners = [*np.nextafter(steps, -np.inf), *np.nextafter(steps, np.inf)]
    corners += [end for term in terms for end in (term.low, term.high)]
    return np.unique(np.clip([*np.linspace(low, high, 40), *corners], low, high))


def _effects(signal: Signal, schema: Schema, name: str, xs: Floats) -> list[float]:
    values = np.full((len(xs), len(schema.columns)), np.nan)
    values[:, schema.position[name]] = xs
    return [row.fields[name] for row in signal.contributions(values)]


def contribution_charts(schema: Schema, decision: Decision) -> Iterator[Markup]:
    if not (contributions := decision.contributions):
        return
    for model, title, found in (
        ("approval", "What moved the score", contributions.approval),
        ("line", "What moved the line", contributions.line),
        ("risk", "What moved the risk of default", contributions.risk),
    ):
        if found and (parts := found.fields):
            ranked = sorted(parts, key=lambda name: -abs(parts[name]))
            bars = [(schema.columns[name].label, parts[name]) for name in ranked[:_MOST_BARS]]
            if rest := ranked[_MOST_BARS:]:
                bars.append((f"{len(rest)} other fields", sum(parts[name] for name in rest)))
            yield bar_chart(title, _effect_axes(schema)[model], bars, more_is_worse=model == "risk")
