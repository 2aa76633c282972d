"""Finds a table's header row, and the field that each header means."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from service.domain.advice import Advice
from service.domain.errors import Invalid
from service.domain.schema.document import ValueMap
from service.domain.schema.fields import COLUMN_NAMES, IDS, Schema
from service.domain.schema.vocabulary import as_name
from service.domain.text import listed, quoted, suggestion

# An export's column for the identity of a record that has no external_id.
IDENTITY_COLUMN = "_identity"
# The first columns of a file of rejects, which can be corrected and imported as it is.
REJECT_COLUMNS = ("_row", "_cause")
ROWS_SEARCHED = 50
# A row of data can hold these names too, so alone they mark no header.
_ALSO_VALUES = {"approved", "defaulted"}


class Layout(NamedTuple):
    """The columns that a kind of file may have, beside the schema's fields."""

    names: tuple[str, ...]
    # The first name of each group is required, unless the file has another name of that group.
    required: tuple[tuple[str, ...], ...] = ()
    # These columns are allowed, so that a book can be scored as it is, but are not read.
    unread: tuple[str, ...] = ()
    # The start of the message that lists unknown columns.
    on_unknown: str = "The schema does not know these columns"
    advice: tuple[Advice, ...] = (
        Advice("To add them to the schema, or for a new book", "propose_schema"),
    )
    # Whether the file may lack required fields, because stored records may have them.
    is_partial: bool = False


BOOK = Layout(COLUMN_NAMES)
PART_OF_BOOK = Layout(COLUMN_NAMES, is_partial=True)
APPLICANTS = Layout(COLUMN_NAMES, unread=(*COLUMN_NAMES[len(IDS) :], IDENTITY_COLUMN))
OUTCOMES = Layout(
    ("external_id", "defaulted", "as_of", "prediction_id"),
    required=(("external_id", IDENTITY_COLUMN, "prediction_id"), ("defaulted", "days_past_due")),
    on_unknown=(
        "An outcome has external_id, as_of, and defaulted or days_past_due. "
        "These columns are not part of an outcome"
    ),
    advice=(),
)


def header_key(header: str) -> str:
    return as_name(header).replace("_", "")


def expected_headers(schema: Schema, layout: Layout, mapping: Mapping[str, str]) -> set[str]:
    labels = [field.label for field in schema.fields.values()]
    return set(map(header_key, [*schema.fields, *labels, *layout.names, *schema.headers, *mapping]))


def header_row(
    rows: Sequence[Sequence[Any]], expected: Collection[str]
) -> tuple[int, tuple[int, int]]:
    """Returns the index and score of the first row with the most expected names, then most words.

    A title has fewer words than the header under it, and a row of data has no more.
    """

    def score(row: Sequence[Any]) -> tuple[int, int]:
        words = [
            cell[:200] for cell in row if isinstance(cell, str) and re.search(r"[^\W\d_]", cell)
        ]
        known = {header_key(word) for word in words} & set(expected) if expected else set()
        return 0 if known <= _ALSO_VALUES else len(known), len(words)

    scores = [score(row) for row in rows] or [(0, 0)]
    return scores.index(max(scores)), max(scores)


def match_headers(
    headers: Sequence[str], schema: Schema, layout: Layout, mapping: Mapping[str, str]
) -> tuple[dict[str, int], list[int]]:
    """Returns the index of each field's column, and the indexes of the unknown columns."""
    names = [*schema.fields, *layout.names]
    for header, name in mapping.items():
        if name not in names:
            error = f"Cannot map to {quoted(name)}: it is not a field.{suggestion(name, names)}"
            raise Invalid("bad_mapping", error)
        if header not in headers and header_key(header) not in map(header_key, headers):
            error = f"Cannot map {quoted(header)}: the columns are {listed(map(quoted, headers))}."
            raise Invalid("bad_mapping", error)
    labels = {field.label: name for name, field in schema.fields.items()}
    stated = {**schema.headers, **mapping}
    if any(header_key(x) == "defaulted" and name not in headers for x, name in labels.items()):
        # A lender's field with this label keeps the column that it has always been read from.
        names.remove("defaulted")
    own: dict[str, str | None] = {name: name for name in (*names, IDENTITY_COLUMN)}
    # An export has the service's own names, whatever they mean in the lender's files.
    exact = stated | own | dict(mapping) if IDENTITY_COLUMN in headers else own | stated
    loose = {header_key(header): name for header, name in (labels | exact).items()}
    loose = {key: name for key, name in loose.items() if key and name != IDENTITY_COLUMN}
    exact = dict.fromkeys(REJECT_COLUMNS) | exact
    found: dict[str, int] = {}
    unknown = []
    for index, header in enumerate(headers):
        target = exact.get(header, loose.get(header_key(header), ""))
        if target in found:
            raise Invalid(
                "duplicate_column",
                f"Columns {found[target] + 1} ({quoted(headers[found[target]])}) and {index + 1} "
                f"({quoted(header)}) both mean {target}. Remove one.",
            )
        if target:
            found[target] = index
        elif target is not None:
            unknown.append(index)
    return found, unknown


def spelt_alike(header: str, others: Iterable[str]) -> str | None:
    """Returns the first of `others` that is this header, however it is spelt."""
    key = header_key(header)
    return next((x for x in others if header_key(x) == key), None) if key else None


def value_map_of(header: str, name: str, schema: Schema) -> ValueMap | None:
    """Returns the value map that translates this column into the field `name`, if there is one."""
    key = header if header in schema.headers else spelt_alike(header, schema.value_maps)
    found = None if key is None else schema.value_maps.get(key)
    return found if found and found.field == name else None
