"""Reads a field from a typed or text column, and tests whether the service would refuse it."""

from typing import NamedTuple

from service.domain import limits
from service.domain.formulas.sql_expressions import (
    Cell,
    Operand,
    any_of,
    case,
    is_in,
    is_null,
    named,
    nearest,
    sql,
)
from service.domain.schema.fields import Field
from service.domain.versions.sql_dialects import Dialect

# Stands for a cell that cannot be read as a number or a boolean. No field can hold this value.
_UNREADABLE = 10.0 * limits.NUMBER
_BOOLEAN = """CASE WHEN is_blank THEN NULL WHEN word IN ('true', 'yes', '1', '1.0') THEN one
    WHEN word IN ('false', 'no', '0', '0.0') THEN 0 ELSE unreadable END"""


class ReadField(NamedTuple):
    # Text for a category, 0 or 1 for a boolean, and NULL if it is missing.
    value: Operand
    # NULL counts as false.
    is_refused: Operand


def read_field(field: Field, dialect: Dialect) -> ReadField:
    value = cell = named(_read(field, dialect), field.name)
    if field.missing_codes:
        value = named(case([(is_in(cell, field.missing_codes), None)], cell), field.name)
    errors: list[Operand] = [is_null(cell)] * field.required
    if field.type == "category":
        errors.append(sql("NOT x", x=is_in(value, field.values)))
    else:
        low, high = max(field.min, -limits.NUMBER), min(field.max, limits.NUMBER)
        errors.append(sql("x < low OR x > high", x=value, low=low, high=high))
        errors += [sql("x <> n", x=value, n=nearest(value))] * (field.type == "integer")
    return ReadField(value, any_of(errors))


def _read(field: Field, dialect: Dialect) -> Operand:
    """Undoes the quote that the CSV export puts before text that looks like a formula."""
    cell = Cell("NULL", {}, field.name)
    word = sql("LOWER(TRIM(CAST(cell AS TEXT)))", cell=cell)
    blanks = (sql("LOWER(x)", x=quote + x) for x in field.missing_words for quote in ("", "'"))
    is_blank = any_of([is_null(cell), is_in(word, ["", *blanks])])
    if field.type != "category":
        template = dialect.number if field.is_numeric else _BOOLEAN
        return sql(template, cell=cell, word=word, is_blank=is_blank, unreadable=_UNREADABLE, one=1)
    text = sql("CAST(cell AS TEXT)", cell=cell)
    # A value that starts with a quote could also be another's guarded form. It is then neither.
    quoted = [
        (sql("a = b", a=text, b=x), "" if x[1:] in field.codes else x)
        for x in field.values
        if x.startswith("'")
    ]
    guarded = sql("SUBSTR(x, 1, 1) = mark", x=text, mark="'"), sql("SUBSTR(x, 2)", x=text)
    return case([(is_blank, None), *quoted, guarded], text)
