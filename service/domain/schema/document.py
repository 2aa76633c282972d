"""A schema as its lender wrote it. None stands for a key that was left out."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import marshmallow
from msgspec import Struct
from msgspec.structs import replace

from service.domain import limits
from service.domain.schema.features import check_feature
from service.domain.structs import Amount
from service.domain.validation import (
    FORMULA,
    Items,
    LongText,
    Number,
    Text,
    number_error,
    refuse,
    text_error,
)

FieldType = Literal["number", "integer", "category", "boolean"]
Use = Literal["score", "rules", "monitor"]
# Whether 12% is 0.12 or 12.
Percent = Literal["fraction", "points"]


_FEATURES = Items(Text(validate=check_feature), limits.FEATURES_OF_A_FIELD)
_TWO_FIELDS = Items(Text(), 2, least=2)


class _MissingCode(marshmallow.fields.Raw):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        refuse(text_error(value) if type(value) is str else number_error(value))
        return value


class _Spec(Struct, frozen=True, omit_defaults=True, kw_only=True):
    use: Use | None = None
    features: Annotated[tuple[str, ...] | None, _FEATURES] = None
    direction: Literal["up", "down"] | None = None
    label: str | None = None
    reason: LongText = None


class FieldSpec(_Spec, frozen=True):
    type: FieldType
    required: bool | None = None
    min: Amount | None = None
    max: Amount | None = None
    values: Annotated[tuple[str, ...] | None, Items(Text(), limits.CATEGORY_VALUES, least=1)] = None
    missing_codes: Annotated[tuple[Amount | str, ...] | None, Items(_MissingCode(), 50)] = None
    monitor: bool | None = None
    groups: Annotated[tuple[Amount, ...] | None, Items(Number(), 50, least=1)] = None
    percent: Percent | None = None
    # True if a schema proposal did not recognise the header, and no one has confirmed the field.
    unconfirmed: bool | None = None
    # True if a person cannot change the value, so that no counterfactual suggests it.
    immutable: bool | None = None


class DerivedSpec(_Spec, frozen=True):
    use: Literal["score", "rules"] | None = None
    ratio: Annotated[tuple[str, str] | None, _TWO_FIELDS] = None
    product: Annotated[tuple[str, str] | None, _TWO_FIELDS] = None
    formula: Annotated[str | None, FORMULA] = None


class ValueMap(Struct, frozen=True):
    """A column whose cells are translated into a field's values. None means missing."""

    field: str
    values: dict[str, bool | Amount | str | None]


class SchemaDocument(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """The fields of an applicant."""

    currency: str | None = None
    fields: dict[str, FieldSpec]
    derived: dict[str, DerivedSpec] | None = None
    # The field that each header of a file means. None skips the column.
    columns: dict[str, str | ValueMap | None] | None = None
    # The field that holds the amount asked for.
    requested: str | None = None

    def with_key(self, key: str, values: Mapping[str, object]) -> Self:
        """Returns a copy with this key changed in each field that `values` names."""
        changed = {name: replace(self.fields[name], **{key: x}) for name, x in values.items()}
        return replace(self, fields=self.fields | changed)


def changed_fields(
    before: SchemaDocument, after: SchemaDocument
) -> tuple[list[str], list[str], list[str]]:
    """Returns the names of the fields that were added, removed and changed, derived ones too."""
    old, new = ({**x.fields, **(x.derived or {})} for x in (before, after))
    changed = [name for name in new if name in old and new[name] != old[name]]
    return [x for x in new if x not in old], [x for x in old if x not in new], changed


DEFAULT_SCHEMA = SchemaDocument(
    currency="USD",
    fields={
        "annual_income": FieldSpec("number", min=0, label="Annual income"),
        "years_in_residence": FieldSpec("number", min=0, features=("< 1", "> 5")),
        "years_in_job": FieldSpec("number", min=0),
        "current_debt": FieldSpec("number", min=0),
        "age": FieldSpec("number", min=0, required=False, use="monitor"),
    },
)
