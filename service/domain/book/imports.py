"""How a file is to be read and imported, and what came of that."""

from typing import Any, Literal

from marshmallow import fields
from msgspec import Struct
from msgspec.structs import replace

from service.domain import limits
from service.domain.book.records import RecordCounts
from service.domain.schema.document import Percent
from service.domain.validation import Flag, Text, Timestamp, ValidationSchema, choice
from service.domain.warnings import WarningMessage


class _Day(Timestamp):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> str:
        """As it is written, in the lender's own time zone."""
        return super()._deserialize(str(value)[:10])[:10]


class FormatValidationSchema(ValidationSchema):
    decimal = choice("point", "comma")
    date_order = choice("dmy", "mdy")
    percent = choice("fraction", "points")
    sheet = Text()
    encoding = Text()


class ProposalValidationSchema(FormatValidationSchema):
    approved = Text(most=limits.NOTE_CHARACTERS)
    defaulted = Text(most=limits.NOTE_CHARACTERS)
    line = Text()
    id = Text()
    decided_at = Text()
    default_date = Text()
    skip = fields.List(Text())
    currency = Text()
    fresh = Flag()


class CorrectionValidationSchema(ValidationSchema):
    correct = Flag(metadata={"description": "Replace the history of each loan that is named."})


class ImportValidationSchema(FormatValidationSchema, CorrectionValidationSchema):
    map = fields.List(Text(most=2 * limits.ID_CHARACTERS))
    ignore_unknown = Flag()
    dry_run = Flag()
    skip_invalid = Flag()
    as_of = _Day(metadata={"description": "The day of each outcome that has no date of its own."})
    status = fields.List(
        Text(), metadata={"description": "What a word under defaulted means, as in Closed=no."}
    )


class ReadOptions(Struct, frozen=True, omit_defaults=True):
    """None stands for an option that was not given."""

    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    percent: Percent | None = None
    sheet: str | None = None
    # Each is COLUMN=FIELD.
    map: tuple[str, ...] = ()
    ignore_unknown: bool | None = None
    encoding: str | None = None
    # Each is WORD=yes, WORD=no or WORD=, for a cell of the column `defaulted`.
    status: tuple[str, ...] = ()


class ProposalOptions(ReadOptions, frozen=True):
    # These two are COLUMN, or COLUMN=VALUE,... with the values that mean yes.
    approved: str | None = None
    defaulted: str | None = None
    line: str | None = None
    id: str | None = None
    decided_at: str | None = None
    default_date: str | None = None
    # The headers of columns to leave out.
    skip: tuple[str, ...] = ()
    currency: str | None = None
    # Start from nothing, even though a book is stored.
    fresh: bool | None = None


class ImportOptions(ReadOptions, frozen=True):
    dry_run: bool | None = None
    skip_invalid: bool | None = None
    # A file is merged unless this is false.
    merge: bool | None = None
    correct: bool | None = None
    yes: bool | None = None
    as_of: str | None = None


class CellExample(Struct, frozen=True):
    row: int
    value: str


class BadCells(Struct, frozen=True):
    """The cells of one column that fail for one cause."""

    cause: str
    count: int
    examples: tuple[CellExample, ...]


class ImportResult(RecordCounts, frozen=True):
    rejected: int
    errors: dict[str, list[BadCells]]
    notes: tuple[str, ...]
    dry_run: bool
    warnings: tuple[WarningMessage, ...] = ()

    def without_quotations(self) -> "ImportResult":
        errors = {
            name: [replace(x, examples=()) for x in found] for name, found in self.errors.items()
        }
        return replace(self, errors=errors, notes=())
