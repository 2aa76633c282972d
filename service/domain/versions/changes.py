"""What differs between two versions."""

from service.domain.checks import Json
from service.domain.schema.fields import Schema


def _differences(before: Json, after: Json) -> Json:
    return {
        key: {"from": before.get(key), "to": after.get(key)}
        for key in before | after
        if before.get(key) != after.get(key)
    }


def _specs(version: Json | None) -> Json:
    return (
        {**version["schema"]["fields"], **version["schema"].get("derived", {})} if version else {}
    )


def newly_required(before: Json, after: Json) -> list[str]:
    """Fields that a request to `before` may leave out, and one to `after` may not."""
    old, new = Schema(before["schema"]).fields, Schema(after["schema"]).fields
    return [n for n, field in new.items() if field.required and not (n in old and old[n].required)]


def changes(before: Json | None, after: Json, kept_policy: Json | None = None) -> Json:
    """`kept_policy` is the one that was set while there was no version before."""
    old, new = _specs(before), _specs(after)
    return {
        "fields": {
            "added": [name for name in new if name not in old],
            "removed": [name for name in old if name not in new],
            "changed": [name for name in new if name in old and new[name] != old[name]],
            "newly_required": newly_required(before, after) if before else [],
        },
        "policy": _differences(before["policy"] if before else kept_policy or {}, after["policy"]),
    }


def weight_changes(before: Json, after: Json) -> Json:
    return {
        model: _differences(*((v[model] or {}).get("weights", {}) for v in (before, after)))
        for model in ("approval", "line")
    }
