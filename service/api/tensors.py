"""Reads applicants from the inference protocol's tensors, and writes predictions as tensors."""

import re
from collections.abc import Iterable
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import UNSET, Struct, json
from msgspec.structs import fields

from service.api import binary_tensors
from service.api.binary_tensors import bad_tensor
from service.domain import limits
from service.domain.decisioning.decision import DECISION_KEYS
from service.domain.decisioning.prediction import Prediction
from service.domain.decisioning.scorecard import Scorecard
from service.domain.errors import TooLarge
from service.domain.schema.columns import Columns
from service.domain.schema.fields import Schema
from service.domain.strict_json import parse_json
from service.domain.structs import Json
from service.domain.text import listed, quoted
from service.files.decision_table import LATER_COLUMNS, RISK_COLUMNS
from service.files.writer import type_for

_DATATYPE_OF = {"number": "FP64", "integer": "INT64", "boolean": "BOOL", "category": "BYTES"}
_DATATYPES = ["BYTES", *binary_tensors.NUMBER_TYPES]
# Clients count outputs by place, so this order stays, and any other key of a decision comes last.
_OUTPUTS = (
    "id",
    "external_id",
    "model_version",
    "created_at",
    "decision",
    "credit_line",
    "currency",
    "approval_score",
    "approval_probability",
    "line_estimate",
    "reasons",
    "warnings",
    "recorded",
)
_EVERY_OUTPUT = (*_OUTPUTS, *RISK_COLUMNS, *LATER_COLUMNS, "arm")
_BY_COLUMN_TYPE = {"float64": "FP64", "int64": "INT64", "bool": "BOOL", "string": "BYTES"}
_OUTPUT_DATATYPES = {key.name: _BY_COLUMN_TYPE[type_for(key.type)] for key in fields(Prediction)}
# A reply has them in this order, which stays too.
_IN_A_REPLY = (
    *(key for key in DECISION_KEYS if key in _OUTPUTS),
    "contributions",
    "would_change",
    *(key for key in _OUTPUTS if key not in DECISION_KEYS),
)
_TEXT_OR_NAN = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|NaN')


class TensorMetadata(Struct, frozen=True):
    name: str
    datatype: str
    shape: list[int]


class Tensor(TensorMetadata, frozen=True):
    data: list[bool | float | str | list[bool | float | str | None] | None]


class BinaryTensor(TensorMetadata, frozen=True):
    """The data follows the JSON, and `parameters` gives its length as `binary_data_size`."""

    parameters: dict[str, int]


def _outputs_for(has_risk_or_rate: bool, has_requests: bool) -> tuple[str, ...]:
    """The outputs that follow `_OUTPUTS`. A client can ask for any other by its name."""
    return RISK_COLUMNS * has_risk_or_rate + LATER_COLUMNS * has_requests


def output_metadata(scorecard: Scorecard) -> list[TensorMetadata]:
    has_risk_or_rate = bool(scorecard.risk or scorecard.policy.interest_rate)
    outputs = _OUTPUTS + _outputs_for(has_risk_or_rate, bool(scorecard.schema.requested))
    return [TensorMetadata(name, _OUTPUT_DATATYPES[name], [-1]) for name in outputs]


def input_metadata(schema: Schema) -> list[TensorMetadata]:
    return [TensorMetadata(n, _DATATYPE_OF[field.type], [-1]) for n, field in schema.fields.items()]


class TensorRequest(NamedTuple):
    applicants: Columns
    id: str | None
    parameters: Json
    # The outputs asked for by name, each with its own parameters. With none, all are given.
    wanted: dict[str, Json]
    is_binary: bool

    def wants_bytes(self, output: str) -> bool:
        """A request in plain JSON gets plain JSON, whatever it asks for. Programs rely on that."""
        by_default = self.parameters.get("binary_data_output")
        return self.is_binary and self.wanted.get(output, {}).get("binary_data", by_default) is True


def read_request(body: bytes, header_length: str | None) -> TensorRequest:
    header, rest = binary_tensors.split(body, header_length or str(len(body)))
    if b"NaN" in header:
        # JSON has no NaN, but the protocol's clients write it all the same.
        header = _TEXT_OR_NAN.sub(lambda found: found[1] or b"null", header)
    request = parse_json(header)
    if not isinstance(request, dict) or not isinstance(request.get("inputs"), list):
        raise bad_tensor("The request must be an object with a list of inputs.")
    for key, kind in (("id", str), ("parameters", dict), ("outputs", list)):
        if not isinstance(request.get(key), kind | None):
            raise bad_tensor(f"The request's {key} cannot be {quoted(request[key])}.")
    if len(request["inputs"]) > limits.FILE_COLUMNS:
        raise TooLarge("too_large", f"A request holds at most {limits.FILE_COLUMNS:,} inputs.")
    columns = {}
    for tensor in request["inputs"]:
        column, rest = _column(tensor, rest)
        columns[tensor["name"]] = column
    if rest:
        raise bad_tensor(f"The body's last {len(rest):,} bytes belong to no input.")
    if len(columns) != len(request["inputs"]) or len(set(map(len, columns.values()))) != 1:
        raise bad_tensor("Give one input for each field, all of the same length.")
    return TensorRequest(
        Columns(columns),
        request.get("id"),
        request.get("parameters") or {},
        dict(map(_wanted, request.get("outputs") or ())),
        is_binary=bool(header_length),
    )


def _parameters_of(tensor: object) -> Json:
    stated = tensor.get("parameters") if isinstance(tensor, dict) else None
    return stated if isinstance(stated, dict) else {}


def _wanted(output: object) -> tuple[str, Json]:
    name = output.get("name") if isinstance(output, dict) else output
    if not isinstance(name, str) or name not in _EVERY_OUTPUT:
        raise bad_tensor(
            f"There is no output {quoted(name)}. The outputs are {listed(_EVERY_OUTPUT)}."
        )
    return name, _parameters_of(output)


def _column(tensor: Any, rest: memoryview) -> tuple[list[Any], memoryview]:
    """Returns an input's values, and the bytes that are left for the later inputs."""
    if not isinstance(tensor, dict) or not isinstance(tensor.get("name"), str):
        raise bad_tensor("Each input must be an object with a name.")
    name, shape, data = quoted(tensor["name"]), tensor.get("shape"), tensor.get("data")
    if tensor.get("datatype") not in _DATATYPES:
        raise bad_tensor(f"Input {name} needs a datatype, one of {listed(_DATATYPES)}.")
    if not (isinstance(shape, list) and shape and type(shape[0]) is int and shape[1:] in ([], [1])):
        raise bad_tensor(f"Input {name} must have the shape [n] or [n, 1].")
    if shape[0] > limits.BATCH_ROWS:
        raise TooLarge("too_large", f"An input holds at most {limits.BATCH_ROWS:,} values.")
    if data is None and (size := _parameters_of(tensor).get("binary_data_size")) is not None:
        if type(size) is not int or not 0 <= size <= len(rest):
            raise bad_tensor(f"The body has too few bytes for the binary_data_size of {name}.")
        data = binary_tensors.decode(name, tensor["datatype"], shape[0], rest[:size])
        rest = rest[size:]
    if not isinstance(data, list) or len(data) != shape[0] or not data:
        raise bad_tensor(
            f"Input {name} must have as many values as its shape says, and at least one."
        )
    if shape[1:] and all(type(row) is list and len(row) == 1 for row in data):
        data = [row[0] for row in data]
    return data, rest


def outputs(predictions: list[Prediction], wanted: Iterable[str]) -> list[Tensor]:
    """Lists and objects travel as JSON text, and what is null in a prediction is null here."""
    tensors = []
    every = [name for name in _IN_A_REPLY if getattr(predictions[0], name) is not UNSET]
    has_risk, has_rates, has_requests, has_arms = (
        any(x is not None for x in map(attrgetter(key), predictions))
        for key in ("default_probability", "interest_rate", "requested_amount", "arm")
    )
    has_values = any(map(attrgetter("values"), predictions))
    every += _outputs_for(has_risk or has_rates, has_requests)
    for name in wanted or every + ["values"] * has_values + ["arm"] * has_arms:
        data = list(map(attrgetter(name), predictions))
        if isinstance(data[0], tuple | dict | Struct):
            data = [json.encode(value).decode() for value in data]
        tensors.append(Tensor(name, _OUTPUT_DATATYPES[name], [len(data)], data))
    return tensors
