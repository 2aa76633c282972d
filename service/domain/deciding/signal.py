"""One model of a version: its terms as JSON, and the signal w·z that they give."""

import math
from functools import cached_property

import numpy as np

from service.domain.checks import Json
from service.domain.schema.fields import Schema
from service.learning.arrays import Floats, row_blocks
from service.learning.terms import Features, Term

# So many rows' terms fit in the processor's cache.
BLOCK_ROWS = 256

_DETAILS = {"step": ("op", "threshold"), "power": ("power",), "category": ("value",)}
_CLIPPED = ("linear", "log", "power", "ramp")


def by_name(terms: list[Term], weights: Floats) -> dict[str, float]:
    return dict(zip(["intercept", *(term.name for term in terms)], weights.tolist(), strict=True))


def describe(terms: list[Term], weights: Floats) -> Json:
    described: list[Json] = [
        {"name": "intercept", "field": None, "kind": "intercept", "weight": float(weights[0])}
    ]
    for term, weight in zip(terms, weights[1:].tolist(), strict=True):
        entry: Json = {"name": term.name, "field": term.field, "kind": term.kind}
        entry |= {key: getattr(term, key) for key in _DETAILS.get(term.kind, ())}
        if term.kind in _CLIPPED:
            bounds = {"low": term.low, "high": term.high}
            entry |= {key: x if math.isfinite(x) else None for key, x in bounds.items()}
        described.append(entry | {"when_missing": term.when_missing, "weight": weight})
    return {"weights": by_name(terms, weights), "terms": described}


def _term(entry: Json) -> Term:
    return Term(**{k: v for k, v in entry.items() if k not in ("name", "weight") and v is not None})


class Signal:
    """A row's result does not depend on the rows beside it, to the last bit.

    That is why the sums run along each row, and not through a matrix product.
    """

    def __init__(self, model: Json, schema: Schema) -> None:
        intercept, *entries = model["terms"]
        self.intercept: float = intercept["weight"]
        self.terms = [_term(entry) for entry in entries]
        self.weights = np.array([entry["weight"] for entry in entries], float)
        self._phi = Features(self.terms, schema.inputs)
        self._model = model
        # A field's terms stand together.
        owners = [term.field for term in self.terms]
        self.fields = list(dict.fromkeys(owners))
        self._starts = np.array([owners.index(field) for field in self.fields], dtype=np.intp)

    def products(self, values: Floats) -> Floats:
        products = self._phi.block(values)
        products *= self.weights
        return products

    def __call__(self, values: Floats) -> Floats:
        if len(values) > BLOCK_ROWS:
            return np.concatenate(
                [self(values[rows]) for rows in row_blocks(len(values), BLOCK_ROWS)]
            )
        return self.total(self.products(values))

    def total(self, products: Floats) -> Floats:
        return np.asarray(np.add.reduce(products, axis=1) + self.intercept)

    def parts(self, products: Floats) -> Floats:
        return np.add.reduceat(products, self._starts, axis=1) if self.fields else products

    def by_field(self, values: Floats) -> Floats:
        """Each field's part of the signal: a column for each of `fields`."""
        parts = np.zeros((len(values), len(self.fields)), order="F")
        for rows in row_blocks(len(values), BLOCK_ROWS):
            parts[rows] = self.parts(self.products(values[rows]))
        return parts

    @cached_property
    def averages(self) -> Floats:
        """Each field's part for the average training applicant."""
        return np.array([self._model["averages"][field] for field in self.fields], float)

    def contributions(self, values: Floats) -> list[Json]:
        base = self.intercept + float(self.averages.sum())
        return [
            {"base": base, "fields": dict(zip(self.fields, amounts, strict=True))}
            for amounts in (self.by_field(values) - self.averages).tolist()
        ]
