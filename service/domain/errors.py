"""Every refusal that a user can meet, each with a stable code and a sentence."""

from collections.abc import Sequence
from typing import Any, Self

from service.domain.advice import Advice


class Problem(Exception):
    status = 500

    def __init__(
        self,
        code: str,
        detail: str,
        errors: dict[str, Any] | None = None,
        advice: Sequence[Advice] = (),
    ) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.errors = errors or {}
        self.advice = tuple(advice)

    def with_status(self, status: int) -> Self:
        self.status = status
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Lets a worker pool's process pickle the problem, with the text of its cause."""
        cause = self.__cause__ and Exception(str(self.__cause__))
        state = {"__cause__": cause, "status": self.status}
        return type(self), (self.code, self.detail, self.errors, self.advice), state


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
        """The cause's first line only, because PostgreSQL goes on to quote the row it wrote."""
        return str(self.__cause__ or self).partition("\n")[0]
