"""Every refusal that a user can meet, each with a stable code and a sentence."""

from typing import Any


class Problem(Exception):
    status = 500

    def __init__(self, code: str, detail: str, errors: dict[str, Any] | None = None) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.errors = errors or {}


class Malformed(Problem):
    status = 400


class Unauthorized(Problem):
    status = 401


class Forbidden(Problem):
    status = 403


class NotFound(Problem):
    status = 404


class Conflict(Problem):
    status = 409


class Erased(Problem):
    status = 410


class TooLarge(Problem):
    status = 413


class WrongMediaType(Problem):
    status = 415


class Invalid(Problem):
    status = 422


class Unavailable(Problem):
    status = 503

    @property
    def cause(self) -> str:
        """Only the first line, because PostgreSQL goes on to quote the row that it was writing."""
        return str(self.__cause__ or self).partition("\n")[0]
