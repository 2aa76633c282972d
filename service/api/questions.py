"""What the routes that decide have in common: each reads a question, and words its answer."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from service.api import metrics
from service.api.call import Call
from service.domain.checks import Flag, Shape, invalid, text_fault, version_number
from service.domain.deciding.prediction import Prediction
from service.workflows.scoring.predict import predict
from service.workflows.scoring.request import PredictionRequest

Body = TypeVar("Body")

RETRY_HEADER = {"Idempotency-Key": "A retry with this header returns the first answer."}


class PredictionQuery(Shape):
    version = version_number()
    explain = Flag()
    record = Flag()


class Question(NamedTuple, Generic[Body]):
    request: PredictionRequest
    word_reply: Callable[[list[Prediction]], Body]

    def reply(self, predictions: list[Prediction]) -> Body:
        metrics.count_decisions(predictions)
        return self.word_reply(predictions)


def request_of(call: Call, applicants: Sequence[Any], **options: Any) -> PredictionRequest:
    """`options` overrule those in the query."""
    key = call.headers.get("idempotency-key")
    if key is not None and (fault := text_fault(key)):
        raise invalid({"Idempotency-Key": [fault]})
    return PredictionRequest(call.caller, applicants, idempotency_key=key, **call.query | options)


def answer(call: Call, question: Question[Body]) -> Body:
    return question.reply(predict(call.installation, question.request))
