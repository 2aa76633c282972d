"""The charts of a version, and of one decision."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from markupsafe import Markup

from service.domain.decisioning.decider import Decider
from service.domain.decisioning.decision import Decision
from service.domain.decisioning.linear_predictor import LinearPredictor
from service.domain.decisioning.scorecard import MODELS, ModelDescription, TracePoint
from service.domain.schema.bins import labels_of
from service.domain.schema.fields import Field, Schema
from service.domain.training.fitting import ModelFitter, ModelReport
from service.domain.training.registry import FITTERS
from service.domain.versions.version import ModelVersion
from service.learning.arrays import Floats
from service.reports.charts import Axis, Series, bar_chart, line_chart, share_axis
from service.reports.wording import decimal, period, rough_money

_MOST_BARS = 15
_ON_BASELINES = (
    "These bars compare with the average applicant, to show what moved the result. The reasons "
    "compare with applicants who only just pass, to show what fell short. Their order may differ."
)


def _error_charts(trace: Sequence[TracePoint], start: str) -> Iterator[Markup]:
    """Draws two charts, because the pocket's curve would often hide that of the latest update."""
    axis = Axis(f"Update (0 is the {start} seed)", least_step=1)
    for title, key in (
        ("Error at each update", "error"),
        ("Error of the pocket's weights", "pocket_error"),
    ):
        series = [Series("In sample", [(x.update, getattr(x, f"{key}_in")) for x in trace])]
        if trace[0].error_out is not None:
            points = [(x.update, getattr(x, f"{key}_out")) for x in trace]
            series.append(Series("Holdout", points, "second dashed"))
        yield line_chart(title, axis, share_axis("Error"), series)


def fit_charts(version: ModelVersion, of_loans: bool) -> Iterator[Markup]:
    """Covers the models that learn from loans if `of_loans`, and otherwise the other models."""
    if version.approval and not of_loans:
        yield from _error_charts(version.approval.trace, version.options.pocket.start)
    for fitter in FITTERS:
        if fitter.learns_from_loans == of_loans and fitter.model in version.models:
            yield _calibration_chart(version, fitter)


def _calibration_chart(version: ModelVersion, fitter: ModelFitter) -> Markup:
    report: ModelReport = getattr(version.report, fitter.model.name)
    predicted, observed = fitter.axes
    if fitter.learns_from_loans:
        predicted += f" {period(version.horizon_months)}"
    x_axis, y_axis = (
        Axis(f"{label}, {Schema(version.schema).currency}")
        if fitter.model.unit == "money"
        else share_axis(label)
        for label in (predicted, observed)
    )
    points = [(part.predicted, part.observed) for part in report.calibration]
    ends = min(map(min, points)), max(map(max, points))
    series = [
        Series("Perfect agreement", [(end, end) for end in ends], "guide dashed"),
        Series(f"Deciles of the {report.measured_on} records", points, "first dots"),
    ]
    return line_chart(f"{fitter.model.title}: predicted against observed", x_axis, y_axis, series)


def _effect_axis(model: ModelDescription, schema: Schema) -> Axis:
    if model.unit == "money":
        amount = partial(rough_money, currency=schema.currency, sign="+")
        return Axis(f"{schema.currency}, against the average", amount)
    unit = "Log-odds" if model.unit == "probability" else "Score"
    return Axis(f"{unit}, against the average", partial(decimal, sign="+"))


def effect_charts(decider: Decider, name: str) -> Iterator[Markup]:
    """Yields a chart for each model that uses the field."""
    schema, seen = decider.schema, decider.scorecard.profile[name]
    field = schema.columns[name]
    for model, predictor in decider.predictors.items():
        if name not in predictor.fields or seen.min is None or seen.max is None:
            continue
        title, axis = f"Effect on the {model.predictor}", _effect_axis(model, schema)
        [if_missing] = _effects(predictor, schema, name, np.array([np.nan]))
        may_be_missing = not field.required or bool(field.missing_codes)
        if not field.is_numeric:
            codes = np.sort(np.argsort(seen.counts[:-1], kind="stable")[-_MOST_BARS:])
            labels = np.array(labels_of(field, []), object)[codes]
            bars = [
                *zip(labels, _effects(predictor, schema, name, codes.astype(float)), strict=True)
            ]
            bars += [("(no value)", if_missing)] * may_be_missing
            rarer = len(field.values) - _MOST_BARS
            note = f"The {rarer} rarest values are under Bins." if rarer > 0 else ""
            yield bar_chart(title, axis, bars, model.higher_is_worse, note)
            continue
        note = f"With no value: {axis.formatted([if_missing])[0]}." if may_be_missing else ""
        for subtitle, span in _spans(seen.cuts, seen.min, seen.max):
            xs = _x_values(predictor, field, *span)
            points = list(zip(xs.tolist(), _effects(predictor, schema, name, xs), strict=True))
            across = Axis(field.label, least_step=field.type == "integer")
            yield line_chart(title + subtitle, across, Axis(axis.label), [Series("", points)], note)


def _spans(
    cuts: Sequence[float], least: float, most: float
) -> Iterator[tuple[str, tuple[float, float]]]:
    """Yields the training range and, if it has a long tail, the range of most applicants too."""
    yield "", (least, most)
    if len(cuts) > 2 and (bulk := cuts[-1] - cuts[0]) < (most - least) / 10:
        yield ", for most applicants", (max(least, cuts[0] - bulk), min(most, cuts[-1] + bulk))


def _x_values(predictor: LinearPredictor, field: Field, low: float, high: float) -> Floats:
    """Returns a curve's x values: evenly spaced, at each bend, and on both sides of each step."""
    terms = [term for term in predictor.terms if term.field == field.name]
    steps = [term.threshold for term in terms if term.kind == "step"]
    corners = [*np.nextafter(steps, -np.inf), *np.nextafter(steps, np.inf)]
    corners += [end for term in terms for end in (term.low, term.high)]
    return np.unique(np.clip([*np.linspace(low, high, 80), *corners], low, high))


def _effects(predictor: LinearPredictor, schema: Schema, name: str, xs: Floats) -> list[float]:
    values = np.full((len(xs), len(schema.columns)), np.nan)
    values[:, schema.position[name]] = xs
    return [row.fields[name] for row in predictor.contributions(values)]


def contribution_charts(schema: Schema, decision: Decision) -> Iterator[Markup]:
    if not (contributions := decision.contributions):
        return
    for model in MODELS:
        if (found := getattr(contributions, model.name)) and (parts := found.fields):
            ranked = sorted(parts, key=lambda name: -abs(parts[name]))
            bars = [(schema.columns[name].label, parts[name]) for name in ranked[:_MOST_BARS]]
            if rest := ranked[_MOST_BARS:]:
                bars.append((f"{len(rest)} other fields", sum(parts[name] for name in rest)))
            has_reasons = any(x.kind == model.reason_kind for x in decision.reasons)
            note = _ON_BASELINES if has_reasons else ""
            title, axis = (
                f"What moved the {model.output_label.lower()}",
                _effect_axis(model, schema),
            )
            yield bar_chart(title, axis, bars, model.higher_is_worse, note)
