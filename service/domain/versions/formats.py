"""A version as a file, to carry from one installation to another."""

import hashlib

import numpy as np
import orjson

from service.domain.book.records import canonical
from service.domain.checks import Json
from service.domain.deciding.decider import Decider
from service.domain.deciding.explanation import explain
from service.domain.deciding.policy_validation import parse_policy
from service.domain.errors import Invalid
from service.domain.oversight.drift import drift_report
from service.domain.schema.validation import parse_schema

FORMAT = 1
CONTENT = (
    "schema",
    "policy",
    "options",
    "data",
    "approval",
    "line",
    "profile",
    "metrics",
    "report",
    "warnings",
)


def _respelled(value: object) -> object:
    """Tools that reformat JSON turn 1.0 into 1, which must not change the checksum."""
    if isinstance(value, dict):
        return {key: _respelled(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_respelled(inner) for inner in value]
    return float(canonical(value)) if type(value) in (int, float) else value


def _checksum(version: Json) -> str:
    text = orjson.dumps(_respelled(version), option=orjson.OPT_SORT_KEYS)
    return "sha256:" + hashlib.sha256(text).hexdigest()


def to_file(version: Json) -> Json:
    return version | {"checksum": _checksum(version)}


def from_file(version: object) -> Json:
    if not isinstance(version, dict) or type(version.get("format")) is not int:
        raise Invalid("damaged_model", "This is no exported version: it has no format number.")
    if version["format"] > FORMAT:
        raise Invalid(
            "newer_format",
            f"This file has format {version['format']}, and this release reads up to {FORMAT}. "
            "Upgrade Creditline.",
        )
    try:
        if version.pop("checksum", None) != _checksum(version):
            raise ValueError("its checksum does not match")
        schema = parse_schema(version["schema"])
        parse_policy(version["policy"], schema)
        decider = Decider({key: version[key] for key in ("version", *CONTENT)})
        nobody = np.full((1, len(schema.columns)), np.nan)
        explain(decider, nobody, decider.decide(nobody))
        drift_report(decider, nobody)
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise Invalid(
            "damaged_model", f"This file was damaged or edited ({error}). Export it again."
        ) from None
    return version
