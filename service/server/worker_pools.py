"""A worker's helper processes, which do its heavy work: a few at a time, and at low priority."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Pipe
from typing import Any, NamedTuple

from service.domain.errors import Unavailable
from service.server.pool_process import IDLE_SECONDS, End
from service.settings import Settings
from service.store.timeouts import TimedSemaphore
from service.workflows.installation import Installation
from service.workflows.worker_pools import WorkerPool


class _Terms(NamedTuple):
    at_once: int
    wait_seconds: float
    niceness: int


# An import takes turns with decisions to write, so slowing it down would slow them too.
# It takes two connections and the others one each, which makes the helpers' six.
_TERMS = {
    WorkerPool.MONITORING: _Terms(1, 30, 10),
    WorkerPool.REPORTS: _Terms(1, 30, 10),
    WorkerPool.EXPORTS: _Terms(2, 30, 10),
    WorkerPool.FILES: _Terms(1, 600, 0),
}
MOST_WAITING = 32
_BUSY = ("busy", "Too much work of this kind is under way. Try again shortly.")
_START = "from service.server.pool_process import main; main()"


class _PoolProcess:
    def __init__(self, settings: Settings, niceness: int) -> None:
        self.pipe, theirs = Pipe()
        with theirs:
            # A new program, because a fork of a process with threads can inherit a held lock.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, str(theirs.fileno()), str(niceness)],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
            )
        self.pipe.send(settings)
        self.last_used = time.monotonic()

    @property
    def is_ready(self) -> bool:
        is_about_to_leave = time.monotonic() > self.last_used + IDLE_SECONDS - 10
        return self._process.poll() is None and not is_about_to_leave

    def end(self) -> None:
        self._process.kill()
        self._process.communicate()
        self.pipe.close()


class _Pool:
    """The helpers of one lane."""

    def __init__(self, installation: Installation, terms: _Terms) -> None:
        self._installation, self._terms, self._idle = installation, terms, list[_PoolProcess]()
        self._admitted = TimedSemaphore(terms.at_once + MOST_WAITING, *_BUSY)
        self._working = TimedSemaphore(terms.at_once, *_BUSY)

    @contextmanager
    def helper(self) -> Iterator[_PoolProcess]:
        installation, terms = self._installation, self._terms

        def check_database() -> object:
            """So that all learn together that it is away, and not each from a helper."""
            return installation.cache.live_version

        check_database()
        with self._admitted.one(0), self._working.one(terms.wait_seconds, check_database):
            helper = self._ready_one() or _PoolProcess(installation.settings, terms.niceness)
            try:
                yield helper
            except BaseException:
                # As when the client of an export has left.
                helper.end()
                raise
            helper.last_used = time.monotonic()
            self._idle.append(helper)

    def _ready_one(self) -> _PoolProcess | None:
        with suppress(IndexError):
            while not (helper := self._idle.pop()).is_ready:
                helper.end()
            return helper
        return None


class WorkerPools:
    def __init__(self, installation: Installation) -> None:
        self._pools = {pool: _Pool(installation, terms) for pool, terms in _TERMS.items()}

    def results(self, pool: WorkerPool, work: Callable[[Installation], Any]) -> Iterator[Any]:
        try:
            with self._pools[pool].helper() as helper:
                helper.pipe.send(work)
                while not isinstance(message := helper.pipe.recv(), End):
                    yield message
        except (EOFError, OSError) as error:
            detail = "The process that did this work was killed, as when memory runs out."
            raise Unavailable("helper_died", detail) from error
        if message.failure:
            raise message.failure
