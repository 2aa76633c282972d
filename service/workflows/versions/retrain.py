"""Trains a new version on the stored records."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile

from msgspec.structs import replace

from service.domain import limits
from service.domain.access import Caller
from service.domain.book.arrays import read_book, read_loans
from service.domain.decisioning.policy import Policy
from service.domain.decisioning.policy_validation import check_policy
from service.domain.decisioning.prediction import PredictionFilters
from service.domain.errors import Invalid
from service.domain.schema.fields import Schema
from service.domain.structs import copy_as
from service.domain.training.options import TrainingOptions
from service.domain.training.policy_effect import under_policy
from service.domain.training.train import TrainedScorecard, train
from service.domain.versions.demo_policy import DEMO_POLICY_DROPPED, demo_policy
from service.domain.versions.version import NewVersion, TrainingResult, lineages
from service.store import applicants, keys, repayments, schemas, state, versions
from service.store.database import Connection
from service.workflows.cache import wait_for_caches
from service.workflows.change_request import ChangeRequest
from service.workflows.progress import NO_CALLBACK, ProgressCallback
from service.workflows.versions import catalog, policy
from service.workflows.versions.promotions import promote_if_due

_SHARE_FOR_READING = 0.3


def retrain(
    request: ChangeRequest,
    options: TrainingOptions,
    callback: ProgressCallback = NO_CALLBACK,
    last_promotion: int | None = None,
) -> TrainingResult:
    """A job passes the id of the `last_promotion` at the time when it was queued."""
    caller = request.caller
    with request.installation.database.snapshot() as connection:
        current = state.read(connection)
        if last_promotion is None:
            last_promotion = versions.last_promotion(connection)
        options = options.inheriting(versions.live_options(connection))
        schema = schemas.read(connection, current.schema_id)
        # A policy that does not fit should fail the job before the long work, not after it.
        carried = _carried_policy(connection, schema, None) or Policy()
        compared = 1 + _earlier_trainings(connection, options)
        book = read_book(schema, _pages(connection, callback))
        loans = read_loans(schema, repayments.pages(connection, options.risk.days_past_due))
        unreported = len(loans) and repayments.granted_without_outcome(
            connection, PredictionFilters()
        )

    def progress(share: float) -> None:
        callback.progress(_SHARE_FOR_READING + (1 - _SHARE_FOR_READING) * share)

    trained = train(
        schema,
        book,
        options,
        loans,
        needs_risk_for=carried.keys_that_need_risk,
        unreported=unreported,
        installation=current.installation,
        versions_compared=compared,
        progress=progress,
    )

    def under(policy: Policy | None) -> TrainedScorecard:
        found = under_policy(trained, policy or Policy(), book)
        return found if policy else replace(found, warnings=(*found.warnings, DEMO_POLICY_DROPPED))

    with request.installation.database.read() as connection:
        before = _carried_policy(connection, schema, trained)
    scorecard = under(before)
    with request.transaction() as connection:
        # The policy may have changed meanwhile.
        if (latest := _carried_policy(connection, schema, trained)) != before:
            scorecard = under(latest)
        version = catalog.add(connection, caller, scorecard, "training", options.note)
        is_due = options.promote or not last_promotion
        if is_due and (why := _no_longer_wanted(connection, caller, last_promotion)):
            added = NewVersion(version.version, False, why)
        elif options.fairness.group and not options.promote:
            # An alternative is there to be compared, even if no version is live.
            added = NewVersion(version.version, False, None)
        else:
            added = promote_if_due(connection, caller, version, options.promote)
        result = copy_as(added, TrainingResult, warnings=version.warnings)
        callback.finish(connection, result)
    if result.promoted:
        wait_for_caches()
    return result


def _no_longer_wanted(connection: Connection, caller: Caller, last_promotion: int) -> str | None:
    if not keys.still_may(connection, "admin", caller.key_id):
        return "Whoever asked for it no longer has an admin's access."
    history = versions.history(connection, limits.NUMBER, None).items
    first = lineages(versions.every_summary(connection))
    for x in takewhile(lambda x: x.id > last_promotion, history):
        # A retrain carries the live policy, so a promotion that kept the weights is not undone.
        if x.action == "rollback" or first[x.version] != first.get(x.previous_version or 0):
            did = "rolled back to" if x.action == "rollback" else "promoted"
            return f"Since it was asked for, {x.actor} {did} version {x.version}."
    return None


def _pages(
    connection: Connection, callback: ProgressCallback
) -> Iterator[Sequence[Sequence[object]]]:
    read, total = 0, applicants.count(connection)
    for page in applicants.pages(connection):
        read += len(page)
        callback.progress(_SHARE_FOR_READING * read / total)
        yield page


def _carried_policy(
    connection: Connection, schema: Schema, trained: TrainedScorecard | None
) -> Policy | None:
    """Returns None for the demo's policy, unless it suits a version of the demo's own book."""
    live = versions.live(connection)
    if live and live.data.synthetic_rows and live.policy == demo_policy():
        with suppress(Invalid):
            check_policy(live.policy, schema)
            return live.policy if trained and trained.data.synthetic_rows and trained.risk else None
        return None
    advice = "Set and promote a policy that does, or restore the field."
    with policy.carrying("the current", advice):
        check_policy(carried := policy.in_force(connection), schema)
    return carried


def _earlier_trainings(connection: Connection, options: TrainingOptions) -> int:
    """Counts the earlier trainings whose holdout shares rows with this training's."""
    return sum(
        summary.origin == "training"
        and summary.options.split == options.split
        and summary.options.holdout > 0
        for summary in versions.every_summary(connection)
    )
