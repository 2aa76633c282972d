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
    ("rounded_down", "The amount requested is rounded down to the nearest credit line on offer"),
    ("model", "The amount requested is more than is offered on applications like this one"),
    ("grades", "The amount requested is more than is offered at this level of risk"),
    ("max", "The amount requested is more than the largest credit line on offer"),
)


class CounterOfferReasons:
    def __init__(self, scorecard: Scorecard, schema: Schema, limits: LineLimits) -> None:
        self._scorecard, self._schema = scorecard, schema
        # For each grade, whether a safer grade has a larger line.
        largest = np.array([x.max_line or np.inf for x in scorecard.policy.grades or ()])
        self._can_improve = np.maximum.accumulate(largest) > largest
        caps = zip((scorecard.policy.line or LinePolicy()).caps or (), limits.caps, strict=True)
        self._of_limits = [(Reason(code, "line", None, text),) for code, text in _OF_LIMITS] + [
            (Reason(x.name, "line", *reason_text.of_cap(cap, x, schema, "the amount requested")),)
            for cap, x in caps
        ]

    def __call__(
        self, values: Floats, lowest: Ints, grades: Floats | None
    ) -> list[tuple[Reason, ...]]:
        """If a model set the `lowest` limit, the reasons are the fields that cost most."""
        found = [self._of_limits[index] for index in lowest.tolist()]
        for index in (MODEL, GRADES):
            rows = (lowest == index).nonzero()[0]
            if index == GRADES and grades is not None:
                rows = rows[self._can_improve[grades[rows].astype(int)]]
            if rows.size:
                of_model = self._of_line if index == MODEL else self._of_risk
                for row, own in zip(rows.tolist(), of_model(values[rows]), strict=True):
                    found[row] = own or found[row]
        return found

    @cached_property
    def _of_line(self) -> "_FieldReasons":
        line = self._scorecard.line
        assert line
        return _FieldReasons(line.terms, line.averages, self._schema, self._scorecard.profile)

    @cached_property
    def _of_risk(self) -> "_FieldReasons":
        risk = self._scorecard.risk
        assert risk
        terms = [replace(term, weight=-term.weight) for term in risk.terms]
        averages = {name: -x for name, x in risk.averages.items()}
        return _FieldReasons(terms, averages, self._schema, risk.borrowers.profile)


class _FieldReasons:
    """Names the fields that fall short of the average. Failing that, names the field that falls
    furthest short of its best decile or category. `terms` give a score in which higher is better.
    """

    def __init__(
        self,
        terms: Sequence[WeightedTerm],
        averages: dict[str, float],
        schema: Schema,
        profile: Mapping[str, Profile],
    ) -> None:
        # The amount requested may move a model, but it is no reason why less is offered.
        requested = affected_fields(schema.document.requested or "", schema)
        terms = [term for term in terms if term.field not in requested]
        self._predictor, best = LinearPredictor(terms, schema), {}
        for index, name in enumerate(self._predictor.fields):
            seen, is_numeric = profile[name], schema.columns[name].is_numeric
            points = seen.cuts if is_numeric else np.flatnonzero(seen.counts[:-1])
            tried = np.full((max(len(points), 1), len(schema.columns)), np.nan)
            tried[: len(points), schema.position[name]] = points
            best[name] = float(self._predictor.by_field(tried)[:, index].max())
        self._by_average, self._by_best = (
            AdverseActionReasons("line", terms, [Reference(0, x)], 0, schema, profile)
            for x in (averages, best)
        )

    def __call__(self, values: Floats) -> list[tuple[Reason, ...]]:
        products = self._predictor.products(values)
        found = self._by_average(values, products)
        if rows := [row for row, own in enumerate(found) if not own]:
            for row, own in zip(rows, self._by_best(values[rows], products[rows]), strict=True):
                found[row] = own[:1]
        return found
