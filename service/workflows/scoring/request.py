"""What a caller asks to have decided."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from service.domain.access import Caller


class PredictionRequest(NamedTuple):
    caller: Caller
    # As they were sent. Nothing has checked them yet.
    applicants: Sequence[Any]
    # None stands for the live version.
    version: int | None = None
    explain: bool = False
    record: bool = True
    idempotency_header: str | None = None
    # Whether errors are keyed by field alone, and not by row first.
    single: bool = False
    # False where the reply leaves them out. A decision that is recorded has them all the same.
    wants_reasons: bool = True
    # None leaves it to the version's standing now. A file settles it once, for all its parts.
    is_trial: bool | None = None

    @property
    def needs_reasons(self) -> bool:
        return self.wants_reasons or self.record or self.explain
