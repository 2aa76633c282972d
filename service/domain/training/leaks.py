"""Finds leaks: fields that give the label away, usually because they are known only afterwards."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from service.domain.schema.fields import Schema
from service.domain.schema.vocabulary import is_applicants_fact
from service.domain.text import listed
from service.domain.training.fitting import Fitted, ModelFitter
from service.domain.warnings import WarningMessage, warning
from service.learning.arrays import Floats
from service.learning.leaks import joint_r2, share_given_away, single_field_error, single_field_r2

ADVICE = "If it is known only after the decision, take it out of the schema."

_LEAST_OF_A_CLASS = 10
_DECISION_ERROR, _LINE_R2 = 0.05, 0.995
# No legitimate field comes near either: a bureau score alone has an error of a quarter or more.
_DEFAULT_ERROR, _DEFAULT_SHARE = 0.1, 0.25
# Several legitimate fields together predict much better than one, so these limits are tighter.
_JOINT_DECISION_ERROR, _JOINT_DEFAULT_ERROR = 0.01, 0.05
_LEAST_JOINT_ROWS = 50
_MOST_JOINT_FIELDS = 8
_MOST_JOINT_ROWS = 20_000


def _has_both_classes(labels: Floats, least: int = _LEAST_OF_A_CLASS) -> bool:
    return bool(min((labels == 1).sum(), (labels == 0).sum()) >= least)


def of_decisions(name: str, column: Floats, approved: Floats, is_category: bool) -> str | None:
    """In this module, a label is NaN where a row has none."""
    if not _has_both_classes(approved):
        return None
    known = ~np.isnan(approved)
    error = single_field_error(column[known], approved[known] > 0, is_category)
    found = f"{name} alone tells approvals from declines {1 - error:.1%} of the time"
    return found if error <= _DECISION_ERROR else None


def of_lines(name: str, column: Floats, lines: Floats, is_category: bool) -> str | None:
    if (granted := ~np.isnan(lines)).sum() < 2 * _LEAST_OF_A_CLASS:
        return None
    r2 = single_field_r2(column[granted], lines[granted], is_category)
    return f"{name} alone explains {r2:.1%} of the lines" if r2 >= _LINE_R2 else None


def of_defaults(name: str, column: Floats, defaulted: Floats, is_category: bool) -> str | None:
    if not _has_both_classes(defaulted):
        return None
    known = ~np.isnan(defaulted)
    arguments = column[known], defaulted[known] > 0, is_category
    if (error := single_field_error(*arguments)) <= _DEFAULT_ERROR:
        return f"{name} alone tells defaults from good loans {1 - error:.1%} of the time"
    if defaulted[known].mean() < 0.6 and (share := share_given_away(*arguments)) >= _DEFAULT_SHARE:
        return f"{share:.0%} of the defaults have values of {name} that hardly any good loan has"
    return None


def _fewest(
    effects: Mapping[str, Floats], fit: Callable[[Sequence[Floats]], float], enough: float
) -> tuple[list[str], float]:
    """Returns the fewest of a model's strongest fields that fit well `enough`, and their fit."""
    names = sorted(effects, key=lambda name: -effects[name].var())[:_MOST_JOINT_FIELDS]
    if not names or (best := fit([effects[name] for name in names])) < enough:
        return [], 0.0
    for spared in names[::-1]:
        rest = [name for name in names if name != spared]
        if rest and (without := fit([effects[name] for name in rest])) >= enough:
            names, best = rest, without
    return names, best


def of_several_fields(
    schema: Schema, fitter: ModelFitter, fitted: Fitted, labels: Floats, named: set[str]
) -> Iterator[WarningMessage]:
    """Finds leaks of several fields together. The fields in `named` already have a warning."""
    rows = np.flatnonzero(~np.isnan(labels))
    rows = rows[:: len(rows) // _MOST_JOINT_ROWS + 1]
    labels = labels[rows]
    parts = {x: fitted.effect_of(x)[rows] for x in fitted.model.averages if x not in named}
    if fitter.model.unit == "money":
        if len(rows) < _LEAST_JOINT_ROWS:
            return
        names, fit = _fewest(parts, lambda chosen: joint_r2(chosen, labels), _LINE_R2)
        found = f"explain {fit:.1%} of the {fitter.target}"
    else:
        if not _has_both_classes(labels, _LEAST_JOINT_ROWS):
            return
        most, what = _JOINT_DEFAULT_ERROR, "defaults from good loans"
        if not fitter.learns_from_loans:
            most, what = _JOINT_DECISION_ERROR, "approvals from declines"
        names, fit = _fewest(
            parts,
            lambda chosen: 1 - single_field_error(np.sum(chosen, axis=0), labels > 0, False),
            1 - most,
        )
        found = f"tell {what} {fit:.1%} of the time"
    if not names:
        return
    found = f"{'Together, ' * (len(names) > 1)}{listed(names)} {found}."
    # Officers may follow a formula. Borrowers do not.
    if not fitter.learns_from_loans and all(
        is_applicants_fact(schema.columns[x].label) for x in names
    ):
        advice = "That is right if officers followed a formula, and all are known beforehand."
        yield warning("follows_a_formula", f"{found} {advice}", names[0])
    else:
        advice = "If any is known only after the decision, take it out of the schema."
        yield warning("leak", f"{found} {advice}", names[0])
