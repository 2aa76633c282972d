"""How a policy's keys are declared, and how other modules list them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal, NamedTuple, get_args

from msgspec import Struct
from msgspec.structs import asdict, fields

from service.domain.structs import declared, inner_type

KeyKind = Literal[
    "probability",
    "rate",
    "money",
    "multiple",
    # Off unless it is set, and on unless it is set.
    "flag",
    "permission",
    # True, false or left out.
    "yes_or_no",
    "choice",
    "text",
    # Two probabilities, the lower first.
    "band",
    # The name of one of the schema's fields, and a value that a field is compared with.
    "field",
    "numeric_field",
    "field_value",
    # One formula, and formulas by name.
    "formula",
    "formulas",
    # Some of an applicant's values by field, and a list of reason codes.
    "applicant",
    "codes",
    # A struct with keys of its own, and a list of such structs.
    "section",
    "list",
    # Either a formula or a list of conditions.
    "conditions",
]


@dataclass(frozen=True, eq=False)
class Key:
    """What the form, the table and the list of changes need to know about one key."""

    label: str
    kind: KeyKind
    # Whether a policy that drops this key gets the warning `policy_dropped`.
    is_safeguard: bool = True
    # The model without which this key, or any key of this section, does nothing.
    needs_model: str | None = None
    # For a choice, each value's label. If the key is optional, the first value is its default.
    choices: Mapping[str, str] = field(default_factory=dict)
    # For a list, the keys that tell its items apart. An item goes by the first that it has.
    named_by: tuple[str, ...] = ()
    # `keys_of` fills in the rest, from the type that declares the key.
    name: str = ""
    is_required: bool = False
    inner_keys: tuple["Key", ...] = ()

    def name_of(self, item: Mapping[str, Any]) -> str:
        return next((str(item[key]) for key in self.named_by if item.get(key)), "")


@cache
def keys_of(struct: type[Struct]) -> tuple[Key, ...]:
    keys = []
    for member in fields(struct):
        key, kind = declared(member.type, Key), inner_type(member.type)
        assert key, f"{struct.__name__}.{member.name} needs a Key in its annotation."
        if key.kind in ("section", "list", "conditions"):
            while get_args(kind):
                kind = get_args(kind)[0]
            inner_keys = (replace(x, needs_model=key.needs_model) for x in keys_of(kind))
            key = replace(key, inner_keys=tuple(inner_keys))
        keys.append(replace(key, name=member.name, is_required=member.required))
    return tuple(keys)


class Setting(NamedTuple):
    """One value that a policy sets. A rule, a cap or a grade counts as one value."""

    key: Key
    # Such as `line.min`, or `rules` for any rule.
    path: str
    value: Any
    # For one of several, such as a rule, its own name.
    name: str = ""

    @property
    def title(self) -> str:
        """Such as "Smallest line" or "Grade A"."""
        return f"{self.key.label} {self.name}".strip()

    @property
    def is_default(self) -> bool:
        """A flag that is off, or a choice's first value, says the same as a key left out."""
        return self.value is False or self.value == next(iter(self.key.choices), None)


def settings_of(section: Struct, keys: Iterable[Key] = (), prefix: str = "") -> Iterator[Setting]:
    for key in keys or keys_of(type(section)):
        value, path = getattr(section, key.name), prefix + key.name
        if value is None:
            continue
        if key.kind == "section":
            yield from settings_of(value, key.inner_keys, f"{path}.")
        elif key.kind == "list":
            yield from (Setting(key, path, x, key.name_of(asdict(x))) for x in value)
        elif key.kind == "formulas":
            yield from (Setting(key, path, value[name], name) for name in sorted(value))
        else:
            yield Setting(key, path, value)
