"""A schema as its lender wrote it. None stands for a key that was left out."""

from collections.abc import Mapping
from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from service.domain.structs import Amount

FieldType = Literal["number", "integer", "category", "boolean"]
Use = Literal["score", "rules", "monitor"]
# Whether 12% is 0.12 or 12.
Percent = Literal["fraction", "points"]


class _Spec(Struct, frozen=True, omit_defaults=True, kw_only=True):
    use: Use | None = None
    features: tuple[str, ...] | None = None
    direction: Literal["up", "down"] | None = None
    label: str | None = None
    reason: str | None = None


class FieldSpec(_Spec, frozen=True):
    type: FieldType
    required: bool | None = None
    min: Amount | None = None
    max: Amount | None = None
    values: tuple[str, ...] | None = None
    missing_codes: tuple[Amount | str, ...] | None = None
    monitor: bool | None = None
    groups: tuple[Amount, ...] | None = None
    percent: Percent | None = None
    # A proposal did not understand its header, and no one has said yet that it may be scored.
    unconfirmed: bool | None = None


class DerivedSpec(_Spec, frozen=True):
    ratio: tuple[str, str] | None = None
    product: tuple[str, str] | None = None


class ValueMap(Struct, frozen=True):
    """A column whose cells are translated on their way to a field. None is no value."""

    field: str
    values: dict[str, bool | Amount | str | None]


class SchemaDocument(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """The fields of an applicant."""

    currency: str | None = None
    fields: dict[str, FieldSpec]
    derived: dict[str, DerivedSpec] | None = None
    # The field that each header of a file means. None skips the column.
    columns: dict[str, str | ValueMap | None] | None = None

    def with_key(self, key: str, values: Mapping[str, object]) -> Self:
        """With this key changed in each field that `values` names."""
        changed = {name: replace(self.fields[name], **{key: x}) for name, x in values.items()}
        return replace(self, fields=self.fields | changed)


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
