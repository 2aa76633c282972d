"""An applicant as text, with one `field = value` to a line."""

from service.console.field_rows import map_entries, map_text
from service.console.input_values import read_value, value_text
from service.domain.schema.fields import Schema
from service.domain.structs import Json
from service.domain.text import quoted, suggestion
from service.files.cells import BadCell


def applicant_text(applicant: Json, schema: Schema) -> str:
    return map_text(
        {n: x if x is None else value_text(x, schema.fields.get(n)) for n, x in applicant.items()}
    )


def read_applicant(text: str, schema: Schema) -> Json:
    """A field with nothing after its = has no value."""
    applicant: Json = {}
    for name, written in map_entries(text, left_side="field"):
        if not (field := schema.fields.get(name)):
            usable = schema.fields.keys() - schema.scope.barred.keys()
            raise BadCell(f"{quoted(name)} is not a field.{suggestion(name, usable)}")
        try:
            if name in applicant:
                raise BadCell("Is given twice.")
            value = read_value(written, field, schema.currency) if written else None
            if written and not field.is_missing_word(value) and (error := field.error(value)):
                raise BadCell(error)
        except BadCell as error:
            raise BadCell(f"{name}: {error}") from None
        applicant[name] = value
    return applicant
