"""The trainer: runs jobs, alarm checks and the webhook dispatcher, each in a child process.

A child's crash or memory use then cannot harm the trainer. `multiprocessing.Process` does not fit:
gunicorn reaps every child itself, and a `Process` then reports for ever that it is alive.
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
_EXIT_UNAVAILABLE = 75


def _fork(installation: Installation, work: Callable[[], None]) -> int:
    """Runs `work` in a child process, and returns the child's id."""
    installation.database.close()
    if pid := os.fork():
        return pid
    status = 1
    try:
        for number in (signal.SIGTERM, signal.SIGCHLD):
            signal.signal(number, signal.SIG_DFL)
        # Ctrl-C reaches the whole process group, but the parent decides when its children stop.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        work()
        status = 0
    except Unavailable:
        status = _EXIT_UNAVAILABLE
    except Exception as error:
        log_crash(error)
    finally:
        os._exit(status)


class RestartingProcess:
    """A child process that starts again `pause` seconds after it ends, or sooner if it failed."""

    def __init__(self, installation: Installation, work: Callable[[], None], pause: float) -> None:
        self._installation, self._work, self._pause = installation, work, pause
        self._pid, self._not_before = 0, 0.0

    def is_running(self) -> bool:
        if self._pid:
            try:
                has_ended, has_failed = os.waitpid(self._pid, os.WNOHANG)
            except ChildProcessError:
                has_ended = has_failed = True
            if has_ended:
                pause = min(self._pause, _RETRY_SECONDS) if has_failed else self._pause
                self._pid, self._not_before = 0, time.monotonic() + pause
        return bool(self._pid)

    def start_if_due(self) -> None:
        if not self.is_running() and time.monotonic() >= self._not_before:
            self._pid = _fork(self._installation, self._work)

    def terminate(self) -> None:
        if self.is_running():
            os.kill(self._pid, signal.SIGTERM)

    def kill(self, after_seconds: float = 0) -> None:
        deadline = time.monotonic() + after_seconds
        while self.is_running():
            if time.monotonic() >= deadline:
                os.kill(self._pid, signal.SIGKILL)
            time.sleep(0.02)


def _check_alarms(installation: Installation) -> None:
    for alarm in check_alarms(installation):
        log.warning("alarm raised", code=alarm.code, field=alarm.field, final=alarm.final)


class Trainer:
    def __init__(self, installation: Installation, parent: int | None = None) -> None:
        self._installation, self._parent = installation, parent
        self._stopped, settings = False, installation.settings
        check = partial(_check_alarms, installation)
        self._tasks = [RestartingProcess(installation, check, settings.alarm_check_seconds)]
        if settings.webhook_url:
            deliver = partial(
                deliver_until_orphaned, installation, settings.webhook_url, os.getpid()
            )
            self._tasks.append(RestartingProcess(installation, deliver, pause=1))

    def _start_due_tasks(self) -> None:
        for task in self._tasks:
            task.start_if_due()

    def _stop(self, *signal_args: object) -> None:
        self._stopped = True

    @property
    def _should_run(self) -> bool:
        return not self._stopped and self._parent in (None, os.getppid())

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)
        log.info("trainer started", pid=os.getpid())
        next_tidy = time.monotonic() + 1
        while self._should_run:
            self._start_due_tasks()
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
        for task in self._tasks:
            task.kill()

    def _supervise(self, attempt: Attempt) -> None:
        installation, job = self._installation, attempt.job
        # The child shares this memory, so it can report its progress without the database.
        progress = memoryview(mmap.mmap(-1, 8)).cast("d")

        def report(share: float) -> None:
            progress[0] = share

        child = _fork(installation, lambda: attempts.run(installation, attempt, report))
        log.info("job started", job=job.id, kind=job.kind, attempt=job.attempts, pid=child)
        renewed = time.monotonic()
        while not (ended := os.waitpid(child, os.WNOHANG))[0]:
            if not self._should_run:
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
                attempts.release(installation, job)
                return
            if time.monotonic() > renewed + _POLL_SECONDS:
                with suppress(Unavailable):
                    if not attempts.renew(installation, job, progress[0]):
                        os.kill(child, signal.SIGKILL)
                renewed = time.monotonic()
                self._start_due_tasks()
            time.sleep(0.02)
        status = os.waitstatus_to_exitcode(ended[1])
        log.info("job ended", job=job.id, exit_status=status)
        if status:
            attempts.crashed(installation, job, _cause(status))


def _cause(status: int) -> str:
    if status < 0:
        return f"its process was killed by signal {-status}, as when memory runs out"
    return "the database was unavailable" if status == _EXIT_UNAVAILABLE else "of an internal error"
