"""How long a thread may wait for the database: each wait on its own, and all of them together."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from service.domain.errors import Unavailable

# For all the waits of a decision or a health check, which must end within ten seconds.
DECISION_SECONDS = 9
# For any other work: to get a connection, to get a lock, and for one statement.
OPENING_SECONDS, LOCK_SECONDS, STATEMENT_SECONDS = 7, 30, 600


@dataclass(slots=True)
class TimeoutBudget:
    seconds_left: float


_budgets: ContextVar[tuple[TimeoutBudget, ...]] = ContextVar("allowances", default=())


@contextmanager
def timeout_budget(seconds: float) -> Iterator[TimeoutBudget]:
    """The block's waits share these seconds. Its own work, such as a large batch's, is free."""
    token = _budgets.set((*_budgets.get(), budget := TimeoutBudget(seconds)))
    try:
        yield budget
    finally:
        _budgets.reset(token)


def is_urgent() -> bool:
    """Whether this thread is inside `timeout_budget`."""
    return bool(_budgets.get())


def seconds_left(at_most: float) -> float:
    return max(min([at_most, *(x.seconds_left for x in _budgets.get())]), 0)


class Wait:
    """One wait, of at most these seconds. Its time is taken from the thread's allowances."""

    def __init__(self, seconds: float) -> None:
        self.seconds, self._started = seconds_left(seconds), time.monotonic()

    @property
    def so_far(self) -> float:
        return time.monotonic() - self._started

    @property
    def is_over(self) -> bool:
        return self.so_far >= self.seconds

    def __enter__(self) -> "Wait":
        return self

    def __exit__(self, *failure: object) -> None:
        for budget in _budgets.get():
            budget.seconds_left -= self.so_far


class TimedSemaphore:
    """For so many threads at once. One that gets none in time is refused with this problem."""

    def __init__(self, count: int, code: str, detail: str) -> None:
        self._free, self._refusal = threading.Semaphore(count), (code, detail)

    @contextmanager
    def one(
        self, wait_seconds: float, each_second: Callable[[], object] = object
    ) -> Iterator[None]:
        """`each_second` may end the wait by raising."""
        with Wait(wait_seconds) as wait:
            while not self._free.acquire(timeout=min(max(wait.seconds - wait.so_far, 0), 1)):
                if wait.is_over:
                    raise Unavailable(*self._refusal)
                each_second()
        try:
            yield
        finally:
            self._free.release()
