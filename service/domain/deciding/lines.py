"""From the line model's estimate to the credit line that the policy allows."""

from collections.abc import Iterator

import numpy as np

from service.domain.deciding.decision import Reason
from service.domain.deciding.policy import LinePolicy
from service.domain.deciding.rules import Objection, missing_for_policy
from service.domain.schema.fields import Schema
from service.domain.structs import Amount
from service.learning.arrays import Floats, Mask


class LineLimits:
    """Floor, ceiling, caps and rounding. Without `round_to`, a line is cut to whole cents."""

    def __init__(self, policy: LinePolicy, schema: Schema, largest_trained: float) -> None:
        self._least = float(policy.min or 0)
        self._most = float(policy.max or max(largest_trained, self._least))
        self._step = float(policy.round_to or 0.01)
        self._step_millionths = float(round(self._step * 1_000_000))
        self._caps = [
            (schema.columns[cap.field], schema.position[cap.field], cap.times)
            for cap in policy.caps or ()
        ]

    def amounts(self, estimates: Floats, values: Floats) -> list[Amount]:
        """Where a cap is under the floor, `objections` declines and the amount is not used."""
        amounts = np.minimum(estimates, self._most)
        for _, column, times in self._caps:
            amounts = np.fmin(amounts, values[:, column] * times)
        # The slack keeps 0.29 / 0.01 from rounding down to 28.
        rounded = np.floor(amounts / self._step + 1e-7) * self._step_millionths / 1_000_000
        lines = np.maximum(np.minimum(rounded, amounts), self._least)
        return [line if line % 1 else int(line) for line in lines.tolist()]

    def objections(self, values: Floats) -> Iterator[tuple[Mask, Objection]]:
        for field, column, times in self._caps:
            yield np.isnan(values[:, column]), missing_for_policy(field)
            if self._least:
                text = f"{field.label} is too low for the smallest credit line on offer"
                too_low = Reason("cap_below_minimum", "policy", field.name, text)
                yield values[:, column] * times < self._least, Objection("decline", too_low)
