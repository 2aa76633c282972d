"""Writes the log to stderr, as JSON lines. No line holds an applicant's values or an API key."""

import logging
import os
import select
import stat
import sys
import threading
import traceback
from collections import deque
from datetime import UTC, datetime
from typing import Any

import orjson
import structlog
from structlog.typing import EventDict, FilteringBoundLogger

log: FilteringBoundLogger = structlog.get_logger()

_MAX_UNWRITTEN_LINES = 10_000


class _Stderr:
    """Buffers or drops lines when the disk is full or the reader stalls, rather than block."""

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)
        self._is_file = stat.S_ISREG(os.fstat(2).st_mode)

    def _reset(self) -> None:
        # Reentrant, because a signal's handler may log.
        self._unwritten, self._lock = deque[bytes](), threading.RLock()

    def msg(self, line: bytes) -> None:
        """A line is one write, so lines from different processes do not interleave."""
        with self._lock:
            if len(self._unwritten) < _MAX_UNWRITTEN_LINES:
                self._unwritten.append(line)
            while self._unwritten:
                rest = self._unwritten.popleft()
                try:
                    # Making stderr non-blocking would do so for every program that shares it.
                    while rest and (self._is_file or select.select([], [2], [], 0)[1]):
                        written = os.write(2, rest if self._is_file else rest[: select.PIPE_BUF])
                        rest = rest[written:]
                except OSError:
                    pass
                if rest:
                    self._unwritten.appendleft(rest)
                    return

    info = warning = error = critical = debug = msg


def _render(logger: object, level: str, event: EventDict) -> bytes:
    line = {"time": datetime.now(UTC), "level": level, **event}
    return orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z)


def configure(level: str) -> None:
    stderr = _Stderr()
    structlog.configure(
        processors=[_render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda: stderr,
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(handlers=[LibraryLog()])
    logging.captureWarnings(True)


def log_crash(error: BaseException, **context: Any) -> None:
    """Logs the error's type and stack. Its message may quote an applicant, so it is left out."""
    frames = traceback.extract_tb(error.__traceback__)
    stack = [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames]
    log.error("crash", error=type(error).__name__, frames=stack, **context)


class LibraryLog(logging.Handler):
    """Passes other libraries' log records on to this log."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and (error := sys.exception()):
            log_crash(error)
        else:
            # Later lines of a database's message can quote a row.
            log.log(record.levelno, record.getMessage().partition("\n")[0])
