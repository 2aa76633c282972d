"""Builds the terms that need no search, and finds the constant and duplicate fields."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from service.learning.arrays import Computed, Floats, blocks_of, first_duplicates, varies
from service.learning.terms import Features, Input, Term

# Beyond these limits, a category's rarest values share one weight.
_MOST_LEVELS_OF_A_FIELD = 200
_MOST_LEVELS_IN_ALL = 1000


class UnusableField(Exception):
    """A declared feature is undefined on some training rows."""


def present(column: Floats) -> Floats:
    """Returns the values that are not missing. A complete column is not copied."""
    missing = np.isnan(column)
    return column[~missing] if missing.any() else column


def is_constant(column: Floats) -> bool:
    known = present(column)
    return not len(known) or (len(known) == len(column) and not varies(known))


def duplicate_inputs(values: Floats, inputs: Sequence[Input]) -> dict[int, int]:
    """Maps each input that duplicates an earlier input, up to units or labels, to that input."""
    columns = np.zeros(values.shape, order="F")
    for index, source in enumerate(inputs):
        known = ~np.isnan(values[:, index])
        column = values[known, index]
        if source.kind == "category":
            _, first_row, codes = np.unique(column, return_index=True, return_inverse=True)
            column = first_row[codes].astype(float)
        if len(column) and varies(column):
            columns[known, index] = (column - column.mean()) / column.std()
            columns[:, index] *= np.sqrt(len(values) / len(column))
    return {
        index: int(first)
        for index, first in enumerate(first_duplicates(columns.T @ columns / len(values)))
        if first != index
        and (inputs[index].kind == "category") == (inputs[first].kind == "category")
        and np.array_equal(np.isnan(values[:, index]), np.isnan(values[:, first]))
    }


def without_duplicates(values: Floats, inputs: Sequence[Input]) -> list[Input]:
    """Returns the inputs, with only the declared features left on a constant or a duplicate."""
    trimmed = list(inputs)
    for index, first in duplicate_inputs(values, inputs).items():
        if inputs[index].kind == "category" or inputs[first].auto:
            trimmed[index] = replace(inputs[index], kind="number", auto=False)
    for index, source in enumerate(trimmed):
        known = present(values[:, index])
        if not len(known) or not varies(known):
            trimmed[index] = replace(source, kind="number", auto=False)
    return trimmed


def fixed_terms(values: Floats, inputs: Sequence[Input]) -> list[Term]:
    """Returns the declared features, then category, boolean and "is missing" terms."""
    categories = sum(source.kind == "category" for source in inputs)
    most_levels = min(_MOST_LEVELS_OF_A_FIELD, _MOST_LEVELS_IN_ALL // max(categories, 1))
    declared, others = [], []
    for source, column in zip(inputs, values.T, strict=True):
        known = present(column)
        declared += [_bounded(term, source, known) for term in source.declared]
        if source.kind == "boolean":
            others.append(Term(source.name, "boolean"))
        elif source.kind == "category":
            counts = np.bincount(known.astype(int))
            common = np.argsort(-counts, kind="stable")[:most_levels]
            # A category with two values needs a term for only one of them.
            codes = np.sort(common[counts[common] > 0])[int(np.count_nonzero(counts) == 2) :]
            others += [Term(source.name, "category", value=source.levels[c]) for c in codes]
        if 0 < len(known) < len(column):
            others.append(Term(source.name, "missing", when_missing=1.0))
    return declared + others


def _bounded(term: Term, source: Input, known: Floats) -> Term:
    if term.kind == "log":
        lowest = float(known.min(initial=0))
        if lowest <= -1:
            raise UnusableField(
                f"{source.name} has values down to {lowest:g}, where log(1 + x) is undefined. "
                "Declare them as codes for no value, or choose another feature."
            )
        term = replace(term, low=lowest)
    if source.missing_is_highest and term.kind != "step":
        term = replace(term, high=float(known.max(initial=0)))
    return term


def evaluate(
    terms: Sequence[Term], values: Floats, inputs: Sequence[Input]
) -> tuple[list[Term], Computed]:
    """Sets each term's `when_missing`, usually to its mean. Returns the terms and their values."""
    position = {source.name: index for index, source in enumerate(inputs)}
    phi = Features([replace(term, when_missing=0.0) for term in terms], inputs)
    totals = np.sum([block.sum(axis=0) for block in blocks_of(phi(values))], axis=0)
    known = np.maximum(len(values) - np.isnan(values).sum(axis=0), 1)
    highest = phi.block(np.full((1, len(inputs)), 1e15))[0]
    stated = []
    for index, (term, total) in enumerate(zip(terms, totals, strict=True)):
        column = position[term.field]
        fill = highest[index] if inputs[column].missing_is_highest else total / known[column]
        stated.append(replace(term, when_missing=1.0 if term.kind == "missing" else float(fill)))
    return stated, Features(stated, inputs)(values)
