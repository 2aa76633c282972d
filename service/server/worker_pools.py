"""The pools of processes that do a worker's heavy work.

The executors of `concurrent.futures`, loky and Pebble return one result for each task, so they
cannot stream an export. The first two also fail other tasks when one process is killed.
"""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import Pipe
from typing import Any

from service.domain.errors import Unavailable
from service.server.pool_process import IDLE_SECONDS, End
from service.settings import Settings
from service.store.timeouts import TimedSemaphore
from service.workflows.installation import Installation
from service.workflows.worker_pools import WorkerPool

MAX_WAITING = 32
_BUSY = ("busy", "Too much work of this kind is under way. Try again shortly.")
_START = "from service.server.pool_process import main; main()"
_Work = Callable[[Installation], Any]


class _PoolProcess:
    def __init__(self, settings: Settings, niceness: int) -> None:
        self.pipe, child_pipe = Pipe()
        with child_pipe:
            # A new program, because a fork of a process with threads can inherit a held lock.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, str(child_pipe.fileno()), str(niceness)],
                stdin=subprocess.PIPE,
                pass_fds=[child_pipe.fileno()],
            )
        self.pipe.send(settings)
        self.last_used = time.monotonic()

    @property
    def is_ready(self) -> bool:
        is_about_to_exit = time.monotonic() > self.last_used + IDLE_SECONDS - 10
        return self._process.poll() is None and not is_about_to_exit

    def kill(self) -> None:
        self._process.kill()
        self._process.communicate()
        self.pipe.close()


class _Pool:
    def __init__(self, processes: int, wait_seconds: float = 30, niceness: int = 10) -> None:
        self._wait_seconds, self._niceness = wait_seconds, niceness
        self._idle: list[_PoolProcess] = []
        self._admitted = TimedSemaphore(processes + MAX_WAITING, *_BUSY)
        self._working = TimedSemaphore(processes, *_BUSY)

    def results(self, installation: Installation, work: _Work) -> Iterator[Any]:
        def check_database() -> object:
            """Lets all the waiting requests fail together when the database is unavailable."""
            return installation.cache.live_version

        check_database()
        with self._admitted.acquire(0), self._working.acquire(self._wait_seconds, check_database):
            process = self._idle_process() or _PoolProcess(installation.settings, self._niceness)
            try:
                process.pipe.send(work)
                while not isinstance(message := process.pipe.recv(), End):
                    yield message
            except BaseException:
                # The task may still be running, as when an export's client has disconnected.
                process.kill()
                raise
            process.last_used = time.monotonic()
            self._idle.append(process)
        if message.failure:
            raise message.failure

    def _idle_process(self) -> _PoolProcess | None:
        with suppress(IndexError):
            while not (process := self._idle.pop()).is_ready:
                process.kill()
            return process
        return None


class WorkerPools:
    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        # An import uses two database connections and other tasks use one, which makes six in all.
        self._pools = {
            WorkerPool.MONITORING: _Pool(processes=1),
            WorkerPool.REPORTS: _Pool(processes=1),
            WorkerPool.EXPORTS: _Pool(processes=2),
            # Decisions wait while an import writes, so an import keeps the normal priority.
            WorkerPool.FILES: _Pool(processes=1, wait_seconds=600, niceness=0),
        }

    def results(self, pool: WorkerPool, work: _Work) -> Iterator[Any]:
        try:
            yield from self._pools[pool].results(self._installation, work)
        except (EOFError, OSError) as error:
            detail = "The process that did this work was killed, as when memory runs out."
            raise Unavailable("helper_died", detail) from error
