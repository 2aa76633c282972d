"""A version's policy in words, with a row for each key that it sets."""

from typing import Any

from msgspec.structs import replace

from service.domain.decisioning import reason_text
from service.domain.decisioning.policy import Cap, Grade, LinePolicy, Policy, RiskPolicy, Rule
from service.domain.decisioning.policy_formulas import all_of
from service.domain.decisioning.policy_keys import Key, Setting, settings_of
from service.domain.schema.fields import Schema
from service.domain.versions.version import ModelVersion
from service.learning.terms import plain
from service.reports import wording
from service.reports.wording import Table


def policy_table(version: ModelVersion) -> Table:
    schema, rows = Schema(version.schema), {"Decided by": _deciding_models(version)}
    if version.risk:
        rows["Probability of default"] = wording.period(version.horizon_months).capitalize()
    if requested := version.schema.requested:
        rows["Amount requested"] = f"{schema.fields[requested].label}, which no line exceeds"
    for setting in settings_of(_with_defaults(version)):
        text = _text(setting.key, setting.value, schema)
        if setting.key.kind not in ("formula", "formulas"):
            text = text[:1].upper() + text[1:]
        text += ". This does nothing here" * _is_idle(setting, version)
        # Several caps can be on one field.
        rows[setting.title] = f"{rows[setting.title]}; {text}" if setting.title in rows else text
    return Table("Policy", (), list(rows.items()), text_columns=2)


def _deciding_models(version: ModelVersion) -> str:
    policy, risk = version.policy, version.policy.risk or RiskPolicy()
    if risk.strictest is not None and (risk.replaces_approval or not version.approval):
        return "The risk model alone"
    if not version.approval:
        if policy.otherwise == "approve":
            return "No model, so an applicant is approved unless a rule applies"
        return "No model, so whatever no rule declines is referred"
    by_default = policy.cutoff is None and not policy.refer_between
    approval = "The approval model" + ", which approves a score above 0" * by_default
    return approval + ". The risk model too, where it is stricter" * (risk.strictest is not None)


def _with_defaults(version: ModelVersion) -> Policy:
    policy, line = version.policy, version.policy.line or LinePolicy()
    largest = line.max or (version.line.largest if version.line else None)
    return replace(
        policy,
        unfamiliar=policy.unfamiliar or ("refer" if version.models else None),
        line=replace(line, max=largest),
    )


def _is_idle(setting: Setting, version: ModelVersion) -> bool:
    model, risk = setting.key.needs_model, version.policy.risk or RiskPolicy()
    if setting.path == "otherwise":
        return bool(version.approval or risk.strictest is not None)
    if setting.path.startswith("line."):
        return not (version.line or version.makes_offers)
    is_replaced = model == "approval" and bool(risk.replaces_approval)
    return is_replaced or bool(model and not getattr(version, model))


def _text(key: Key, value: Any, schema: Schema) -> str:
    match key.kind:
        case "money":
            return wording.money(value, schema.currency)
        case "rate":
            return wording.rate(value)
        case "probability" | "multiple":
            return plain(value)
        case "band":
            return f"refer from a probability of {plain(value[0])} to {plain(value[1])}"
        case "choice":
            return key.choices[value]
        case "applicant":
            return "(" + ", ".join(f"{name}: {wording.value(x)}" for name, x in value.items()) + ")"
        case "codes":
            return " and ".join(value) or "none"
        case "list":
            opening, covered = _opening(value, schema)
            others = (
                f"{x.key.label.lower()} {_text(x.key, x.value, schema)}"
                for x in settings_of(value)
                if x.path not in (*key.named_by, *covered)
            )
            return ", ".join(filter(None, [opening, *others]))
    return wording.value(value)


def _opening(item: object, schema: Schema) -> tuple[str, tuple[str, ...]]:
    """Returns the words that a rule, a cap or a grade starts with, and the keys that they cover."""
    match item:
        case Rule(when=when):
            if not isinstance(when, str):
                conditions = reason_text.of_condition(schema.scope.checked(all_of(when)), schema)
                when = reason_text.within_a_sentence(conditions)
            reason = f": “{item.reason}”" if item.reason else ""
            return f"{item.then} if {when}{reason}", ("when", "then", "reason")
        case Cap(field=str(field), times=times) if times:
            return f"{plain(times)} × {schema.columns[field].label}", ("times",)
        case Grade(up_to=None):
            return "all the rest", ()
    return "", ()
