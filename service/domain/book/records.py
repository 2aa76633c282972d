"""A historical record as it is stored, and how it is recognised when it comes again."""

from collections.abc import Collection, Iterable
from hashlib import blake2b
from itertools import repeat
from typing import Any, NamedTuple

import orjson
from msgspec import Struct

from service.domain.schema.field_texts import text_of
from service.domain.schema.fields import BOOK_NAMES, RECORD_NAMES
from service.domain.structs import Json

# The demo's records carry ids that start this way.
SYNTHETIC_PREFIX = "SYNTHETIC-DEMO-"
UNNAMED_PREFIX = "row:"


class Content(NamedTuple):
    external_id: str | None
    subject_id: str | None
    decided_at: str | None
    approved: bool | None
    credit_line: float | None
    # The schema's fields as JSON, in the one spelling of `field_texts`.
    fields: str


class StoredRecord(NamedTuple):
    id: int
    identity: str
    stored_at: str
    content: Content
    # From its outcome, if it has one.
    defaulted: bool | None


class RecordCounts(Struct, frozen=True):
    created: int
    updated: int
    unchanged: int


def canonical(value: Any) -> Any:
    """A whole number as an int, so that 5 and 5.0 are stored alike."""
    return int(value) if type(value) is float and value.is_integer() else value


def contents_of(*columns: Iterable[Any]) -> list[Content]:
    """This spares each row the call into Python that `Content(...)` makes."""
    return list(map(tuple.__new__, repeat(Content), zip(*columns, strict=True)))


def content_of(record: Json) -> Content:
    line = record.get("credit_line")
    values = {name: canonical(x) for name, x in record.items() if name not in BOOK_NAMES}
    return Content(
        record.get("external_id"),
        record.get("subject_id"),
        record.get("decided_at"),
        record.get("approved"),
        None if line is None else float(line),
        text_of(values),
    )


def flat(content: Content) -> Json:
    record = dict(zip(RECORD_NAMES, map(canonical, content), strict=False))
    return record | dict(orjson.loads(content.fields))


def given_values(content: Content) -> Json:
    return {name: value for name, value in flat(content).items() if value is not None}


def erased_names(stored: Content, row: Content) -> list[str]:
    """Those that have a value now, and would have none if the row replaced the record."""
    own = zip(RECORD_NAMES, stored, row, strict=False)
    names = [name for name, before, after in own if after is None and before is not None]
    if stored.fields != row.fields:
        names += sorted(orjson.loads(stored.fields).keys() - orjson.loads(row.fields).keys())
    return names


def merged(stored: Content, row: Content, columns: Collection[str]) -> Content:
    """The row's values in its file's columns, and the stored ones elsewhere."""
    kept = {name: value for name, value in flat(stored).items() if name not in columns}
    return content_of(kept | given_values(row))


def named_identity(external_id: str) -> str:
    return "id:" + external_id


def prediction_identity(prediction_id: str) -> str:
    """For the record and the loan of a prediction that no external_id can stand for."""
    return "review:" + prediction_id


def subject_identity(subject_id: str) -> str:
    return "subject:" + subject_id


def external_id_in(identity: str) -> str | None:
    # Where two stored ids turned out to be one, a migration put spaces after the second.
    return identity.removeprefix("id:").rstrip() if identity.startswith("id:") else None


def digest(content: Content) -> str:
    # Stored identities hash exactly the members up to `fields`. Hashing one more would turn
    # every file without ids into duplicates when it is imported again.
    hashed = content[: Content._fields.index("fields") + 1]
    return blake2b(orjson.dumps(hashed), digest_size=12).hexdigest()


def content_identity(content_digest: str, occurrence: int) -> str:
    """The identity of a record with no id: its content, and how often that came before."""
    return f"{UNNAMED_PREFIX}{content_digest}:{occurrence}"


def digest_in(identity: str) -> str:
    return identity.split(":")[1]
