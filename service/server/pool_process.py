"""The main loop of a worker pool's process: it runs the tasks that its worker sends."""

import os
import signal
import sys
import threading
from collections.abc import Generator
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from service import logs
from service.domain.errors import Problem
from service.workflows.installation import Installation

# A process that has had no task for this long exits, to free its memory.
IDLE_SECONDS = 300


class End(NamedTuple):
    """The last message about a task."""

    failure: Exception | None


def _exit_with_worker() -> None:
    """The worker holds the other end of stdin, so the read returns when the worker dies."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _run_next_task(pipe: "Connection[Any, Any]", installation: Installation) -> End:
    try:
        result = pipe.recv()(installation)
        for part in result if isinstance(result, Generator) else [result]:
            pipe.send(part)
    except Problem as problem:
        return End(problem)
    except (EOFError, ConnectionError):
        os._exit(0)
    except Exception as error:
        logs.log_crash(error)
        return End(RuntimeError())
    finally:
        installation.database.close()
    return End(None)


def main() -> None:
    # These signals reach the whole process group, but requests in progress must finish.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_exit_with_worker, daemon=True).start()
    pipe: Connection[Any, Any] = Connection(int(sys.argv[1]))
    os.nice(int(sys.argv[2]))
    installation = Installation(pipe.recv())
    logs.configure(installation.settings.log_level)
    while pipe.poll(IDLE_SECONDS):
        pipe.send(_run_next_task(pipe, installation))
