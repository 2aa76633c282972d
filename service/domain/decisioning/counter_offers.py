"""Says why a line is less than the amount requested."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from service.domain.decisioning import reason_text
from service.domain.decisioning.adverse_action import AdverseActionReasons
from service.domain.decisioning.credit_lines import GRADES, MODEL, LineLimits
from service.domain.decisioning.decision import Reason
from service.domain.decisioning.linear_predictor import LinearPredictor
from service.domain.decisioning.one_field_change import affected_fields
from service.domain.decisioning.policy import LinePolicy
from service.domain.decisioning.scorecard import Reference, Scorecard, WeightedTerm
from service.domain.schema.bins import Profile
from service.domain.schema.fields import Schema
from service.learning.arrays import Floats, Ints

# In the order of `LIMIT_NAMES`. The request is the lowest limit only if it was rounded down.
_OF_LIMITS = (
    ("rounded_down", "Credit lines are offered only in rounder amounts than the amount requested"),
    ("model", "The amount requested is more than is offered on applications like this one"),
    ("grades", "The amount requested is more than is offered at this level of risk"),
    ("max", "The amount requested is more than the largest credit line on offer"),
)


class CounterOfferReasons:
    def __init__(self, scorecard: Scorecard, schema: Schema, limits: LineLimits) -> None:
        self._scorecard, self._schema = scorecard, schema
        caps = zip((scorecard.policy.line or LinePolicy()).caps or (), limits.caps, strict=False)
        self._of_limits = [(Reason(code, "line", None, text),) for code, text in _OF_LIMITS] + [
            (Reason(x.name, "line", *reason_text.of_cap(cap, x, schema, "the amount requested")),)
            for cap, x in caps
        ]

    def __call__(self, values: Floats, lowest: Ints) -> list[tuple[Reason, ...]]:
        """If a model set the `lowest` limit, the reasons are the fields that cost most."""
        found = [self._of_limits[index] for index in lowest.tolist()]
        for index in (MODEL, GRADES):
            if (rows := (lowest == index).nonzero()[0]).size:
                predictor, reasons = self._of_line if index == MODEL else self._of_risk
                ranked = reasons(values[rows], predictor.products(values[rows]))
                for row, own in zip(rows.tolist(), ranked, strict=True):
                    found[row] = own or found[row]
        return found

    @cached_property
    def _of_line(self) -> tuple[LinearPredictor, AdverseActionReasons]:
        assert self._scorecard.line
        # Asking for more may raise the estimate, but that is no reason why less is offered.
        requested = affected_fields(self._schema.document.requested or "", self._schema)
        terms = [term for term in self._scorecard.line.terms if term.field not in requested]
        return self._against_the_best(terms, self._scorecard.profile)

    @cached_property
    def _of_risk(self) -> tuple[LinearPredictor, AdverseActionReasons]:
        risk = self._scorecard.risk
        assert risk
        terms = [replace(term, weight=-term.weight) for term in risk.terms]
        return self._against_the_best(terms, risk.borrowers.profile)

    def _against_the_best(
        self, terms: Sequence[WeightedTerm], profile: Mapping[str, Profile]
    ) -> tuple[LinearPredictor, AdverseActionReasons]:
        """Compares each field with its best decile or category, which few applicants reach."""
        predictor, schema = LinearPredictor(terms, self._schema), self._schema
        best = {}
        for index, name in enumerate(predictor.fields):
            seen = profile[name]
            points = np.flatnonzero(seen.counts[:-1])
            points = np.array(seen.cuts or [np.nan]) if schema.columns[name].is_numeric else points
            tried = np.full((max(len(points), 1), len(schema.columns)), np.nan)
            tried[: len(points), schema.position[name]] = points
            best[name] = float(predictor.by_field(tried)[:, index].max())
        reference = [Reference(0, best)]
        return predictor, AdverseActionReasons("line", terms, reference, 0, schema, profile)
