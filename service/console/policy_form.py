"""Fills the policy editor's form from a policy, and reads a policy back from that form.

Both follow the keys that `Policy` declares. A control is named by its key's path: `grades.0.up_to`.
"""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain, count
from typing import Any, assert_never

from service.console.forms import Form
from service.console.input_values import read_list, read_value, share_text
from service.domain import limits
from service.domain.decisioning.policy import Policy
from service.domain.decisioning.policy_keys import Key, keys_of
from service.domain.schema.fields import Schema
from service.domain.structs import Json
from service.domain.validation import invalid

_MOST_CONTROLS = 100 * limits.RULES


def keys_at(path: str = "") -> tuple[Key, ...]:
    """Returns the keys of a section or of a list's item, such as `line` or `rules.0`."""
    keys = keys_of(Policy)
    for name in path.split("."):
        keys = next((key.inner_keys for key in keys if key.name == name), keys)
    return keys


def show(form: Form, policy: Json) -> None:
    form.replace(Policy.__struct_fields__, dict(_controls(keys_at(), policy)))


def _controls(keys: Iterable[Key], section: Json, prefix: str = "") -> Iterator[tuple[str, object]]:
    for key in (key for key in keys if key.name in section):
        path, value = prefix + key.name, section[key.name]
        if key.kind == "section":
            yield from _controls(key.inner_keys, value, f"{path}.")
        elif key.kind == "list":
            for index, item in enumerate(value):
                yield from _controls(key.inner_keys, item, f"{path}.{index}.")
        elif key.kind == "band":
            yield from ((f"{path}.{index}", share_text(end)) for index, end in enumerate(value))
        elif key.kind in ("probability", "rate"):
            yield path, share_text(value)
        elif value or key.kind != "flag":
            yield path, "==" if (key.name, value) == ("op", "=") else value


def entered(form: Form, schema: Schema, taken_ids: Collection[str] = ()) -> Json:
    """A half-filled row stays in the result, so that the policy's own check refuses it."""
    if len(form.entered) > _MOST_CONTROLS:
        raise invalid({"rules": [f"A policy has at most {limits.RULES} rules."]})
    policy = _section(form, schema, keys_at(), "")
    _complete_rules(form, policy.get("rules", []), taken_ids)
    return policy


def _section(form: Form, schema: Schema, keys: Iterable[Key], prefix: str) -> Json:
    values = {key.name: _value(form, schema, key, prefix) for key in keys}
    return {name: value for name, value in values.items() if value not in (None, [], {})}


def _value(form: Form, schema: Schema, key: Key, prefix: str) -> Any:
    path = prefix + key.name
    match key.kind:
        case "section":
            return _section(form, schema, key.inner_keys, f"{path}.")
        case "list":
            rows = form.rows(path, preset=set(_preselected(key)))
            return [_section(form, schema, key.inner_keys, f"{row}.") for row in rows]
        case "band":
            return _band(form, f"{path}.")
        case "probability" | "rate":
            return form.numbers(path, shares=True).get(path)
        case "money" | "multiple":
            return form.numbers(path, multiples=key.kind == "multiple").get(path)
        case "flag":
            return form.ticks(path).get(path)
        case "choice" | "text" | "field" | "numeric_field":
            return form.text(path) or None
        case "field_value":
            return _condition_value(form, schema, prefix)
    assert_never(key.kind)


def _preselected(key: Key) -> Iterator[str]:
    """Yields the choices that a browser sends even from an empty row."""
    for inner in key.inner_keys:
        yield from [inner.name] if inner.kind == "choice" else _preselected(inner)


def _band(form: Form, prefix: str) -> list[float]:
    ends = form.texts("0", "1", under=prefix)
    for missing in {"0", "1"} - ends.keys() if ends else ():
        form.error(prefix + missing, "Give both ends of the band, or neither.")
    return list(form.numbers("0", "1", under=prefix, shares=True).values())


def _condition_value(form: Form, schema: Schema, prefix: str) -> Any:
    control = f"{prefix}value"
    if not (field := schema.columns.get(form.text(f"{prefix}field"))):
        return form.text(control) or None
    if not form.text(f"{prefix}op").endswith("in"):
        return form.value(control, field)

    def values(text: str) -> list[Any]:
        return [read_value(x, field, schema.currency) for x in read_list(text, field.is_numeric)]

    return form.read(control, values)


def _complete_rules(form: Form, rules: list[Json], taken_ids: Collection[str]) -> None:
    """A rule that was given no reason code is named after its first field."""
    taken = {*taken_ids, *(rule.get("id") for rule in rules)}
    for index, rule in enumerate(rules):
        if "when" not in rule:
            form.error(f"rules.{index}.when.0.field", "Choose a field, or tick “Remove this rule”.")
        elif "id" not in rule:
            stem = rule["when"][0].get("field", "rule")
            names = chain([stem], (f"{stem}_{number}" for number in count(2)))
            rule["id"] = next(name for name in names if name not in taken)
            taken.add(rule["id"])
