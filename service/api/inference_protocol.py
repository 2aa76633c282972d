"""The Open Inference Protocol (KServe V2), over REST."""

from functools import partial
from typing import Any

from msgspec import Struct, json

from service import __version__
from service.api import binary_tensors, tensors
from service.api.binary_tensors import HEADER_LENGTH
from service.api.call import BYTES, IDEMPOTENCY_HEADER, Call, Reply
from service.api.prediction_calls import PredictionCall, PredictionQuery, decide, request_of
from service.api.routes import ANY_KEY, NO_KEY, Routes
from service.domain import limits
from service.domain.decisioning.prediction import Prediction
from service.domain.ids import new_id
from service.domain.structs import copy_as
from service.domain.validation import load
from service.files.decision_table import qualifiers_of
from service.workflows.versions import catalog
from service.workflows.versions.catalog import version_named

routes = Routes("inference_protocol")

NAME = "creditline"
_LIVE = f"/v2/models/{NAME}"
_PINNED = f"{_LIVE}/versions/<version>"


class ServerMetadata(Struct, frozen=True):
    name: str
    version: str
    extensions: list[str]


class ServerLive(Struct, frozen=True):
    live: bool


class ServerReady(ServerLive, frozen=True):
    ready: bool
    live_version: int | None


class ModelReady(Struct, frozen=True):
    name: str
    ready: bool


class ModelMetadata(Struct, frozen=True):
    name: str
    versions: list[str]
    platform: str
    inputs: list[tensors.TensorMetadata]
    outputs: list[tensors.TensorMetadata]


class InferenceRequest(Struct, frozen=True):
    inputs: list[tensors.Tensor]


class Inference(Struct, frozen=True, omit_defaults=True, kw_only=True):
    model_name: str
    model_version: str | None = None
    id: str
    outputs: list[tensors.Tensor]
    # `trial`, `horizon_months` and `arm`, where they apply.
    parameters: dict[str, bool | int | str] | None = None


_INFER = {
    "query": PredictionQuery,
    "body": (InferenceRequest, BYTES),
    "headers": IDEMPOTENCY_HEADER
    | {HEADER_LENGTH: "With binary tensors, the size of the JSON before them."},
    "replies": {200: (Inference, BYTES)},
}


@routes.on("GET", "/v2", NO_KEY)
def server_metadata(call: Call) -> ServerMetadata:
    """The server's name and release."""
    return ServerMetadata(NAME, __version__, extensions=["binary_tensor_data"])


@routes.on("GET", "/v2/health/live", NO_KEY)
def server_live(call: Call) -> ServerLive:
    """The process answers."""
    return ServerLive(live=True)


@routes.on("GET", "/v2/health/ready", NO_KEY)
def server_ready(call: Call) -> ServerReady:
    """The database answers, and a version is live."""
    return ServerReady(live=True, ready=True, live_version=call.installation.cache.number(None))


@routes.on("GET", f"{_LIVE}/ready", ANY_KEY)
@routes.on("GET", f"{_PINNED}/ready", ANY_KEY)
def model_ready(call: Call, version: str = "live") -> ModelReady:
    """Whether the version can answer."""
    call.installation.cache.decider(version_named(version))
    return ModelReady(NAME, ready=True)


@routes.on("GET", _LIVE, ANY_KEY)
@routes.on("GET", _PINNED, ANY_KEY)
def model_metadata(call: Call, version: str = "live") -> ModelMetadata:
    """The version's inputs and outputs."""
    decider = call.installation.cache.decider(version_named(version))
    listed = catalog.page(call.installation, limits.PAGE_ROWS).items
    numbers = [str(item.version) for item in reversed(listed)]
    return ModelMetadata(
        NAME,
        numbers,
        NAME,
        tensors.input_metadata(decider.schema),
        tensors.output_metadata(decider.scorecard),
    )


@routes.on("POST", f"{_LIVE}/infer", "score", **_INFER)
@routes.on("POST", f"{_PINNED}/infer", "score", **_INFER)
def infer(call: Call, version: str = "live") -> Reply:
    """Decide on the applicants in these tensors, exactly as a batch does."""
    return decide(call, read_tensors(call, version))


def read_tensors(call: Call, version: str = "live") -> PredictionCall[Reply]:
    # The protocol's clients state no media type.
    body = b"".join(call.blocks(limits.JSON_BYTES))
    request = tensors.read_request(body, call.headers.get(HEADER_LENGTH.lower()))
    stated = request.parameters
    options = load(PredictionQuery(), {"record": stated["record"]} if "record" in stated else {})
    if number := version_named(version):
        options["version"] = number
    options["wants_reasons"] = not request.wanted or "reasons" in request.wanted
    return PredictionCall(request_of(call, request.applicants, **options), partial(_reply, request))


def _reply(request: tensors.TensorRequest, predictions: list[Prediction]) -> Reply:
    outputs: list[Any] = tensors.outputs(predictions, request.wanted)
    tails = []
    for place, tensor in enumerate(outputs):
        if request.wants_bytes(tensor.name):
            tails.append(binary_tensors.encode(tensor.datatype, tensor.data))
            size = {"binary_data_size": len(tails[-1])}
            outputs[place] = copy_as(tensor, tensors.BinaryTensor, parameters=size)
    reply_id = request.id or predictions[0].id or new_id()
    # A reply that mixes a test's arms states here only what all its predictions share.
    arms = {x.arm: x for x in predictions}.values()
    version, *others = {str(x.model_version) for x in arms}
    first, *rest = (qualifiers_of(x).items() for x in arms)
    shared = dict(x for x in first if all(x in other for other in rest))
    header = json.encode(
        Inference(
            model_name=NAME,
            model_version=None if others else version,
            id=reply_id,
            outputs=outputs,
            parameters=shared or None,
        )
    )
    if not tails:
        return Reply(header)
    return Reply(b"".join([header, *tails]), 200, BYTES, ((HEADER_LENGTH, str(len(header))),))
