"""The routes that make, search, replay and review predictions."""

from typing import Annotated, Any, TypedDict

import msgspec
from msgspec import Meta, Struct

from service.api.call import IDEMPOTENCY_HEADER, TABLES, Call, Reply, table_reply
from service.api.prediction_calls import PredictionCall, PredictionQuery, decide, request_of
from service.api.queries import LIST_FORMAT, PagedById
from service.api.routes import ANY_KEY, Routes
from service.domain import limits
from service.domain.book.synthetic import SAMPLE_APPLICANT
from service.domain.decisioning.prediction import Prediction, PredictionFilters, RecordedPrediction
from service.domain.decisioning.replay import Replay
from service.domain.decisioning.review_validation import GivenReview
from service.domain.errors import Invalid
from service.domain.validation import Flag, ValidationSchema, validation_schema_for
from service.store.paging import Page
from service.workflows.scoring import decisions
from service.workflows.scoring.reviews import record_review

routes = Routes("predictions")


class Applicant(TypedDict, total=False):
    """The fields of your schema (GET /v1/schema), flat, beside these."""

    external_id: str | None
    subject_id: str | None


class Applicants(TypedDict):
    applicants: list[Applicant]


class Predictions(Struct, frozen=True):
    predictions: list[Prediction]


_Filters: Any = validation_schema_for(
    PredictionFilters, "id_begins", "min_line", "max_line", "key_id"
)


class SearchQuery(PagedById, _Filters):  # type: ignore[misc]
    format = LIST_FORMAT


class ReadQuery(ValidationSchema):
    explain = Flag()


def read_one(call: Call) -> PredictionCall[Prediction]:
    request = request_of(call, [call.json(limits.APPLICANT_BYTES)], single=True)
    return PredictionCall(request, lambda predictions: predictions[0])


def read_batch(call: Call) -> PredictionCall[Predictions]:
    match body := call.json():
        case {"applicants": list(applicants)} if len(body) == 1:
            return PredictionCall(request_of(call, applicants), Predictions)
    detail = 'The body must be {"applicants": [...]}, and nothing else.'
    raise Invalid("invalid_values", detail, {"applicants": [detail]})


@routes.on(
    "POST",
    "/v1/predictions",
    "score",
    query=PredictionQuery,
    body=Annotated[Applicant, Meta(examples=[SAMPLE_APPLICANT])],
    headers=IDEMPOTENCY_HEADER,
)
def predict_one(call: Call) -> Prediction:
    """Decide on one applicant."""
    return decide(call, read_one(call))


@routes.on(
    "POST",
    "/v1/predictions/batch",
    "score",
    query=PredictionQuery,
    body=Annotated[Applicants, Meta(examples=[{"applicants": [SAMPLE_APPLICANT]}])],
    headers=IDEMPOTENCY_HEADER,
)
def predict_batch(call: Call) -> Predictions:
    """Decide on many applicants, or on none if one is invalid."""
    return decide(call, read_batch(call))


@routes.on(
    "GET",
    "/v1/predictions",
    ANY_KEY,
    query=SearchQuery,
    replies={200: (Page[RecordedPrediction], *TABLES)},
)
def list_predictions(call: Call) -> Reply | Page[RecordedPrediction]:
    """Search the record of decisions, newest first. A score key finds only its own."""
    filters = msgspec.convert(
        call.query | {"key_id": decisions.own_only(call.caller)}, PredictionFilters
    )
    if (form := call.query.get("format", "json")) != "json":
        parts = decisions.export(call.installation, call.caller, filters, form)
        return table_reply(parts, "predictions", form)
    page = decisions.search(
        call.installation, filters, call.query["limit"], call.query.get("cursor")
    )
    return Page(decisions.as_seen_by(call.installation, call.caller, page.items), page.next)


def _shown(call: Call, found: RecordedPrediction) -> RecordedPrediction:
    return decisions.as_seen_by(call.installation, call.caller, [found])[0]


@routes.on("GET", "/v1/predictions/<id>", ANY_KEY, query=ReadQuery)
def read_prediction(call: Call, id: str) -> RecordedPrediction:
    """One decision, with its input, its review and its final decision."""
    read = decisions.explained if call.query.get("explain") else decisions.read
    return _shown(call, read(call.installation, id, decisions.own_only(call.caller)))


@routes.on("GET", "/v1/predictions/<id>/replay", "read")
def replay(call: Call, id: str) -> Replay:
    """Recompute a decision from its stored input and version."""
    return decisions.replayed(call.installation, id)


_REVIEW = {"body": validation_schema_for(GivenReview), "headers": IDEMPOTENCY_HEADER}


@routes.on("POST", "/v1/predictions/<id>/review", "review", **_REVIEW)
def review(call: Call, id: str) -> RecordedPrediction:
    """Record an officer's final decision beside the model's."""
    request = call.change_request("reviews", id, body := call.json())
    return _shown(call, record_review(request, id, body))


@routes.on("PUT", "/v1/predictions/<id>/review", "review", **_REVIEW)
def amend_review(call: Call, id: str) -> RecordedPrediction:
    """Correct a review, as its author or an admin. The earlier ones stay in its history."""
    request = call.change_request("reviews", id, body := call.json())
    return _shown(call, record_review(request, id, body, corrects=True))
