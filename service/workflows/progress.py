"""How a long workflow reports to whoever runs it: a terminal, or a job."""

from collections.abc import Callable
from typing import NamedTuple

from service.domain.jobs import JobResult
from service.store.database import Connection


class ProgressCallback(NamedTuple):
    progress: Callable[[float], None] = lambda share: None
    # Called inside the last transaction, so that a job ends exactly when its work takes effect.
    finish: Callable[[Connection, JobResult], None] = lambda connection, result: None


NO_CALLBACK = ProgressCallback()
