"""A request's id, its log line and its timing."""

import random
import re
import time

from service.api import metrics
from service.logs import log

_USABLE_ID = re.compile(r"[\w.:-]{1,100}", re.ASCII)
_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"))


class RequestLog:
    def __init__(self, method: str, route: str, given_id: str | None) -> None:
        """`route` is the route's pattern. The path and the query can hold a lender's ids."""
        is_usable = given_id and _USABLE_ID.fullmatch(given_id)
        self.id = given_id if given_id and is_usable else f"{random.getrandbits(64):016x}"
        self.route = route
        self.key_id: str | None = None
        self.method = method if method in _METHODS else "other"
        self._started = time.perf_counter()

    def close(self, status: int) -> list[tuple[str, str]]:
        """Counts and logs the request. Returns the headers that every reply carries."""
        seconds = time.perf_counter() - self._started
        metrics.count_request(self.method, self.route, status, seconds)
        log.info(
            "request",
            request_id=self.id,
            method=self.method,
            route=self.route,
            status=status,
            ms=int(seconds * 100_000) / 100,
            key_id=self.key_id,
        )
        return [("X-Request-ID", self.id), ("X-Content-Type-Options", "nosniff")]
