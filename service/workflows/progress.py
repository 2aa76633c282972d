"""How a long workflow reports to whoever runs it: a terminal, or a job."""

from collections.abc import Callable
from typing import NamedTuple

from service.domain.jobs import JobResult
from service.files.reader import Reader
from service.store.database import Connection


class ProgressCallback(NamedTuple):
    progress: Callable[[float], None] = lambda share: None
    # Called once every row of a file is checked, before any is published. It may raise.
    checked: Callable[[Reader], None] = lambda reader: None
    # Called inside the last transaction, so that a job ends exactly when its work takes effect.
    finish: Callable[[Connection, JobResult], None] = lambda connection, result: None


NO_CALLBACK = ProgressCallback()
