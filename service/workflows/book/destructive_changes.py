"""Counts the harm that importing a book's file would do to the stored records."""

from collections import Counter
from collections.abc import Iterator

from service.domain.advice import Advice
from service.domain.book.records import Content, erased_names
from service.domain.errors import Conflict
from service.domain.structs import Json
from service.domain.text import listed
from service.domain.warnings import WarningMessage, warning

# The codes of the warnings that a person must agree to.
LOSSES = ("values_erased", "records_doubled")
_EXAMPLES = 3
_YES = Advice("To go ahead", "yes")


class DestructiveChanges:
    """The stored values that a file erases, and the stored records that it doubles."""

    def __init__(self) -> None:
        self._erased: Counter[str] = Counter()
        self._examples: dict[str, list[Json]] = {}
        self.doubled = 0

    def note(self, row: int, stored: Content, new: Content) -> None:
        for name in erased_names(stored, new):
            self._erased[name] += 1
            if len(examples := self._examples.setdefault(name, [])) < _EXAMPLES:
                examples.append({"row": row, "external_id": stored.external_id})

    def warnings(self) -> Iterator[WarningMessage]:
        if self._erased:
            counts = listed(
                f"{name} in {count:,} (first in row {self._examples[name][0]['row']:,})"
                for name, count in self._erased.most_common()
            )
            detail = f"This file erases stored values ({self._erased.total():,} in all): {counts}."
            yield warning("values_erased", detail)
        if self.doubled:
            detail = (
                f"{self.doubled:,} rows have the values of stored records that have no id, and "
                "count as further records. To give a book its ids, import it into a new database."
            )
            yield warning("records_doubled", detail)

    def refuse(self) -> None:
        if detail := " ".join(found.detail for found in self.warnings()):
            errors = {
                n: {"count": x, "examples": self._examples[n]} for n, x in self._erased.items()
            }
            code = "would_erase" if self._erased else "would_duplicate"
            raise Conflict(code, f"{detail} Nothing was imported.", errors, [_YES])
