"""Adds predictions to applications: who may send an id again, and what that supersedes."""

from collections.abc import Iterable, Sequence
from functools import cache, partial

from service.domain.access import Caller
from service.domain.decisioning.application import (
    ANOTHER_PERSON,
    Application,
    after_officers_decline,
    id_in_use,
)
from service.domain.decisioning.prediction import Prediction
from service.store import applicants, applications, keys, predictions, reviews
from service.store.database import Connection

_ANOTHER_KEY = "Another key has sent this id first."


def known_subjects(connection: Connection, names: Sequence[str]) -> dict[str, str]:
    """Maps each external id to its subject id, from applications and historical records."""
    found = {x.external_id: x.subject_id for x in applications.read(connection, names).values()}
    both = (*found.items(), *applicants.subjects(connection, names).items())
    return {name: subject for name, subject in both if subject}


def _score_key(caller: Caller) -> str | None:
    return None if caller.may("read") else caller.key_id


class Submissions:
    """The predictions of one transaction. Their applications stay locked until it ends."""

    def __init__(
        self, connection: Connection, sent: Iterable[tuple[Caller, Prediction, str | None]]
    ) -> None:
        """`sent` has each prediction with its sender and subject_id. Then `add` each in turn."""
        self._connection, with_subject = connection, []
        # Each application as it will be if it is new and comes once, which most do.
        self._expected: dict[str, Application] = {}
        for caller, prediction, subject in sent:
            if name := prediction.external_id:
                own_id = None if prediction.trial else prediction.id
                approval_id = own_id if prediction.decision == "approve" else None
                key_id = own_id and _score_key(caller)
                self._expected[name] = Application(name, subject, key_id, own_id, approval_id)
                with_subject += [name] if subject else []
        self._stored = applications.add_or_lock(connection, self._expected)
        self._of_records = applicants.subjects(connection, with_subject)
        self._new: dict[str, Application] = {}
        self._supersedes: dict[str, str] = {}
        self._superseded_reviews: dict[str, str] = {}
        self._is_active = cache(partial(keys.still_may, connection, "score"))

    def add(
        self, caller: Caller, prediction: Prediction, subject: str | None, row: int | None
    ) -> Prediction:
        """Returns the prediction as it is to be stored. `row` is its place in a batch."""
        name, own_id = str(prediction.external_id), str(prediction.id)
        found = self._stored.get(name) or self._new.setdefault(name, Application(name))
        if subject and {found.subject_id, self._of_records.get(name)} - {None, subject}:
            raise id_in_use(name, ANOTHER_PERSON, row)
        # Even a trial says whose the id is. Erasure could not tell two people's predictions apart.
        found.subject_id = subject or found.subject_id
        if prediction.trial:
            return prediction
        key_id = _score_key(caller)
        # A revoked or expired key's applications pass to the next key that sends them.
        if key_id and found.key_id not in (None, key_id) and self._is_active(found.key_id):
            raise id_in_use(name, _ANOTHER_KEY, row)
        prediction = after_officers_decline(prediction) if found.declined_by_officer else prediction
        if found.latest_id:
            self._supersedes[own_id] = found.latest_id
        found.latest_id, found.key_id = own_id, key_id or found.key_id
        if prediction.decision == "approve":
            found.approval_id = found.approval_id or own_id
        if prediction.decision != "refer" and found.reviewed_id:
            self._superseded_reviews[found.reviewed_id], found.reviewed_id = own_id, None
        return prediction

    def store(self, rows: Sequence[predictions.PredictionRow]) -> None:
        unexpected = [x for name, x in self._new.items() if x != self._expected[name]]
        applications.update(self._connection, [*self._stored.values(), *unexpected])
        predictions.add(self._connection, rows, self._supersedes)
        reviews.supersede(self._connection, self._superseded_reviews)
