"""What the prediction routes share: each reads a request, and builds its own form of reply."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from service.api import metrics
from service.api.call import Call
from service.domain.decisioning.prediction import Prediction
from service.domain.validation import Flag, ValidationSchema, version_number
from service.workflows.scoring.predict import predict
from service.workflows.scoring.request import PredictionRequest, StoredPredictions

Body = TypeVar("Body")


class PredictionQuery(ValidationSchema):
    version = version_number()
    explain = Flag()
    record = Flag()


class PredictionCall(NamedTuple, Generic[Body]):
    request: PredictionRequest
    build_response: Callable[[list[Prediction]], Body]

    def reply(self, predictions: list[Prediction]) -> Body:
        if not isinstance(predictions, StoredPredictions):
            metrics.count_decisions(predictions)
        return self.build_response(predictions)


def request_of(call: Call, applicants: Sequence[Any], **options: Any) -> PredictionRequest:
    """`options` override those in the query."""
    key = call.idempotency_header
    return PredictionRequest(
        call.caller, applicants, idempotency_header=key, **call.query | options
    )


def decide(call: Call, prediction_call: PredictionCall[Body]) -> Body:
    return prediction_call.reply(predict(call.installation, prediction_call.request))
