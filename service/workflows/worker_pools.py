"""Marks the workflows that a server runs in a worker pool. A command runs them directly.

On a thread, heavy work would share the GIL with decisions, and make them many times slower.
"""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import partial, wraps
from typing import Any, Protocol, TypeVar, cast

Workflow = TypeVar("Workflow", bound=Callable[..., Any])


class WorkerPool(Enum):
    """A task waits only for other tasks in the same pool."""

    MONITORING = auto()
    REPORTS = auto()
    EXPORTS = auto()
    FILES = auto()


class PoolRunner(Protocol):
    def results(self, pool: WorkerPool, work: Callable[[Any], Any]) -> Iterator[Any]:
        """Calls `work` with the pool process's installation. An export yields many results."""


def in_pool(pool: WorkerPool) -> Callable[[Workflow], Workflow]:
    """The workflow's first argument must be the installation, and the others must be picklable."""

    def decorate(workflow: Any) -> Any:
        @wraps(workflow)
        def wrapper(installation: Any, *args: Any, **kwargs: Any) -> Any:
            if not (pools := installation and installation.pools):
                return workflow(installation, *args, **kwargs)
            results = pools.results(pool, partial(_call, wrapper, args, kwargs))
            if pool is WorkerPool.EXPORTS:
                return _prefetch_first(results)
            [result] = results
            return result

        return wrapper

    return cast("Callable[[Workflow], Workflow]", decorate)


def _call(workflow: Any, args: Any, kwargs: Any, installation: Any) -> Any:
    return workflow(installation, *args, **kwargs)


def _prefetch_first(parts: Iterator[bytes]) -> Iterator[bytes]:
    """Waits for the first part now, while a failure can still be the reply's status."""
    first = next(parts)

    def whole() -> Iterator[bytes]:
        yield first
        yield from parts

    return whole()
