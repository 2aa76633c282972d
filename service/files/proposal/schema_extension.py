"""Extends the stored schema to fit a later file. Nothing that the lender set is undone."""

from collections.abc import Iterator

from msgspec.structs import replace

from service.domain import limits
from service.domain.schema.document import FieldSpec, SchemaDocument, ValueMap
from service.domain.schema.fields import Field
from service.domain.text import folded, listed, quoted
from service.domain.validation import text_error
from service.files.cells import BadCell, category_reader
from service.files.proposal.column_summary import Column
from service.files.proposal.exclusion_reasons import why_unusable
from service.files.proposal.field_specs import gaps_beside, values_among_gaps
from service.files.proposal.labels import Labels, with_gaps, word_labels
from service.files.proposal.roles import own_labels


def _new_values(field: Field, column: Column) -> list[str]:
    read, found = category_reader(field), []
    for value in column.spellings:
        try:
            read(value)
        except BadCell:
            found += [] if text_error(value) or field.is_missing_word(value) else [value]
    # An optional field has always read `none` as no value, and the lender may want it so.
    known = set(map(folded, field.values))
    return found + [
        x for x in values_among_gaps(column) if field.required and folded(x) not in known
    ]


def widened(spec: FieldSpec, field: Field, column: Column, is_translated: bool) -> FieldSpec:
    """Widens a field just enough to accept this column's values."""
    if field.type == "category" and not is_translated and not why_unusable(column):
        values = (*field.values, *_new_values(field, column))
        spec = replace(spec, values=values) if len(values) <= limits.CATEGORY_VALUES else spec
    codes: list[float | str] = []
    if field.is_numeric and column.is_numeric and not is_translated:
        # A code that the field accepts may be a real value, which is why it is not listed.
        codes += [code for code in column.missing_codes if field.error(code)]
        codes += [word for word in column.missing_words if not field.is_missing_word(word)]
    if codes:
        spec = replace(spec, missing_codes=(*(spec.missing_codes or ()), *codes))
    if field.required and (codes or gaps_beside(column, spec.values or ())):
        spec = replace(spec, required=False)
    return spec


def labels_for(column: Column, name: str, stored: ValueMap | None) -> Labels:
    """Returns the stored value map, plus the new values whose meaning is clear."""
    if not stored:
        return own_labels(column, name)
    known = set(map(folded, stored.values))
    new = with_gaps(word_labels(column, name), column)
    return {value: None if x is None else bool(x) for value, x in stored.values.items()} | {
        value: label for value, label in new.items() if folded(value) not in known
    }


def _added(before: tuple[object, ...] | None, after: tuple[object, ...] | None) -> str:
    return listed(quoted(value) for value in after or () if value not in (before or ()))


def changes(before: SchemaDocument, after: SchemaDocument) -> Iterator[str]:
    if (before.currency or "USD") != (after.currency or "USD"):
        yield f"the currency becomes {after.currency}"
    if before.requested != after.requested:
        yield f"{after.requested or 'no field'} now holds the amount requested"
    for name, spec in after.fields.items():
        if not (old := before.fields.get(name)):
            yield f"{name} is a new field, and is optional since stored records lack it"
            continue
        if values := _added(old.values, spec.values):
            yield f"{name} gains the values {values}"
        if codes := _added(old.missing_codes, spec.missing_codes):
            yield f"{name} gains the missing codes {codes}"
        if old.required != spec.required:
            yield f"{name} becomes optional, since some rows lack it"
    kept = {*after.fields, *(after.derived or ())}
    for name in (*before.fields, *(before.derived or ())):
        if name not in kept:
            yield f"{name} is no longer a field"
    for header, meaning in (after.columns or {}).items():
        earlier = (before.columns or {}).get(header, "")
        if isinstance(meaning, ValueMap) and meaning != earlier:
            known = earlier.values if isinstance(earlier, ValueMap) else {}
            new = (
                f"{quoted(x)} as {quoted(y)}"
                for x, y in meaning.values.items()
                if known.get(x, "") != y
            )
            yield f"{quoted(header)} gives {meaning.field}, with {listed(new)}"
        elif meaning != earlier and not (meaning in after.fields and meaning not in before.fields):
            yield f"{quoted(header)} " + (f"gives {meaning}" if meaning else "is skipped")
