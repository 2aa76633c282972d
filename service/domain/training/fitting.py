"""From a book to everything that a version holds, apart from its number and its policy."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace

import numpy as np

from service.domain.book.arrays import Book, held_out, holdout_start
from service.domain.checks import Json
from service.domain.deciding.signal import Signal, by_name, describe
from service.domain.errors import Invalid
from service.domain.notices import warning
from service.domain.oversight.groups import group_report
from service.domain.schema.bins import cuts_of, field_cuts, profile_of
from service.domain.schema.fields import Schema
from service.domain.training import figures as report
from service.domain.training.warnings import about_fields, about_fit, enough_rows
from service.learning import metrics
from service.learning.arrays import Floats, Mask
from service.learning.calibration import calibrate
from service.learning.candidates import UnusableField
from service.learning.models import Classifier, fit_approval, fit_line

LEAST_RECORDS = 10

Progress = Callable[[float], None]


@dataclass(frozen=True)
class _Fitted:
    model: Json
    figures: Json
    tables: Json
    # On every row of the book.
    signals: Floats
    # By field, on the training rows.
    effects: dict[str, Floats]


def train(
    schema: Schema,
    book: Book,
    options: Json,
    versions_compared: int = 1,
    progress: Progress = lambda share: None,
) -> Json:
    book, warnings = _real_or_synthetic(schema, book)
    if len(book) < LEAST_RECORDS:
        raise Invalid(
            "too_few_records",
            f"Training needs at least {LEAST_RECORDS} records with approved or a credit_line, "
            f"and there are {len(book)}. Import past applications first.",
        )
    start = holdout_start(book, options)
    holdout = held_out(book, options, start)
    obstacles = {"approval": _bars_approval(book, holdout), "line": _bars_line(book, holdout)}
    if all(obstacles.values()):
        raise Invalid("nothing_to_learn", " ".join(filter(None, obstacles.values())))
    for name, labels in (("approval", book.approved), ("line", book.lines)):
        if (obstacle := obstacles[name]) and not np.isnan(labels).all():
            warnings.append(warning(f"no_{name}_model", obstacle))

    pending = {}
    # The two models are independent, and NumPy lets them run side by side.
    with ThreadPoolExecutor() as pool:
        if not obstacles["approval"]:
            pending["approval"] = pool.submit(
                _approval, schema, book, holdout, options, versions_compared
            )
        if not obstacles["line"]:
            pending["line"] = pool.submit(_line, schema, book, holdout)
        for done, _ in enumerate(as_completed(pending.values()), 1):
            progress(0.8 * done / len(pending))
    try:
        fitted = {name: future.result() for name, future in pending.items()}
    except UnusableField as error:
        raise Invalid("unusable_field", str(error)) from None

    training = book.take(~holdout)
    # From here on the work goes column by column.
    training = replace(training, values=np.asfortranarray(training.values))
    profile = {
        name: profile_of(column, field_cuts(field, column))
        for (name, field), column in zip(schema.columns.items(), training.values.T, strict=True)
        if field.use != "monitor"
    }
    for name, fit in fitted.items():
        fit.model["profile"] = profile_of(fit.signals[~holdout], cuts_of(fit.signals[~holdout]))
        warnings += about_fit(schema, name, fit.figures)
    effects = {name: fit.effects for name, fit in fitted.items()}
    return {
        "schema": schema.document,
        "options": options,
        "data": {
            "rows": len(book),
            "training_rows": len(training),
            "holdout_rows": int(holdout.sum()),
            "synthetic_rows": int(book.synthetic.sum()),
            "holdout_from": start,
            "last_record_id": int(book.ids.max()),
            "fingerprint": book.fingerprint(),
        },
        **{name: fitted[name].model if name in fitted else None for name in obstacles},
        "profile": profile,
        "metrics": {name: fitted[name].figures if name in fitted else None for name in obstacles},
        "report": {
            "caveat": report.CAVEAT,
            **{name: fitted[name].tables if name in fitted else None for name in obstacles},
            "fields": report.field_tables(schema, training, profile, effects),
            "groups": _groups(schema, book, fitted),
        },
        "warnings": [*warnings, *about_fields(schema, training)],
    }


def _real_or_synthetic(schema: Schema, book: Book) -> tuple[Book, list[Json]]:
    """The demo's records count only until there are enough real ones."""
    if not (synthetic := int(book.synthetic.sum())):
        return book, []
    if len(book) - synthetic >= enough_rows(schema):
        detail = f"The demo's {synthetic} synthetic records were left out."
        return book.take(~book.synthetic), [warning("demo_records_ignored", detail)]
    return book, [
        warning("demo_model", "Trained on the demo's synthetic records. Do not lend on it.")
    ]


def _bars_approval(book: Book, holdout: Mask) -> str | None:
    if (labelled := np.count_nonzero(~np.isnan(book.approved))) < LEAST_RECORDS:
        return f"Only {labelled} records say whether they were approved; {LEAST_RECORDS} must."
    for label, word in ((0, "declined"), (1, "approved")):
        if not (book.approved[~holdout] == label).any():
            return f"No training record was {word}, so approval cannot be learned."
    return None


def _bars_line(book: Book, holdout: Mask) -> str | None:
    granted = ~np.isnan(book.lines)
    if granted.sum() < LEAST_RECORDS:
        return f"Only {granted.sum()} records have a granted credit line; {LEAST_RECORDS} must."
    if granted[~holdout].sum() < 2:
        return "The holdout leaves under 2 credit lines to train on. Lower it."
    return None


def _scored_values(schema: Schema, book: Book, rows: Mask) -> Floats:
    return book.values[np.ix_(rows, np.array([schema.position[n] for n in schema.scored], np.intp))]


def _measure(
    model: Json, schema: Schema, book: Book, rows: Mask, holdout: Mask
) -> tuple[Floats, dict[str, Floats], dict[str, Floats]]:
    """Adds the fields' averages to the model. Returns signals, parts on `rows`, and effects."""
    signal = Signal(model, schema)
    parts = signal.by_field(book.values)
    by_field = dict(zip(signal.fields, parts.T, strict=True))
    own = {name: part[rows] for name, part in by_field.items()}
    model["averages"] = {name: float(part.mean()) for name, part in own.items()}
    effects = {name: part[~holdout] - model["averages"][name] for name, part in by_field.items()}
    return parts.sum(axis=1) + signal.intercept, own, effects


def _line(schema: Schema, book: Book, holdout: Mask) -> _Fitted:
    inside, outside = (~np.isnan(book.lines) & side for side in (~holdout, holdout))
    inputs = [schema.inputs[schema.position[name]] for name in schema.scored]
    lines = book.lines[inside]
    fit = fit_line(_scored_values(schema, book, inside), lines, inputs)
    model = describe(fit.terms, fit.weights[0]) | {"largest": float(lines.max())}
    estimates, _, effects = _measure(model, schema, book, inside, holdout)
    figures = report.in_and_out(
        *(
            report.line_figures(estimates[rows], book.lines[rows], float(lines.mean()))
            for rows in (inside, outside)
        )
    )
    shown = outside if outside.any() else inside
    tables = {
        "measured_on": "holdout" if outside.any() else "training",
        "calibration": metrics.by_decile(estimates[shown], book.lines[shown]),
    }
    return _Fitted(model, figures, tables, estimates, effects)


def _approval(schema: Schema, book: Book, holdout: Mask, options: Json, compared: int) -> _Fitted:
    inside, outside = (~np.isnan(book.approved) & side for side in (~holdout, holdout))
    inputs = [schema.inputs[schema.position[name]] for name in schema.scored]
    approved = book.approved > 0
    fit = fit_approval(
        _scored_values(schema, book, inside),
        approved[inside],
        inputs,
        seed=options["seed"],
        **options["pocket"],
    )
    final = len(fit.updates) - 1 if options["pocket"]["variant"] == "pla" else -1
    model = describe(fit.path.terms, fit.path.weights[final])
    scores, parts, effects = _measure(model, schema, book, inside, holdout)
    slope, offset = calibrate(scores[inside], approved[inside])
    calibration = {"slope": slope, "offset": offset}
    path_scores = fit.path.signals(_scored_values(schema, book, outside), inputs)
    trace = _trace(fit, (path_scores > 0) != approved[outside, None])
    model |= {
        "seed_weights": by_name(fit.path.terms, fit.path.weights[0]),
        "calibration": calibration,
        "references": _references(scores[inside], parts),
        "trace": trace,
    }
    rate = float(approved[inside].mean())
    figures = report.in_and_out(
        *(
            report.approval_figures(scores[rows], approved[rows], calibration, rate)
            for rows in (inside, outside)
        )
    )
    figures |= {
        "seed_error_in": trace[0]["error_in"],
        "seed_error_out": trace[0]["error_out"],
        "updates": fit.updates[-1],
        "error_out_interval": report.error_interval(
            figures["error_out"], figures["rows_out"], compared
        ),
    }
    shown = outside if outside.any() else inside
    tables = {"measured_on": "holdout" if outside.any() else "training"}
    tables |= report.approval_tables(scores[shown], approved[shown], calibration)
    return _Fitted(model, figures, tables, scores, effects)


def _trace(fit: Classifier, holdout_mistakes: Mask) -> list[Json]:
    points = len(fit.updates)
    return [
        {
            "update": update,
            "error_in": float(fit.errors[index]),
            "error_out": metrics.mean(holdout_mistakes[:, index]),
            "pocket_error_in": float(fit.errors[points + index]),
            "pocket_error_out": metrics.mean(holdout_mistakes[:, points + index]),
        }
        for index, update in enumerate(fit.updates)
    ]


def _references(scores: Floats, parts: dict[str, Floats]) -> list[Json]:
    """Each field's average part among applicants just above a score, for ranking reasons.

    A policy can move the cut-off without retraining, so there is one for every level.
    """
    order = np.argsort(scores, kind="stable")
    band = max(len(order) // 20, 1)
    starts = {*range(0, len(order), band), int(np.searchsorted(scores[order], 0, side="right"))}
    bands = [order[start : start + band] for start in sorted(starts) if start < len(order)]
    return [
        {
            "from_score": float(scores[rows[0]]),
            "fields": {
                name: float(part.take(rows).sum()) / len(rows) for name, part in parts.items()
            },
        }
        for rows in bands
    ]


def _groups(schema: Schema, book: Book, fitted: dict[str, _Fitted]) -> Json:
    """What the models alone, before any policy, would give the whole book."""
    nothing = np.full(len(book), np.nan)
    approved = (fitted["approval"].signals > 0).astype(float) if "approval" in fitted else nothing
    lines = np.where(approved == 0, np.nan, fitted["line"].signals) if "line" in fitted else nothing
    return group_report(schema, book.values, approved, lines)
