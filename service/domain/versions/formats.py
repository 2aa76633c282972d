"""Reads and writes a version's JSON, for the database and for export files."""

import hashlib

import msgspec
import numpy as np
import orjson
from msgspec.structs import replace

from service.domain.book.records import canonical
from service.domain.decisioning.decider import Decider
from service.domain.decisioning.explanation import explain
from service.domain.decisioning.policy_validation import check_has_models, parse_policy
from service.domain.errors import Invalid
from service.domain.oversight.drift import DriftMeter
from service.domain.schema.validation import parse_schema
from service.domain.structs import Json
from service.domain.versions.version import ModelVersion, VersionSummary

FORMAT = 4


class VersionFile(ModelVersion, frozen=True):
    """A version as it was stored, with a checksum that shows damage."""

    checksum: str


def read_version(document: Json) -> ModelVersion:
    """Converts a stored or exported version, of any released format, to the current type."""
    # Not strict, because a tool that reformats JSON may turn 1 into 1.0.
    version = msgspec.convert(document, ModelVersion, strict=False)
    if version.risk and version.format == 3:
        risk = replace(version.risk, horizon_months=version.options.risk.months)
        return replace(version, risk=risk)
    return version


def read_summary(summary: Json) -> VersionSummary:
    return msgspec.convert(summary, VersionSummary, strict=False)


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


def to_file(stored: Json) -> Json:
    """Takes the stored JSON, so that the checksum stays the same when the types gain keys."""
    return stored | {"checksum": _checksum(stored)}


def from_file(version: object) -> ModelVersion:
    if not isinstance(version, dict) or type(version.get("format")) is not int:
        raise Invalid("damaged_model", "This is not an exported version: it has no format number.")
    if version["format"] > FORMAT:
        raise Invalid(
            "newer_format",
            f"This file has format {version['format']}, and this release reads up to {FORMAT}. "
            "Upgrade Creditline.",
        )
    try:
        if version.pop("checksum", None) != _checksum(version):
            raise ValueError("its checksum does not match")
        parse_policy(version["policy"], parse_schema(version["schema"]))
        # Deciding once shows that the parts fit together.
        check_has_models(found := read_version(version))
        decider = Decider(found)
        all_missing = np.full((1, len(decider.schema.columns)), np.nan)
        explain(decider, all_missing, decider.decide(all_missing))
        DriftMeter(decider).add(all_missing)
    except (LookupError, TypeError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise Invalid(
            "damaged_model", f"This file was damaged or edited ({error}). Export it again."
        ) from None
    return found
