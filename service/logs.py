"""One JSON object to a line on stderr. No line holds an applicant's values or a key."""

import logging
import os
import sys
import traceback
from datetime import UTC, datetime
from typing import Any

import orjson
import structlog
from structlog.typing import EventDict, FilteringBoundLogger

log: FilteringBoundLogger = structlog.get_logger()


class _Stderr:
    """A line is one write, so those of different threads and processes never interleave."""

    def msg(self, line: bytes) -> None:
        # A full disk must not turn a stored decision into an error.
        try:
            os.write(2, line)
        except OSError:
            return

    info = warning = error = critical = debug = msg


def _rendered(logger: object, level: str, event: EventDict) -> bytes:
    line = {"time": datetime.now(UTC), "level": level, **event}
    return orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z)


def configure(level: str) -> None:
    structlog.configure(
        processors=[_rendered],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=_Stderr,
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(handlers=[LibraryLog()])
    logging.captureWarnings(True)


def log_crash(error: BaseException, **context: Any) -> None:
    """The message is left out, because it may quote the value that caused it."""
    frames = traceback.extract_tb(error.__traceback__)
    stack = [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames]
    log.error("crash", error=type(error).__name__, frames=stack, **context)


class LibraryLog(logging.Handler):
    """Passes other libraries' records on."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and (error := sys.exception()):
            log_crash(error)
        else:
            # Later lines of a database's message can quote a row.
            log.log(record.levelno, record.getMessage().partition("\n")[0])
