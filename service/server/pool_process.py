"""What a helper process runs: one piece of work after another, for as long as its worker lives."""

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

# A helper that has had no work for this long leaves, and gives its memory back.
IDLE_SECONDS = 300


class End(NamedTuple):
    """The last message about a piece of work."""

    failure: Exception | None


def _leave_with_the_worker() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _do_next(pipe: "Connection[Any, Any]", installation: Installation) -> End:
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
    # These reach a whole group of processes, but requests in hand are to be finished.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_leave_with_the_worker, daemon=True).start()
    pipe: Connection[Any, Any] = Connection(int(sys.argv[1]))
    os.nice(int(sys.argv[2]))
    installation = Installation(pipe.recv())
    logs.configure(installation.settings.log_level)
    while pipe.poll(IDLE_SECONDS):
        pipe.send(_do_next(pipe, installation))
