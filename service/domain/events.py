"""The events that webhooks send. No event holds an applicant's values or ids."""

from typing import ClassVar, Literal

from msgspec import Struct


class PredictionReviewed(Struct, frozen=True, omit_defaults=True):
    type: ClassVar[str] = "prediction.reviewed"
    id: str
    # Whether the officer approved less than the amount requested.
    counter_offer: bool = False


class VersionLive(Struct, frozen=True):
    type: ClassVar[str] = "version.live"
    version: int
    previous_version: int | None


class JobFinished(Struct, frozen=True):
    type: ClassVar[str] = "job.finished"
    id: str
    kind: str
    status: Literal["succeeded", "failed"]


class AlarmRaised(Struct, frozen=True):
    type: ClassVar[str] = "alarm.raised"
    code: str
    field: str | None
    final: bool


Event = PredictionReviewed | VersionLive | JobFinished | AlarmRaised


class OutboxMessage(Struct, frozen=True):
    """An event in the outbox. Its id and its body stay the same however often it is sent."""

    id: str
    body: str
    attempts: int
