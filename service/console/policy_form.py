"""Fills the policy editor's form from a policy, and reads a policy back from that form.

Both follow the keys that `Policy` declares. A control is named by its key's path: `grades.0.up_to`.
"""

import re
from collections.abc import Collection, Hashable, Iterable, Iterator
from functools import partial
from itertools import chain, count
from typing import Any, assert_never

from service.console.applicant_text import applicant_text, read_applicant
from service.console.forms import Form
from service.console.input_values import as_text, read_list, read_value, share_text, value_text
from service.domain import limits
from service.domain.decisioning.policy import Policy
from service.domain.decisioning.policy_keys import Key, keys_of
from service.domain.schema.fields import Schema
from service.domain.schema.validation import name_errors
from service.domain.structs import Json
from service.domain.validation import invalid

_MOST_CONTROLS = 100 * limits.RULES
# Stands for an empty list of codes, since an empty box leaves the key out.
_NO_CODES = "none"


def keys_at(path: str = "") -> tuple[Key, ...]:
    """Returns the keys of a section or of a list's item, such as `line` or `rules.0`."""
    keys = keys_of(Policy)
    for name in path.split("."):
        keys = next((key.inner_keys for key in keys if key.name == name), keys)
    return keys


def show(form: Form, schema: Schema, policy: Json) -> None:
    form.replace(Policy.__struct_fields__, dict(_controls(schema, keys_at(), policy)))


def _controls(
    schema: Schema, keys: Iterable[Key], section: Json, prefix: str = ""
) -> Iterator[tuple[str, object]]:
    for key in (key for key in keys if key.name in section):
        path, value = prefix + key.name, section[key.name]
        match key.kind:
            case "section":
                yield from _controls(schema, key.inner_keys, value, f"{path}.")
            case "list" | "conditions" if not isinstance(value, str):
                for index, item in enumerate(value):
                    yield from _controls(schema, key.inner_keys, item, f"{path}.{index}.")
            case "formulas":
                for index, (name, formula) in enumerate(value.items()):
                    yield f"{path}.{index}.name", name
                    yield f"{path}.{index}.formula", formula
            case "band":
                yield from ((f"{path}.{index}", share_text(end)) for index, end in enumerate(value))
            case "probability" | "rate":
                yield path, share_text(value)
            case "field_value":
                yield path, value_text(value, schema.columns.get(section.get("field", "")))
            case "applicant":
                yield path, applicant_text(value, schema)
            case "codes":
                yield path, f'"{_NO_CODES}"' if value == [_NO_CODES] else value or _NO_CODES
            case _ if value or key.kind != "flag":
                yield path, "==" if (key.name, value) == ("op", "=") else value


def entered(form: Form, schema: Schema, taken_ids: Collection[str] = ()) -> Json:
    """A half-filled row stays in the result, so that the policy's own check refuses it."""
    if len(form.entered) > _MOST_CONTROLS:
        raise invalid({"rules": [f"A policy has at most {limits.RULES} rules."]})
    policy = _section(form, schema, keys_at(), "")
    names = {*schema.columns, *policy.get("values", ())}
    _complete_rules(form, policy.get("rules", []), names, taken_ids)
    return policy


def _section(form: Form, schema: Schema, keys: Iterable[Key], prefix: str) -> Json:
    values = {key.name: _value(form, schema, key, prefix) for key in keys}
    return {name: value for name, value in values.items() if value is not None}


def _value(form: Form, schema: Schema, key: Key, prefix: str) -> Any:
    path = prefix + key.name
    match key.kind:
        case "section":
            section = _section(form, schema, key.inner_keys, f"{path}.")
            return section if section or key.is_required else None
        case "list":
            return _items(form, schema, key, path) or None
        case "conditions":
            conditions, formula = _items(form, schema, key, path), form.text(path)
            if conditions and formula:
                form.error(path, "Give either conditions or a formula, not both.")
            return conditions or _with_line_feeds(formula) or None
        case "formulas":
            return _formulas(form, path) or None
        case "band":
            return _band(form, f"{path}.") or None
        case "probability" | "rate":
            return form.numbers(path, shares=True).get(path)
        case "money" | "multiple":
            return form.numbers(path, multiples=key.kind == "multiple").get(path)
        case "flag":
            return form.ticks(path).get(path)
        case "permission" | "yes_or_no":
            return form.read(path, lambda text: text == "yes")
        case "choice" | "text" | "field" | "numeric_field" | "formula":
            return form.read(path, _with_line_feeds)
        case "field_value":
            return _condition_value(form, schema, prefix)
        case "applicant":
            return form.read(path, partial(read_applicant, schema=schema)) or {}
        case "codes":
            return form.read(path, lambda text: [] if text == _NO_CODES else read_list(text))
    assert_never(key.kind)


def _with_line_feeds(text: str) -> str:
    """A browser sends each line break as CRLF."""
    return re.sub(r"\r\n?", "\n", text)


def _items(form: Form, schema: Schema, key: Key, path: str) -> list[Json]:
    rows = form.rows(path, preset=set(_preselected(key)))
    return [_section(form, schema, key.inner_keys, f"{row}.") for row in rows]


def _preselected(key: Key) -> Iterator[str]:
    """Yields the choices that a browser sends even from an empty row."""
    for inner in key.inner_keys:
        yield from [inner.name] if inner.choices and inner.is_required else _preselected(inner)


def _formulas(form: Form, path: str) -> dict[str, str]:
    formulas: dict[str, str] = {}
    for row in form.rows(path):
        name, formula = form.text(f"{row}.name"), form.text(f"{row}.formula")
        for _, error in name_errors(name):
            form.error(f"{row}.name", error)
        if name in formulas:
            form.error(f"{row}.name", "Another value has this name.")
        if not formula:
            form.error(f"{row}.formula", "Write a formula, or clear the name.")
        formulas[name] = _with_line_feeds(formula)
        form.controls_by_path[f"{path}.{name}"] = f"{row}.formula"
    return formulas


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


def _complete_rules(
    form: Form, rules: list[Json], names: Collection[str], taken_ids: Collection[str]
) -> None:
    """A rule that was given no reason code is named after the first of `names` that it reads."""
    taken = {*taken_ids, *(rule.get("id") for rule in rules)}
    for index, rule in enumerate(rules):
        if not (when := rule.get("when")):
            error = "Choose a field, write a formula, or tick “Remove this rule”."
            form.error(f"rules.{index}.when.0.field", error)
        elif "id" not in rule:
            words = re.findall(r"\w+", when if isinstance(when, str) else when[0].get("field", ""))
            stem = next((word for word in words if word in names), "rule")
            codes = chain([stem], (f"{stem}_{number}" for number in count(2)))
            rule["id"] = next(code for code in codes if code not in taken)
            taken.add(rule["id"])


def as_written(edited: Any, original: Any) -> Any:
    """Gives each unedited part the spelling that a form loses: outer spaces, line breaks and =."""
    if isinstance(edited, dict) and isinstance(original, dict):
        return {name: as_written(x, original.get(name)) for name, x in edited.items()}
    if _as_sent(edited) == _as_sent(original):
        return original
    if isinstance(edited, list) and isinstance(original, list):
        items = {_as_sent(item): item for item in original}
        return [items.get(_as_sent(item), item) for item in edited]
    return edited


def _as_sent(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((name, _as_sent(x)) for name, x in value.items())
    if isinstance(value, list):
        return tuple(map(_as_sent, value))
    if isinstance(value, str):
        return "==" if value == "=" else _with_line_feeds(value).strip()
    # In a tuple, so that a number differs from the same digits as text.
    return None, as_text(value)
