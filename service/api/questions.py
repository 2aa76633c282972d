"""What the routes that decide have in common: each reads a question, and words its answer."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from service.api import metrics
from service.api.call import Call
from service.domain.checks import Flag, Shape, version_number
from service.domain.deciding.prediction import Prediction
from service.workflows.scoring.predict import predict
from service.workflows.scoring.request import PredictionRequest
from service.workflows.scoring.retries import FirstAnswer

Body = TypeVar("Body")


class PredictionQuery(Shape):
    version = version_number()
    explain = Flag()
    record = Flag()


class Question(NamedTuple, Generic[Body]):
    request: PredictionRequest
    word_reply: Callable[[list[Prediction]], Body]

    def reply(self, predictions: list[Prediction]) -> Body:
        if not isinstance(predictions, FirstAnswer):
            metrics.count_decisions(predictions)
        return self.word_reply(predictions)


def request_of(call: Call, applicants: Sequence[Any], **options: Any) -> PredictionRequest:
    """`options` overrule those in the query."""
    key = call.idempotency_key
    return PredictionRequest(call.caller, applicants, idempotency_key=key, **call.query | options)


def answer(call: Call, question: Question[Body]) -> Body:
    return question.reply(predict(call.installation, question.request))
