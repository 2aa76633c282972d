"""Turns any exception into a problem for the client, and logs the unexpected ones."""

import errno
import re

from werkzeug.exceptions import HTTPException

from service.domain.errors import Problem, Unavailable
from service.logs import log, log_crash


def as_problem(error: Exception, request_id: str | None) -> Problem:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        error = Unavailable("disk_full", "The server's disk is full. Try again later.")
    if isinstance(error, Unavailable):
        log.error("unavailable", request_id=request_id, cause=error.cause)
    if isinstance(error, Problem):
        return error
    if isinstance(error, HTTPException):
        problem = Problem(re.sub(r"\W+", "_", error.name.lower()), error.description or error.name)
        return problem.with_status(error.code or 500)
    log_crash(error, request_id=request_id)
    return Problem("internal_error", f"The service failed. Its log has request {request_id}.")
