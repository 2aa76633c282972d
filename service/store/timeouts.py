"""Timeouts for each wait for the database, and budgets for all of a request's waits together."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from service.domain.errors import Unavailable

# The budget of a decision or a health check, which must end within ten seconds.
DECISION_SECONDS = 9
# The timeouts of other work: for a connection, for a lock, and for one statement.
CONNECT_SECONDS, LOCK_SECONDS, STATEMENT_SECONDS = 7, 30, 600


@dataclass(slots=True)
class TimeoutBudget:
    seconds_left: float


_budgets: ContextVar[tuple[TimeoutBudget, ...]] = ContextVar("budgets", default=())


@contextmanager
def timeout_budget(seconds: float) -> Iterator[TimeoutBudget]:
    """The block's waits share these seconds. Time spent computing does not count."""
    token = _budgets.set((*_budgets.get(), budget := TimeoutBudget(seconds)))
    try:
        yield budget
    finally:
        _budgets.reset(token)


def is_urgent() -> bool:
    """Whether this thread has a timeout budget, as decisions and health checks do."""
    return bool(_budgets.get())


def seconds_left(at_most: float) -> float:
    return max(min([at_most, *(x.seconds_left for x in _budgets.get())]), 0)


class Wait:
    """Times one wait of at most `seconds`, and takes that time from the thread's budgets."""

    def __init__(self, seconds: float) -> None:
        self.seconds, self._started = seconds_left(seconds), time.monotonic()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    @property
    def is_over(self) -> bool:
        return self.elapsed >= self.seconds

    def __enter__(self) -> "Wait":
        return self

    def __exit__(self, *exc_info: object) -> None:
        for budget in _budgets.get():
            budget.seconds_left -= self.elapsed


class TimedSemaphore:
    """A semaphore that raises `Unavailable(code, detail)` if it cannot be acquired in time."""

    def __init__(self, count: int, code: str, detail: str) -> None:
        self._free, self._refusal = threading.Semaphore(count), (code, detail)

    @contextmanager
    def acquire(
        self, wait_seconds: float, each_second: Callable[[], object] = object
    ) -> Iterator[None]:
        """Holds the semaphore. While waiting it calls `each_second`, which may raise to give up."""
        with Wait(wait_seconds) as wait:
            while not self._free.acquire(timeout=min(max(wait.seconds - wait.elapsed, 0), 1)):
                if wait.is_over:
                    raise Unavailable(*self._refusal)
                each_second()
        try:
            yield
        finally:
            self._free.release()
