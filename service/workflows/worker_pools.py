"""Heavy work that a request asks for. A server's worker hands it to a helper process.

On a thread it would share Python's lock with the decisions, and slow them many times over.
"""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import partial, wraps
from typing import Any, Protocol, TypeVar, cast

Workflow = TypeVar("Workflow", bound=Callable[..., Any])


class WorkerPool(Enum):
    """Work waits only for other work in its lane."""

    MONITORING = auto()
    REPORTS = auto()
    EXPORTS = auto()
    FILES = auto()


class PoolRunner(Protocol):
    def results(self, pool: WorkerPool, work: Callable[[Any], Any]) -> Iterator[Any]:
        """Calls `work` with the helper's installation. An export has many results."""


def in_pool(pool: WorkerPool) -> Callable[[Workflow], Workflow]:
    """For a workflow whose first argument is the installation. The rest must pickle."""

    def decorate(workflow: Any) -> Any:
        @wraps(workflow)
        def hand_over(installation: Any, *arguments: Any, **named: Any) -> Any:
            if not (pools := installation and installation.pools):
                return workflow(installation, *arguments, **named)
            results = pools.results(pool, partial(_called, hand_over, arguments, named))
            if pool is WorkerPool.EXPORTS:
                return _begun(results)
            [result] = results
            return result

        return hand_over

    return cast("Callable[[Workflow], Workflow]", decorate)


def _called(workflow: Any, arguments: Any, named: Any, installation: Any) -> Any:
    return workflow(installation, *arguments, **named)


def _begun(parts: Iterator[str]) -> Iterator[str]:
    """Waits for the first part now, while a failure can still be the reply's status."""
    first = next(parts)

    def whole() -> Iterator[str]:
        yield first
        yield from parts

    return whole()
