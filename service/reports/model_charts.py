"""The charts of a version, and of one decision."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from markupsafe import Markup

from service.domain.checks import Json
from service.domain.deciding.decider import Decider
from service.domain.deciding.signal import Signal
from service.domain.schema.bins import labels_of
from service.domain.schema.fields import Field, Schema
from service.learning.arrays import Floats
from service.reports.charts import Axis, Series, bar_chart, line_chart
from service.reports.wording import decimal, rough_money

_MOST_BARS = 15


def _share(label: str) -> Axis:
    return Axis(label, lambda share: f"{share * 100:.4g}%")


def fit_charts(decider: Decider) -> Iterator[Markup]:
    version = decider.version
    if approval := version["approval"]:
        series = [
            Series(name, [(step["update"], step[key]) for step in approval["trace"]], style)
            for name, key, style in (
                ("Each update, in sample", "error_in", "second"),
                ("Each update, holdout", "error_out", "second dashed"),
                ("Pocket, in sample", "pocket_error_in", "first"),
                ("Pocket, holdout", "pocket_error_out", "first dashed"),
            )
            if approval["trace"][0][key] is not None
        ]
        start = version["options"]["pocket"]["start"]
        updates = Axis(f"Update (0 is the {start} seed)", least_step=1)
        yield line_chart("Error at each update", updates, _share("Error"), series)
        axes = _share("Probability of approval"), _share("Approved by officers")
        yield _against_officers("Calibration", version["report"]["approval"], *axes)
    if version["line"]:
        currency = decider.schema.currency
        axes = Axis(f"Predicted line, {currency}"), Axis(f"Granted line, {currency}")
        yield _against_officers("Predicted against granted lines", version["report"]["line"], *axes)


def _against_officers(title: str, report: Json, x_axis: Axis, y_axis: Axis) -> Markup:
    points = [(part["predicted"], part["observed"]) for part in report["calibration"]]
    ends = min(map(min, points)), max(map(max, points))
    series = [
        Series("Perfect agreement", [(end, end) for end in ends], "guide dashed"),
        Series(f"Deciles of the {report['measured_on']} records", points, "first dots"),
    ]
    return line_chart(title, x_axis, y_axis, series)


def _effect_axes(schema: Schema) -> dict[str, Axis]:
    return {
        "approval": Axis("Score, against the average", partial(decimal, sign="+")),
        "line": Axis(
            f"{schema.currency}, against the average",
            partial(rough_money, currency=schema.currency, sign="+"),
        ),
    }


def effect_charts(decider: Decider, name: str) -> Iterator[Markup]:
    """One for each model that uses the field."""
    schema, seen = decider.schema, decider.version["profile"][name]
    field, axes = schema.columns[name], _effect_axes(schema)
    for model, signal in (("approval", decider.approval), ("line", decider.line)):
        if not signal or name not in signal.fields or seen["min"] is None:
            continue
        title = f"Effect on the {'approval score' if model == 'approval' else 'credit line'}"
        if field.is_numeric:
            xs = _places(signal, field, seen)
            curve = Series(
                name, list(zip(xs.tolist(), _effects(signal, schema, name, xs), strict=True))
            )
            yield line_chart(title, Axis(field.label), Axis(axes[model].label), [curve])
        else:
            codes = np.sort(np.argsort(seen["counts"][:-1], kind="stable")[-_MOST_BARS:])
            labels = np.array(labels_of(field, []), object)[codes]
            bars = zip(labels, _effects(signal, schema, name, codes.astype(float)), strict=True)
            yield bar_chart(title, axes[model], list(bars))


def _places(signal: Signal, field: Field, seen: Json) -> Floats:
    """Where to draw a curve: both sides of each step, and not far into a long tail."""
    terms = [term for term in signal.terms if term.field == field.name]
    steps = [term.threshold for term in terms if term.kind == "step"]
    inner = [*seen["cuts"], *steps] or [seen["min"], seen["max"]]
    margin = (max(inner) - min(inner)) / 2 or seen["max"] - seen["min"]
    low, high = max(seen["min"], min(inner) - margin), min(seen["max"], max(inner) + margin)
    corners = [*np.nextafter(steps, -np.inf), *np.nextafter(steps, np.inf)]
    corners += [end for term in terms for end in (term.low, term.high)]
    return np.unique(np.clip([*np.linspace(low, high, 40), *corners], low, high))


def _effects(signal: Signal, schema: Schema, name: str, xs: Floats) -> list[float]:
    values = np.full((len(xs), len(schema.columns)), np.nan)
    values[:, schema.position[name]] = xs
    return [row["fields"][name] for row in signal.contributions(values)]


def contribution_charts(schema: Schema, contributions: Json) -> Iterator[Markup]:
    for model, title in (("approval", "What moved the score"), ("line", "What moved the line")):
        if parts := contributions[model] and contributions[model]["fields"]:
            ranked = sorted(parts, key=lambda name: -abs(parts[name]))
            bars = [(schema.columns[name].label, parts[name]) for name in ranked[:_MOST_BARS]]
            if rest := ranked[_MOST_BARS:]:
                bars.append((f"{len(rest)} other fields", sum(parts[name] for name in rest)))
            yield bar_chart(title, _effect_axes(schema)[model], bars)
