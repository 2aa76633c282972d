"""Runs jobs, checks for alarms and has webhooks sent.

Each is a process of its own, so that its crash, its memory or its waiting is not the trainer's.
"""

import mmap
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from service.domain.errors import Unavailable
from service.domain.jobs import Attempt
from service.logs import log, log_crash
from service.server.webhook_dispatcher import deliver_until_orphaned
from service.workflows.installation import Installation
from service.workflows.jobs import attempts
from service.workflows.oversight.monitoring import check_alarms

_POLL_SECONDS = 0.2
_TIDY_SECONDS = 60
_RETRY_SECONDS = 60
_DATABASE_AWAY = 75


def in_child(installation: Installation, work: Callable[[], None]) -> int:
    """Fork, and return the child's id."""
    installation.database.close()
    if child := os.fork():
        return child
    status = 1
    try:
        for number in (signal.SIGTERM, signal.SIGCHLD):
            signal.signal(number, signal.SIG_DFL)
        # Ctrl-C reaches the whole group, and it is the parent that decides what follows.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        work()
        status = 0
    except Unavailable:
        status = _DATABASE_AWAY
    except Exception as error:
        log_crash(error)
    finally:
        os._exit(status)


class _Chore:
    """Work beside the jobs, in a process that is started again a while after it ends."""

    def __init__(self, installation: Installation, work: Callable[[], None], pause: float) -> None:
        self._installation, self._work, self._pause = installation, work, pause
        self._child, self._not_before = 0, 0.0

    def tend(self) -> None:
        if self._child and (ended := os.waitpid(self._child, os.WNOHANG))[0]:
            pause = min(self._pause, _RETRY_SECONDS) if ended[1] else self._pause
            self._child, self._not_before = 0, time.monotonic() + pause
        if not self._child and time.monotonic() >= self._not_before:
            self._child = in_child(self._installation, self._work)

    def stop(self) -> None:
        if self._child:
            os.kill(self._child, signal.SIGKILL)
            os.waitpid(self._child, 0)


def _check_alarms(installation: Installation) -> None:
    for alarm in check_alarms(installation):
        log.warning("alarm raised", code=alarm.code, field=alarm.field, final=alarm.final)


class Trainer:
    def __init__(self, installation: Installation, parent: int | None = None) -> None:
        self._installation, self._parent = installation, parent
        self._stopped, settings = False, installation.settings
        check = partial(_check_alarms, installation)
        self._chores = [_Chore(installation, check, settings.alarm_check_seconds)]
        if settings.webhook_url:
            deliver = partial(
                deliver_until_orphaned, installation, settings.webhook_url, os.getpid()
            )
            self._chores.append(_Chore(installation, deliver, pause=1))

    def _tend_chores(self) -> None:
        for chore in self._chores:
            chore.tend()

    def _stop(self, *signalled: object) -> None:
        self._stopped = True

    @property
    def _wanted(self) -> bool:
        return not self._stopped and self._parent in (None, os.getppid())

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)
        log.info("trainer started", pid=os.getpid())
        next_tidy = time.monotonic() + 1
        while self._wanted:
            self._tend_chores()
            try:
                if attempt := attempts.claim(self._installation):
                    self._supervise(attempt)
                    next_tidy = 0
                    continue
                if time.monotonic() > next_tidy:
                    attempts.tidy(self._installation)
                    next_tidy = time.monotonic() + _TIDY_SECONDS
            except Unavailable as error:
                log.error("unavailable", cause=error.cause)
                time.sleep(1)
            time.sleep(_POLL_SECONDS)
        for chore in self._chores:
            chore.stop()

    def _supervise(self, attempt: Attempt) -> None:
        installation, job = self._installation, attempt.job
        # In memory that the child shares, so that it can report without the database.
        progress = memoryview(mmap.mmap(-1, 8)).cast("d")

        def report(share: float) -> None:
            progress[0] = share

        child = in_child(installation, lambda: attempts.run(installation, attempt, report))
        log.info("job started", job=job.id, kind=job.kind, attempt=job.attempts, pid=child)
        renewed = time.monotonic()
        while not (ended := os.waitpid(child, os.WNOHANG))[0]:
            if not self._wanted:
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
                attempts.release(installation, job)
                return
            if time.monotonic() > renewed + _POLL_SECONDS:
                with suppress(Unavailable):
                    if not attempts.renew(installation, job, progress[0]):
                        os.kill(child, signal.SIGKILL)
                renewed = time.monotonic()
                self._tend_chores()
            time.sleep(0.02)
        status = os.waitstatus_to_exitcode(ended[1])
        log.info("job ended", job=job.id, exit_status=status)
        if status:
            attempts.crashed(installation, job, _cause(status))


def _cause(status: int) -> str:
    if status < 0:
        return f"its process was killed by signal {-status}, as when memory runs out"
    return "the database was away" if status == _DATABASE_AWAY else "of an internal error"
