"""A stored historical record, and the identity by which it is recognised when it is sent again."""

from collections.abc import Collection, Iterable
from hashlib import blake2b
from itertools import repeat
from typing import Any, NamedTuple, TypeVar

import orjson
from msgspec import Struct

from service.domain.schema.field_texts import text_of
from service.domain.schema.fields import BOOK_NAMES, RECORD_NAMES
from service.domain.structs import Json

Row = TypeVar("Row", bound=tuple[Any, ...])

# The demo's records carry ids that start this way.
SYNTHETIC_PREFIX = "SYNTHETIC-DEMO-"
UNNAMED_PREFIX = "row:"


class Content(NamedTuple):
    external_id: str | None
    subject_id: str | None
    decided_at: str | None
    approved: bool | None
    credit_line: float | None
    # The schema's fields as canonical JSON, which `field_texts` writes.
    fields: str


class StoredRecord(NamedTuple):
    id: int
    identity: str
    stored_at: str
    content: Content
    # None if the record has no outcome.
    defaulted: bool | None


class RecordCounts(Struct, frozen=True):
    created: int
    updated: int
    unchanged: int


def canonical(value: Any) -> Any:
    """Converts a whole number to an int, so that 5 and 5.0 are stored alike."""
    return int(value) if type(value) is float and value.is_integer() else value


def tuples_of(kind: type[Row], *columns: Iterable[Any]) -> list[Row]:
    """Builds named tuples from columns, which is faster than calling `kind` for each row."""
    return list(map(tuple.__new__, repeat(kind), zip(*columns, strict=True)))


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
    """Returns the names that would lose their values if the row replaced the stored record."""
    own = zip(RECORD_NAMES, stored, row, strict=False)
    names = [name for name, before, after in own if after is None and before is not None]
    if stored.fields != row.fields:
        names += sorted(orjson.loads(stored.fields).keys() - orjson.loads(row.fields).keys())
    return names


def merged(stored: Content, row: Content, columns: Collection[str]) -> Content:
    """Returns the row's values in its file's columns, and the stored values in the others."""
    kept = {name: value for name, value in flat(stored).items() if name not in columns}
    return content_of(kept | given_values(row))


def named_identity(external_id: str) -> str:
    return "id:" + external_id


def prediction_identity(prediction_id: str) -> str:
    """Returns the identity of a prediction's record and loan, where no external_id can be used."""
    return "review:" + prediction_id


def subject_identity(subject_id: str) -> str:
    return "subject:" + subject_id


def external_id_in(identity: str) -> str | None:
    # Where two stored ids normalised to the same id, a migration padded the second with spaces.
    return identity.removeprefix("id:").rstrip() if identity.startswith("id:") else None


def digest(content: Content) -> str:
    # Stored identities hash exactly the members up to `fields`. Hashing one more would turn
    # every file without ids into duplicates when it is imported again.
    hashed = content[: Content._fields.index("fields") + 1]
    return blake2b(orjson.dumps(hashed), digest_size=12).hexdigest()


def content_identity(content_digest: str, occurrence: int) -> str:
    """Identifies a record with no id by its content, and by how often that content came before."""
    return f"{UNNAMED_PREFIX}{content_digest}:{occurrence}"


def digest_in(identity: str) -> str:
    return identity.split(":")[1]
