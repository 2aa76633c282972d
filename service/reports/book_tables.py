"""Builds the tables of a schema, of the changes to a schema, and of a file's bad rows."""

import math

from service.domain.book.imports import BadCells
from service.domain.limits import CATEGORY_VALUES
from service.domain.schema.document import SchemaDocument
from service.domain.schema.fields import Field, Schema
from service.domain.text import listed, quoted
from service.reports.wording import Table, count, differing_rows, value

_USES = {"score": "scored", "rules": "rules only", "monitor": "monitored, never scored"}


def _details(field: Field, most_values: int) -> str:
    parts = [listed(field.values, most_values)] if field.values else []
    bounds = (("at least", field.min), ("at most", field.max))
    parts += [f"{words} {value(bound)}" for words, bound in bounds if math.isfinite(bound)]
    parts += [field.formula] if field.formula else []
    if field.features != ("auto",):
        parts.append("features " + ", ".join(field.features))
    if codes := [*map(str, field.missing_codes), *field.missing_words]:
        parts.append(f"{', '.join(codes)} means missing")
    if field.is_monitored and field.use != "monitor":
        parts.append("monitored")
    if field.immutable is not None:
        parts.append(f"a person {'cannot' if field.immutable else 'can'} change it")
    if field.group_starts:
        parts.append(f"groups start at {', '.join(map(str, field.group_starts))}")
    if field.percent:
        parts.append(f"12% is {12 if field.percent == 'points' else 0.12}")
    if field.direction:
        parts.append("more is better" if field.direction > 0 else "more is worse")
    return "; ".join(parts)


def schema_table(schema: Schema, title: str, most_values: int = 8) -> Table:
    rows = [
        (
            name,
            field.label,
            "derived" if field.formula else field.type,
            "yes" if field.required else "no",
            _USES[field.use] + ", unconfirmed" * field.is_unconfirmed,
            _details(field, most_values),
        )
        for name, field in schema.columns.items()
    ]
    headers = ("Field", "Label", "Type", "Required", "Use", "Details")
    note = f"Amounts are in {schema.currency}."
    if requested := schema.document.requested:
        note += f" The amount requested is {requested}."
    return Table(title, headers, rows, note, text_columns=6)


def schema_changes(before: SchemaDocument, after: SchemaDocument) -> Table:
    rows = differing_rows(_described(before), _described(after))
    note = "" if rows else "There are no changes."
    return Table("Changes to the schema", ("", "Stored", "Would become"), rows, note, 3)


def _described(document: SchemaDocument) -> dict[str, str]:
    """Describes the currency, each field and each column of a schema, by title."""
    schema = Schema(document)
    found = {"Currency": schema.currency, "Amount requested": document.requested or "none"}
    for name, label, kind, required, *rest in schema_table(schema, "", CATEGORY_VALUES).rows:
        parts = [label, kind, "optional" * (required == "no"), *rest]
        if reason := schema.columns[name].reason:
            parts.append(f"reason: {reason}")
        found[f"Field {name}"] = "; ".join(filter(None, parts))
    for header, target in schema.headers.items():
        mapped = schema.value_maps[header].values if header in schema.value_maps else {}
        pairs = (f"{quoted(cell)} is {value(x)}" for cell, x in mapped.items())
        found[f"Column {quoted(header)}"] = "; ".join([target or "skipped", *pairs])
    return found


def error_table(by_column: dict[str, list[BadCells]]) -> Table:
    rows = [
        (
            column,
            group.cause,
            "; ".join(f"row {x.row}: {x.value or '(empty)'}" for x in group.examples),
            count(group.count),
        )
        for column, groups in by_column.items()
        for group in groups
    ]
    return Table("Bad rows", ("Column", "Cause", "For example", "Cells"), rows, text_columns=4)
