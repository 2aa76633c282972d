"""Computes a model's weighted sum of terms: a score, a line estimate or the log-odds of default."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import UNSET
from msgspec.structs import asdict

from service.domain.decisioning.decision import FieldContributions
from service.domain.decisioning.scorecard import WeightedTerm
from service.domain.schema.fields import Schema
from service.learning.arrays import Floats, filled
from service.learning.terms import Features, Term

_DETAILS = {"step": ("op", "threshold"), "power": ("power",), "category": ("value",)}
_CLIPPED = ("linear", "log", "power", "ramp")


def by_name(terms: list[Term], weights: Floats) -> dict[str, float]:
    return dict(zip(["intercept", *(term.name for term in terms)], weights.tolist(), strict=True))


def weighted_terms(terms: list[Term], weights: Floats) -> tuple[WeightedTerm, ...]:
    """`weights` starts with the intercept."""
    stated = [
        WeightedTerm(name="intercept", field=None, kind="intercept", weight=float(weights[0]))
    ]
    for term, weight in zip(terms, weights[1:].tolist(), strict=True):
        details = {key: getattr(term, key) for key in _DETAILS.get(term.kind, ())}
        if term.kind in _CLIPPED:
            bounds = {"low": term.low, "high": term.high}
            details |= {key: x if math.isfinite(x) else None for key, x in bounds.items()}
        stated.append(
            WeightedTerm(
                name=term.name,
                field=term.field,
                kind=term.kind,
                when_missing=term.when_missing,
                weight=weight,
                **details,
            )
        )
    return tuple(stated)


def _unweighted(term: WeightedTerm) -> Term:
    given = {key: x for key, x in asdict(term).items() if x is not None and x is not UNSET}
    del given["name"], given["weight"]
    return Term(**given)


class LinearPredictor:
    """Sums along each row, because a matrix product's last bits would depend on the other rows."""

    def __init__(
        self,
        terms: Sequence[WeightedTerm],
        schema: Schema,
        averages: Mapping[str, float] | None = None,
    ) -> None:
        """`contributions` are measured from the fields' `averages`, or else from zero."""
        intercept, *others = terms
        self.intercept = intercept.weight
        self.terms = [_unweighted(term) for term in others]
        self.weights = np.array([term.weight for term in others], float)
        self._features = Features(self.terms, schema.inputs)
        owners = [term.field for term in self.terms]
        self.fields = list(dict.fromkeys(owners))
        self._starts = np.array([owners.index(field) for field in self.fields], dtype=np.intp)
        self._averages = np.array([averages[field] if averages else 0.0 for field in self.fields])

    def products(self, values: Floats) -> Floats:
        products = self._features.block(values)
        products *= self.weights
        return products

    def __call__(self, values: Floats) -> Floats:
        return filled(np.empty(len(values)), lambda rows: self.total(self.products(values[rows])))

    def total(self, products: Floats) -> Floats:
        return np.asarray(np.add.reduce(products, axis=1) + self.intercept)

    def parts(self, products: Floats) -> Floats:
        return np.add.reduceat(products, self._starts, axis=1) if self.fields else products

    def by_field(self, values: Floats) -> Floats:
        """Returns each field's part of the weighted sum, with a column for each of `fields`."""
        parts = np.zeros((len(values), len(self.fields)), order="F")
        return filled(parts, lambda rows: self.parts(self.products(values[rows])))

    def contributions(self, values: Floats) -> list[FieldContributions]:
        base = self.intercept + float(self._averages.sum())
        return [
            FieldContributions(base, dict(zip(self.fields, amounts, strict=True)))
            for amounts in (self.by_field(values) - self._averages).tolist()
        ]
