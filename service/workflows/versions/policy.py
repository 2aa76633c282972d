"""Reads and sets the lending policy."""

from contextlib import suppress
from itertools import chain

from msgspec import Struct

from service.domain.book.arrays import read_book
from service.domain.decisioning.policy import Policy
from service.domain.decisioning.policy_validation import (
    check_has_approval_model,
    check_policy,
    parse_policy,
)
from service.domain.errors import Invalid
from service.domain.schema.fields import Schema
from service.domain.training.policy_effect import MOST_GROUP_RECORDS, under_policy
from service.domain.training.train import TrainedScorecard
from service.domain.versions.version import ModelVersion
from service.store import applicants, audit, schemas, state, versions
from service.store.database import Connection
from service.workflows.change_request import ChangeRequest
from service.workflows.installation import reading
from service.workflows.versions import catalog


class SavedPolicy(Struct, frozen=True):
    """With nothing live there is no new version, and the policy is kept for the next training."""

    model_version: int | None
    policy: Policy
    # The policy was in force already. No version is made, and `model_version` is the live one.
    unchanged: bool = False


def in_force(connection: Connection) -> Policy:
    """Returns the live policy or, with nothing live, the policy kept for the next training."""
    live = versions.live(connection)
    return live.policy if live else state.read(connection).first_policy or Policy()


class Drafts:
    """Puts a version's weights under another policy, and measures its groups on the book.

    That takes too long to do under the lock. So a workflow makes the draft before it takes the
    lock, and the same call under the lock returns the remembered draft.
    """

    def __init__(self) -> None:
        self._last: tuple[tuple[int, Policy], TrainedScorecard] | None = None

    def of(self, connection: Connection, weights: ModelVersion, policy: Policy) -> TrainedScorecard:
        if not self._last or self._last[0] != (weights.version, policy):
            schema = Schema(weights.schema)
            pages = applicants.pages(connection, MOST_GROUP_RECORDS) if schema.monitored else ()
            drafted = under_policy(weights, policy, read_book(schema, pages))
            self._last = (weights.version, policy), drafted
        return self._last[1]


def change(request: ChangeRequest, document: object, reuses_draft: bool = False) -> SavedPolicy:
    """With `reuses_draft`, a draft of the live version that has this policy is `unchanged` too."""
    drafts = Drafts()

    def draft(connection: Connection, live: ModelVersion) -> TrainedScorecard | SavedPolicy:
        """Returns a new draft, or else the existing version that has the same policy."""
        wanted = parse_policy(document, Schema(live.schema))
        check_has_approval_model(wanted, live.policy, bool(live.approval))
        others = versions.every_summary(connection) if reuses_draft else []
        edits = (versions.read(connection, x.version) for x in others if x.based_on == live.version)
        for known in chain([live], edits):
            # A version of the first format gets its rounding and its groups from a new draft.
            if wanted.says_the_same_as(known.policy) and known.report.groups_after_policy:
                return SavedPolicy(known.version, known.policy, unchanged=True)
        return drafts.of(connection, live, wanted)

    def save(connection: Connection) -> SavedPolicy:
        if live := versions.live(connection):
            if isinstance(drafted := draft(connection, live), SavedPolicy):
                return drafted
            note = f"The weights of version {live.version} with a new policy"
            made = catalog.add(connection, request.caller, drafted, "policy", note, live.version)
            saved = SavedPolicy(made.version, made.policy)
        else:
            saved = SavedPolicy(None, parse_policy(document, schemas.current(connection)))
            state.update(connection, first_policy=saved.policy)
        audit.add(connection, request.caller, "policy_set", version=saved.model_version)
        return saved

    with request.installation.database.read() as connection, suppress(Invalid):
        if weights := versions.live(connection):
            draft(connection, weights)
    return request.run(SavedPolicy, save)


def carried_to(connection: Connection, schema: Schema, whose: str, advice: str) -> Policy:
    """Returns the policy in force, or raises if it does not fit this schema."""
    try:
        check_policy(carried := in_force(connection), schema)
    except Invalid as problem:
        detail = f"The policy in force does not fit {whose} schema. {problem.detail} {advice}"
        raise Invalid("policy_misfit", detail, problem.errors) from None
    return carried


read = reading(in_force)
