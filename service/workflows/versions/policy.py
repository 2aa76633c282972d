"""Reads and sets the lending policy."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from operator import attrgetter

from msgspec import UNSET, Struct, UnsetType

from service.domain.book.arrays import read_book
from service.domain.decisioning.decider import Decider
from service.domain.decisioning.policy import Policy
from service.domain.decisioning.policy_tests import check_tests_pass
from service.domain.decisioning.policy_validation import (
    check_has_approval_model,
    load_policy,
    parse_policy,
)
from service.domain.errors import Invalid, NotFound
from service.domain.schema.fields import Schema
from service.domain.training.policy_effect import (
    MOST_GROUP_RECORDS,
    POLICY_WARNINGS,
    under_policy,
    with_policy,
)
from service.domain.training.train import TrainedScorecard
from service.domain.versions.drafts import fitted_to, readable_schema, without_models
from service.domain.versions.version import ModelVersion
from service.domain.warnings import WarningMessage
from service.store import applicants, audit, schemas, state, versions
from service.store.database import Connection
from service.workflows.change_request import ChangeRequest
from service.workflows.installation import Installation, reading
from service.workflows.versions import catalog


class SavedPolicy(Struct, frozen=True):
    """With nothing live there is no new version, and the policy is kept for the next training."""

    model_version: int | None
    policy: Policy
    # The policy was in force already. No version is made, and `model_version` is the live one.
    unchanged: bool = False
    # Those about the policy. Left out if there are none.
    warnings: tuple[WarningMessage, ...] | UnsetType = UNSET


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
        self._last: tuple[TrainedScorecard, TrainedScorecard] | None = None

    def of(self, connection: Connection, drafted: TrainedScorecard) -> TrainedScorecard:
        """`drafted` comes from `with_policy`. It is refused if it fails its own tests."""
        if not self._last or self._last[0] != drafted:
            check_tests_pass(Decider(drafted))
            schema = Schema(drafted.schema)
            pages = applicants.pages(connection, MOST_GROUP_RECORDS) if schema.monitored else ()
            self._last = drafted, under_policy(drafted, drafted.policy, read_book(schema, pages))
        return self._last[1]


def _weights(connection: Connection, on: int | None) -> TrainedScorecard | None:
    """`on` is a version's number, 0 for no model, or None for the live version if there is one."""
    if on == 0:
        return without_models(schemas.current(connection).document)
    return versions.read(connection, on) if on else versions.live(connection)


def _checked_draft(
    connection: Connection, weights: TrainedScorecard, document: object
) -> TrainedScorecard:
    wanted = load_policy(document)
    drafted = with_policy(fitted_to(weights, wanted, schemas.current(connection)), wanted)
    check_has_approval_model(wanted, weights.policy, bool(weights.approval))
    return drafted


def readable(installation: Installation, on: int | None) -> Schema:
    """Returns the fields that a policy on these weights may read."""
    with installation.database.read() as connection:
        weights, current = _weights(connection, on), schemas.current(connection)
    return readable_schema(weights, current) if weights else current


def preview(installation: Installation, document: object, on: int | None) -> Decider:
    """Returns what would decide under this policy, without running its tests or saving it."""
    with installation.database.read() as connection:
        weights = _weights(connection, on) or without_models(schemas.current(connection).document)
        return Decider(_checked_draft(connection, weights, document))


def change(
    request: ChangeRequest, document: object, on: int | None = None, reuses_draft: bool = False
) -> SavedPolicy:
    """With `reuses_draft`, a draft of the same version that has this policy is `unchanged` too."""
    drafts = Drafts()

    def draft(connection: Connection, weights: TrainedScorecard) -> TrainedScorecard | SavedPolicy:
        """Returns a new draft, or else the existing version that decides the same."""
        wanted, live = _checked_draft(connection, weights, document), versions.live(connection)
        others = versions.every_summary(connection) if reuses_draft else []
        edits = (
            x.version for x in others if x.origin == "policy" and x.based_on == _number(weights)
        )
        for known in chain([live], (versions.read(connection, x) for x in edits)):
            if known and _decide_alike(known, wanted):
                return SavedPolicy(known.version, known.policy, unchanged=True)
        return drafts.of(connection, wanted)

    def save(connection: Connection) -> SavedPolicy:
        if weights := _weights(connection, on):
            if isinstance(drafted := draft(connection, weights), SavedPolicy):
                return drafted
            number = _number(weights)
            note = f"The weights of version {number} with a new policy"
            note = note if weights.models else "A policy with no model"
            made = catalog.add(connection, request.caller, drafted, "policy", note, number)
            warnings = tuple(x for x in made.warnings if x.code in POLICY_WARNINGS)
            saved = SavedPolicy(made.version, made.policy, warnings=warnings or UNSET)
        else:
            saved = SavedPolicy(None, parse_policy(document, schemas.current(connection)))
            state.update(connection, first_policy=saved.policy)
        audit.add(connection, request.caller, "policy_set", version=saved.model_version)
        return saved

    with request.installation.database.read() as connection, suppress(Invalid, NotFound):
        if weights := _weights(connection, on):
            draft(connection, weights)
    return request.run(SavedPolicy, save)


def _number(weights: TrainedScorecard) -> int | None:
    return weights.version if isinstance(weights, ModelVersion) else None


def _decide_alike(known: ModelVersion, wanted: TrainedScorecard) -> bool:
    """A version of an earlier format decides in its own way, so a new draft differs from it."""
    parts = attrgetter("makes_offers", "schema", "models")
    return parts(known) == parts(wanted) and wanted.policy.says_the_same_as(known.policy)


@contextmanager
def carrying(whose: str, advice: str) -> Iterator[None]:
    """Rewords the refusal of the policy in force, where it is carried to another schema."""
    try:
        yield
    except Invalid as problem:
        detail = f"The policy in force does not fit {whose} schema. {problem.detail} {advice}"
        raise Invalid("policy_misfit", detail, problem.errors) from None


read = reading(in_force)
