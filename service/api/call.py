"""The request that a view receives, and the reply that it returns."""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import IO, Any, Literal, NamedTuple

import msgspec

from service.api.request_log import RequestLog
from service.domain import limits
from service.domain.access import Caller
from service.domain.errors import Malformed, WrongMediaType
from service.domain.strict_json import parse_json
from service.domain.structs import Json
from service.domain.text import quoted
from service.domain.validation import invalid, text_error
from service.files.table import check_size
from service.files.writer import MEDIA_TYPES, TableFormat
from service.workflows.change_request import ChangeRequest
from service.workflows.idempotency import idempotency_key_of
from service.workflows.installation import Installation
from service.workflows.preconditions import live_is

JSON, BYTES = "application/json", "application/octet-stream"
HTML, TEXT = "text/html", "text/plain"
TABLES = tuple(MEDIA_TYPES.values())
IDEMPOTENCY_HEADER = {"Idempotency-Key": "A retry with this header returns the first answer."}
_Subject = Literal["erasures", "imports", "outcomes", "records", "reviews", "versions"]
_NOBODY = Caller("", "", "")


class Reply(NamedTuple):
    content: bytes | Iterable[bytes]
    status: int = 200
    media_type: str = JSON
    headers: tuple[tuple[str, str], ...] = ()


def json_reply(body: object, status: int = 200, location: str | None = None) -> Reply:
    headers = (("Location", location),) if location else ()
    return Reply(msgspec.json.encode(body), status, JSON, headers)


def as_reply(result: object) -> Reply:
    if result is None:
        return Reply(b"", 204)
    return result if isinstance(result, Reply) else json_reply(result)


def html_reply(page: str) -> Reply:
    return Reply(page.encode(), media_type="text/html; charset=utf-8")


def table_reply(parts: Iterable[bytes], name: str, form: TableFormat) -> Reply:
    download = ("Content-Disposition", f'attachment; filename="{name}.{form}"')
    return Reply(parts, 200, MEDIA_TYPES[form] + "; charset=utf-8" * (form == "csv"), (download,))


@dataclass(slots=True)
class Call:
    installation: Installation
    log: RequestLog
    # The headers' names are in lower case.
    headers: Mapping[str, str]
    query_string: str
    body: IO[bytes]
    # `Route.admit` fills these two in.
    caller: Caller = _NOBODY
    query: Json = field(default_factory=dict)

    @property
    def media_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()

    @property
    def idempotency_header(self) -> str | None:
        key = self.headers.get("idempotency-key")
        if key is not None and (error := text_error(key)):
            raise invalid({"Idempotency-Key": [error]})
        return key

    def change_request(self, subject: _Subject | None = None, *content: object) -> ChangeRequest:
        """A route that takes an idempotency key gives its subject and the request's content.

        Each subject has its own keys, because clients use one application's id for them all.
        """
        key = None
        if subject and (header := self.idempotency_header) is not None:
            request = [self.log.method, self.log.route, self.query, content]
            key = idempotency_key_of(self.caller, f"{subject}\n{header}", request)
        precondition = live_is(self.query.get("expect_live"))
        return ChangeRequest(self.installation, self.caller, key, precondition)

    def blocks(self, limit: int) -> Iterator[bytes]:
        """Yields the body in blocks. Refuses a body that is over the limit or cut short."""
        encoding = self.headers.get("content-encoding", "identity").lower()
        if encoding not in ("identity", "gzip", "deflate"):
            raise WrongMediaType("wrong_media_type", "Send the body plain, or as gzip or deflate.")
        sent = self._as_sent(limit)
        return sent if encoding == "identity" else _unpacked(sent, limit)

    def _as_sent(self, limit: int) -> Iterator[bytes]:
        stated, size = int(self.headers.get("content-length") or 0), 0
        check_size(stated, limit, "The body")
        try:
            while (not stated or size < stated) and (block := self.body.read(limits.MEGABYTE)):
                size += len(block)
                check_size(size, limit, "The body")
                yield block
        except OSError:
            size = -1
        if size < stated:
            raise Malformed("incomplete_body", "The body stopped before its end.")

    def json(self, limit: int = limits.JSON_BYTES, optional: bool = False) -> Any:
        body = b"".join(self.blocks(limit))
        if optional and not body:
            return {}
        media_type = self.media_type
        if media_type != JSON and not media_type.endswith("+json"):
            raise WrongMediaType(
                "wrong_media_type", f"Send Content-Type: {JSON}, not {quoted(media_type)}."
            )
        return parse_json(body.removeprefix(b"\xef\xbb\xbf"))


def _unpacked(blocks: Iterable[bytes], limit: int) -> Iterator[bytes]:
    """Unpacks a megabyte at a time, since a small body can grow a thousand times larger."""
    # Adding 32 takes gzip's header as well as zlib's.
    stream, size = zlib.decompressobj(zlib.MAX_WBITS + 32), 0
    broken = Malformed("bad_encoding", "The body is not one whole gzip or deflate stream.")
    for block in blocks:
        while block:
            try:
                plain = stream.decompress(block, limits.MEGABYTE)
            except zlib.error:
                raise broken from None
            if stream.unused_data:
                raise broken
            check_size(size := size + len(plain), limit, "The body, unpacked,")
            yield plain
            block = stream.unconsumed_tail
    if not stream.eof:
        raise broken
