"""Applicants from the inference protocol's tensors, and predictions to them."""

from typing import Any

from msgspec import Struct, json

from service.domain import limits
from service.domain.checks import Json, listed, shown
from service.domain.deciding.prediction import Prediction
from service.domain.errors import Malformed, TooLarge
from service.domain.schema.fields import Schema
from service.domain.structs import as_json

_DATATYPE_OF = {"number": "FP64", "integer": "INT64", "boolean": "BOOL", "category": "BYTES"}
_DATATYPES = ["BOOL", "BYTES", "FP16", "FP32", "FP64"]
_DATATYPES += [f"{kind}{bits}" for kind in ("INT", "UINT") for bits in (8, 16, 32, 64)]
_OUTPUTS = {
    "id": "BYTES",
    "external_id": "BYTES",
    "model_version": "INT64",
    "created_at": "BYTES",
    "decision": "BYTES",
    "credit_line": "FP64",
    "currency": "BYTES",
    "approval_score": "FP64",
    "approval_probability": "FP64",
    "line_estimate": "FP64",
    "reasons": "BYTES",
    "warnings": "BYTES",
    "recorded": "BOOL",
}
_OF_RISK = {"default_probability": "FP64", "grade": "BYTES", "interest_rate": "FP64"}
_EVERY_OUTPUT = _OUTPUTS | _OF_RISK
_EXPLAINED = ("contributions", "would_change")


class TensorMetadata(Struct, frozen=True):
    name: str
    datatype: str
    shape: list[int]


class Tensor(TensorMetadata, frozen=True):
    data: list[Any]


def output_metadata(has_risk_model: bool) -> list[TensorMetadata]:
    outputs = _EVERY_OUTPUT if has_risk_model else _OUTPUTS
    return [TensorMetadata(name, kind, [-1]) for name, kind in outputs.items()]


def input_metadata(schema: Schema) -> list[TensorMetadata]:
    return [TensorMetadata(n, _DATATYPE_OF[field.type], [-1]) for n, field in schema.fields.items()]


def _bad(detail: str) -> Malformed:
    return Malformed("bad_tensor", detail)


def read_request(request: Any) -> tuple[list[Json], list[str]]:
    """The applicants, and the names of the outputs asked for."""
    if not isinstance(request, dict) or not isinstance(request.get("inputs"), list):
        raise _bad("The request must be an object with a list of inputs.")
    for key, kind in (("id", str), ("parameters", dict), ("outputs", list)):
        if not isinstance(request.get(key), kind | None):
            raise _bad(f"The request's {key} cannot be {shown(request[key])}.")
    columns = dict(map(_column, request["inputs"]))
    if len(columns) != len(request["inputs"]) or len(set(map(len, columns.values()))) != 1:
        raise _bad("Give one input for each field, all of the same length.")
    wanted: list[Any] = [
        x.get("name") if isinstance(x, dict) else x for x in request.get("outputs") or ()
    ]
    for name in wanted:
        if not isinstance(name, str) or name not in _EVERY_OUTPUT:
            raise _bad(
                f"There is no output {shown(name)}. The outputs are {listed(_EVERY_OUTPUT)}."
            )
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return rows, list(dict.fromkeys(wanted))


def _column(tensor: Any) -> tuple[str, list[Any]]:
    if not isinstance(tensor, dict) or not isinstance(tensor.get("name"), str):
        raise _bad("Each input must be an object with a name.")
    name, shape, data = shown(tensor["name"]), tensor.get("shape"), tensor.get("data")
    if tensor.get("datatype") not in _DATATYPES:
        raise _bad(f"Input {name} needs a datatype, one of {listed(_DATATYPES)}.")
    if not (isinstance(shape, list) and shape and type(shape[0]) is int and shape[1:] in ([], [1])):
        raise _bad(f"Input {name} must have the shape [n] or [n, 1].")
    if not isinstance(data, list) or len(data) != shape[0] or not data:
        raise _bad(f"Input {name} must have as many values as its shape says, and at least one.")
    if len(data) > limits.BATCH_ROWS:
        raise TooLarge("too_large", f"An input holds at most {limits.BATCH_ROWS:,} values.")
    if shape[1:] and all(type(row) is list and len(row) == 1 for row in data):
        data = [row[0] for row in data]
    return tensor["name"], data


def outputs(answers: list[Prediction], wanted: list[str]) -> list[Tensor]:
    """Lists and objects travel as JSON text, and what is null in a prediction is null here."""
    tensors = []
    # Clients count outputs by place, so those of a risk model come last, and only with one.
    every = [name for name in as_json(answers[0]) if name in (*_OUTPUTS, *_EXPLAINED)]
    every += _OF_RISK if answers[0].default_probability is not None else ()
    for name in wanted or every:
        data = [getattr(answer, name) for answer in answers]
        if isinstance(data[0], tuple | Struct):
            data = [json.encode(value).decode() for value in data]
        tensors.append(Tensor(name, _EVERY_OUTPUT.get(name, "BYTES"), [len(data)], data))
    return tensors
