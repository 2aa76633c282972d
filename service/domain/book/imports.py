"""The options for reading and importing a file, and an import's result."""

from typing import Annotated, Any, Literal

from marshmallow import fields
from msgspec import Struct
from msgspec.structs import replace

from service.domain import limits
from service.domain.advice import Advice
from service.domain.book.records import RecordCounts
from service.domain.schema.document import Percent
from service.domain.validation import Flag, LongText, Text, Timestamp
from service.domain.warnings import WarningMessage


class _Day(Timestamp):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> str:
        """Keeps the day as it is written, in the lender's own time zone."""
        return super()._deserialize(str(value)[:10])[:10]


CORRECT = Flag(metadata={"description": "Replace the history of each loan that is named."})
_AS_OF = _Day(metadata={"description": "The day of each outcome that has no date of its own."})
_MERGE = Flag(metadata={"description": "False replaces whole records. The default is true."})
_YES = Flag(metadata={"description": "Go ahead, even if that erases or doubles records."})
_STATUS = fields.List(
    Text(), metadata={"description": "What a word under defaulted means, as in Closed=no."}
)


class ReadOptions(Struct, frozen=True, omit_defaults=True):
    """None stands for an option that was not given."""

    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    percent: Percent | None = None
    sheet: str | None = None
    # Each is COLUMN=FIELD.
    map: tuple[Annotated[str, Text(most=2 * limits.ID_CHARACTERS)], ...] = ()
    ignore_unknown: bool | None = None
    encoding: str | None = None
    # Each is WORD=yes, WORD=no or WORD=, for a cell of the column `defaulted`.
    status: Annotated[tuple[str, ...], _STATUS] = ()


class ProposalOptions(ReadOptions, frozen=True):
    # These two are COLUMN, or COLUMN=VALUE,... with the values that mean yes.
    approved: LongText = None
    defaulted: LongText = None
    line: str | None = None
    requested: str | None = None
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
    merge: Annotated[bool | None, _MERGE] = None
    correct: Annotated[bool | None, CORRECT] = None
    yes: Annotated[bool | None, _YES] = None
    as_of: Annotated[str | None, _AS_OF] = None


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
    # The advice on the notes and on the bad cells.
    advice: tuple[Advice, ...] = ()

    def without_quotations(self) -> "ImportResult":
        errors = {
            name: [replace(x, examples=()) for x in found] for name, found in self.errors.items()
        }
        return replace(self, errors=errors, notes=(), advice=())
