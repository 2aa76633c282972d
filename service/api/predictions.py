"""Make predictions, and read the record of them."""

from service.api import replies
from service.api.call import Call, Reply, csv_reply
from service.api.queries import PagedById
from service.api.questions import RETRY_HEADER, PredictionQuery, Question, answer, request_of
from service.api.routes import Routes
from service.domain import limits
from service.domain.checks import (
    Json,
    choice,
    version_number,
)
from service.domain.errors import Invalid
from service.workflows.scoring import decisions

routes = Routes("predictions")


class SearchQuery(PagedById, decisions.SearchShape):
    model_version = version_number()
    format = choice("json", "csv", metadata={"description": "CSV holds every match, unpaged."})


def about_one(call: Call) -> Question[Json]:
    request = request_of(call, [call.json(limits.APPLICANT_BYTES)], single=True)
    return Question(request, lambda predictions: predictions[0])


def about_batch(call: Call) -> Question[Json]:
    match body := call.json():
        case {"applicants": list(applicants)} if len(body) == 1:
            return Question(request_of(call, applicants), lambda found: {"predictions": found})
    detail = 'The body must be {"applicants": [...]}, and nothing else.'
    raise Invalid("invalid_values", detail, {"applicants": [detail]})


@routes.on(
    "POST",
    "/v1/predictions",
    "score",
    query=PredictionQuery,
    body=replies.APPLICANT,
    headers=RETRY_HEADER,
    replies={200: replies.PREDICTION},
)
def predict_one(call: Call) -> Json:
    """Decide on one applicant."""
    return answer(call, about_one(call))


@routes.on(
    "POST",
    "/v1/predictions/batch",
    "score",
    query=PredictionQuery,
    body=replies.shaped(applicants=[replies.APPLICANT]),
    headers=RETRY_HEADER,
    replies={200: replies.shaped(predictions=[replies.PREDICTION])},
)
def predict_batch(call: Call) -> Json:
    """Decide on many applicants, or on none if one is invalid."""
    return answer(call, about_batch(call))


@routes.on(
    "GET",
    "/v1/predictions",
    "read",
    query=SearchQuery,
    replies={200: replies.page(replies.RECORDED)},
)
def list_predictions(call: Call) -> Reply | Json:
    """Search the record of decisions, newest first."""
    filters = {"version": call.query.get("model_version")} | call.query
    if call.query.get("format") == "csv":
        return csv_reply(decisions.export(call.installation, filters), "predictions")
    limit, cursor = call.query["limit"], call.query["cursor"]
    return decisions.search(call.installation, filters, limit, cursor)._asdict()


@routes.on("GET", "/v1/predictions/<id>", "read", replies={200: replies.RECORDED})
def read_prediction(call: Call, id: str) -> Json:
    """One decision, with its input and its review."""
    return decisions.read(call.installation, id)


@routes.on("GET", "/v1/predictions/<id>/replay", "read", replies={200: replies.REPLAY})
def replay(call: Call, id: str) -> Json:
    """Recompute a decision from its stored input and version."""
    return decisions.replay(call.installation, id)


@routes.on(
    "POST",
    "/v1/predictions/<id>/review",
    "review",
    body=decisions.ReviewShape,
    replies={200: replies.RECORDED},
)
def review(call: Call, id: str) -> Json:
    """Record an officer's final decision beside the model's."""
    return decisions.review(call.installation, call.caller, id, call.json())
