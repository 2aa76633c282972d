"""JSON Schemas of bodies, for the OpenAPI document. A later release may add keys to any."""

from typing import Any

from service.domain.book.synthetic import SAMPLE_APPLICANT
from service.domain.checks import Json
from service.domain.schema.fields import DEFAULT_SCHEMA

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", None: "null"}


def described(kind: Any) -> Json:
    """A type, [item], (one, other), {choices}, or a schema as it stands."""
    if isinstance(kind, dict):
        return kind
    if isinstance(kind, list):
        return {"type": "array", "items": described(kind[0])}
    if isinstance(kind, tuple):
        return {"anyOf": [described(option) for option in kind]}
    if isinstance(kind, set):
        return {"type": "string", "enum": sorted(kind)}
    return {"type": _TYPES[kind]}


def shaped(base: Json | None = None, /, **keys: Any) -> Json:
    properties = (base or {}).get("properties", {}) | {k: described(v) for k, v in keys.items()}
    return {"type": "object", "properties": properties, "required": list(properties)}


def page(item: Json, **more: Any) -> Json:
    return shaped(items=[item], next=(str, None), **more)


OBJECT: Json = {"type": "object"}
FILE: Json = {"type": "string", "format": "binary"}
PROBLEM = shaped(type=str, title=str, status=int, code=str, detail=str, errors=OBJECT)

APPLICANT: Json = {
    "type": "object",
    "description": "The fields of your schema (GET /v1/schema), flat.",
    "properties": {"external_id": described((str, None)), "subject_id": described((str, None))},
    "additionalProperties": described((float, str, bool, None)),
    "examples": [SAMPLE_APPLICANT],
}
_OUTCOME = shaped(decided_at=(str, None), approved=(bool, None), credit_line=(float, None))
NEW_RECORD = APPLICANT | {
    "properties": APPLICANT["properties"] | _OUTCOME["properties"],
    "examples": [SAMPLE_APPLICANT | {"approved": True, "credit_line": 8000}],
}
RECORD = shaped(NEW_RECORD, id=int, meta=shaped(stored_at=str))
IMPORT = shaped(
    created=int, updated=int, unchanged=int, rejected=int, errors=OBJECT, notes=[str], dry_run=bool
)
_FIELD = shaped(type={"number", "integer", "category", "boolean"})
SCHEMA = shaped(fields=OBJECT | {"additionalProperties": _FIELD}) | {"examples": [DEFAULT_SCHEMA]}

_WARNING = shaped(code=str, field=(str, None), detail=str)
_ANSWER = shaped(
    decision={"approve", "decline", "refer"},
    credit_line=(float, None),
    currency=str,
    approval_score=(float, None),
    approval_probability=(float, None),
    line_estimate=(float, None),
    reasons=[shaped(code=str, kind={"score", "rule", "policy"}, field=(str, None), text=str)],
    warnings=[_WARNING],
)
PREDICTION = shaped(
    _ANSWER,
    id=(str, None),
    external_id=(str, None),
    model_version=int,
    created_at=str,
    recorded=bool,
)
_REVIEW = shaped(decision=str, credit_line=(float, None), note=str, officer=str, created_at=str)
RECORDED = shaped(PREDICTION, subject_id=(str, None), input=OBJECT, review=(_REVIEW, None))
REPLAY = shaped(matches=bool, differences=[str], recorded=_ANSWER, replayed=_ANSWER)

JOB = shaped(
    id=str,
    kind={"retrain", "import"},
    status={"queued", "running", "succeeded", "failed"},
    progress=float,
    model_version=(int, None),
    error=(str, None),
    result=(OBJECT, None),
    problem=(OBJECT, None),
)
SUMMARY = shaped(
    version=int,
    live=bool,
    created_at=str,
    origin={"training", "policy", "import"},
    options=OBJECT,
    data=shaped(rows=int, fingerprint=str),
    metrics=shaped(approval=(OBJECT, None), line=(OBJECT, None)),
    warnings=[_WARNING],
)
_MODEL = shaped(weights=OBJECT, terms=[shaped(name=str, field=(str, None), kind=str, weight=float)])
VERSION = shaped(
    SUMMARY,
    format=int,
    schema=SCHEMA,
    policy=OBJECT,
    approval=(_MODEL, None),
    line=(_MODEL, None),
    report=OBJECT,
)
ADDED = shaped(model_version=int, promoted=bool, not_promoted_because=(str, None))
_CHANGES = shaped(fields=shaped(added=[str], removed=[str], changed=[str]), policy=OBJECT)
SWITCH = shaped(live_version=int, previous_version=(int, None), changes=_CHANGES)
_FLIPS = shaped(rows=int, flips=OBJECT, total_line=shaped(a=float, b=float, change=float))
COMPARISON = shaped(a=int, b=int, metrics=OBJECT, records=_FLIPS, requests=_FLIPS, changes=_CHANGES)
MONITORING = shaped(
    model_version=(int, None),
    rates=[shaped(model_version=int, count=int, approval_rate=float, override_rate=float)],
    drift=(shaped(requests=int, inputs=OBJECT, score=(OBJECT, None)), None),
    groups=OBJECT,
    alarms=[_WARNING],
)
KEY = shaped(id=str, name=str, role=str, created_at=str, revoked_at=(str, None))
