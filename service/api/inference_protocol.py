"""The Open Inference Protocol (KServe V2), over REST with JSON tensors."""

from service import __version__
from service.api import replies, tensors
from service.api.call import Call
from service.api.questions import RETRY_HEADER, PredictionQuery, Question, answer, request_of
from service.api.routes import ANY_KEY, NO_KEY, Routes
from service.domain import limits
from service.domain.checks import Json, load, parse_json
from service.domain.errors import Malformed
from service.domain.ids import new_ids
from service.workflows.versions import catalog
from service.workflows.versions.catalog import version_named

routes = Routes("inference_protocol")

NAME = "creditline"
_LIVE = f"/v2/models/{NAME}"
_PINNED = f"{_LIVE}/versions/<version>"
_READY = {200: replies.shaped(name=str, ready=bool)}
_TENSOR = replies.shaped(name=str, datatype=str, shape=[int])
_METADATA = {200: replies.shaped(name=str, versions=[str], inputs=[_TENSOR], outputs=[_TENSOR])}
_INFER = {
    "query": PredictionQuery,
    "body": replies.shaped(inputs=[_TENSOR]),
    "headers": RETRY_HEADER,
    "replies": {200: replies.shaped(model_name=str, id=str, outputs=[_TENSOR])},
}


@routes.on("GET", "/v2", NO_KEY, replies={200: replies.shaped(name=str, version=str)})
def server_metadata(call: Call) -> Json:
    """The server's name and release."""
    return {"name": NAME, "version": __version__, "extensions": []}


@routes.on("GET", "/v2/health/live", NO_KEY, replies={200: replies.shaped(live=bool)})
def server_live(call: Call) -> Json:
    """The process answers."""
    return {"live": True}


@routes.on("GET", "/v2/health/ready", NO_KEY, replies={200: replies.shaped(ready=bool)})
def server_ready(call: Call) -> Json:
    """The database answers."""
    return {"live": True, "ready": True, "live_version": call.installation.cache.live_version}


@routes.on("GET", f"{_LIVE}/ready", ANY_KEY, replies=_READY)
@routes.on("GET", f"{_PINNED}/ready", ANY_KEY, replies=_READY)
def model_ready(call: Call, version: str = "live") -> Json:
    """Whether the version can answer."""
    call.installation.cache.decider(version_named(version))
    return {"name": NAME, "ready": True}


@routes.on("GET", _LIVE, ANY_KEY, replies=_METADATA)
@routes.on("GET", _PINNED, ANY_KEY, replies=_METADATA)
def model_metadata(call: Call, version: str = "live") -> Json:
    """The version's inputs and outputs."""
    schema = call.installation.cache.decider(version_named(version)).schema
    summaries = catalog.page(call.installation, limits.PAGE_ROWS).items
    return {
        "name": NAME,
        "versions": [str(summary["version"]) for summary in reversed(summaries)],
        "platform": NAME,
        "inputs": tensors.input_metadata(schema),
        "outputs": tensors.OUTPUT_METADATA,
    }


@routes.on("POST", f"{_LIVE}/infer", "score", **_INFER)
@routes.on("POST", f"{_PINNED}/infer", "score", **_INFER)
def infer(call: Call, version: str = "live") -> Json:
    """Decide on the applicants in these tensors, exactly as a batch does."""
    return answer(call, about_tensors(call, version))


def about_tensors(call: Call, version: str = "live") -> Question[Json]:
    if "inference-header-content-length" in call.headers:
        raise Malformed(
            "bad_tensor", "Send tensors as JSON. In tritonclient, set binary_data=False."
        )
    # The protocol's clients state no media type.
    request = parse_json(b"".join(call.blocks(limits.JSON_BYTES)))
    applicants, wanted = tensors.read_request(request)
    stated = request.get("parameters") or {}
    asked = load(PredictionQuery(), {"record": stated["record"]} if "record" in stated else {})
    if number := version_named(version):
        asked["version"] = number

    def word_reply(answers: list[Json]) -> Json:
        return {
            "model_name": NAME,
            "model_version": str(answers[0]["model_version"]),
            "id": request.get("id") or answers[0]["id"] or new_ids(1)[0][0],
            "outputs": tensors.outputs(answers, wanted),
        }

    return Question(request_of(call, applicants, **asked), word_reply)
