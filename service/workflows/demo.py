"""Installs the demo: a synthetic book, a version with a worked policy, and its loans."""

import math
from datetime import UTC, datetime, timedelta

import numpy as np
from msgspec.structs import asdict

from service.domain import clock
from service.domain.access import Caller
from service.domain.book.loans import Loan
from service.domain.book.outcomes import PerformanceReport
from service.domain.book.records import SYNTHETIC_PREFIX, content_of, named_identity
from service.domain.book.synthetic import months_to_default, synthetic_records
from service.domain.decisioning.prediction import Prediction
from service.domain.errors import Conflict
from service.domain.ids import new_ids
from service.domain.schema.document import DEFAULT_SCHEMA
from service.domain.schema.matrix import matrix_of
from service.domain.structs import copy_as
from service.domain.training.options import training_options
from service.domain.versions.demo_policy import DEMO_SCHEMA, demo_policy
from service.store import (
    applicants,
    applications,
    audit,
    keys,
    loans,
    notices,
    predictions,
    schemas,
    state,
)
from service.store.staging import LOANS, RECORDS
from service.workflows.access.keys import revoke_key
from service.workflows.book.records import put
from service.workflows.change_request import ChangeRequest
from service.workflows.scoring.submissions import Submissions
from service.workflows.versions.retrain import retrain

KEY = {"name": "demo", "role": "officer"}
# The demo's made-up predictions have this in place of a key's id.
_MADE_UP = "demo"
_PAST_APPLICATIONS, _DAYS_TO_A_MONTH = 2400, 30
# The predictions end before monitoring's default window, which is left to the user's requests.
_DAYS_AGO = 730, 40


def install(request: ChangeRequest) -> None:
    """Does nothing the second time, and never touches a lender's own book."""
    rows = {named_identity(row["external_id"]): row for row in synthetic_records()}
    records = {identity: content_of(row) for identity, row in rows.items()}
    lifetimes = zip(rows, months_to_default([*rows.values()]), strict=True)
    defaults = {name: math.isfinite(months) for name, months in lifetimes if rows[name]["approved"]}
    with request.transaction() as connection:
        live = state.read(connection).live_version
        is_demo = live and request.installation.cache.version(live).data.synthetic_rows
        stored = applicants.count(connection)
        is_own = schemas.current(connection).document not in (DEFAULT_SCHEMA, DEMO_SCHEMA)
        if is_demo and (stored or is_own):
            return
        has_other_records = stored > len(applicants.by_identity(connection, [*records]))
        if (live and not is_demo) or is_own or has_other_records:
            raise Conflict(
                "not_empty", "This database has a book of its own, so the demo was not added."
            )
        schemas.make_current(connection, DEMO_SCHEMA)
        state.update(connection, first_policy=state.read(connection).first_policy or demo_policy())
        counts = put(connection, records, defaults).counts
        audit.add(connection, request.caller, "demo_added", **asdict(counts))
    options = training_options({"promote": True, "note": "Synthetic demo"})
    _add_past_loans(request, retrain(request, options).model_version)


def _add_past_loans(request: ChangeRequest, version: int) -> None:
    """Makes up two years of the version's predictions and loans, so that there is a back-test."""
    inputs = [
        {name: row[name] for name in DEFAULT_SCHEMA.fields}
        | {"external_id": f"{SYNTHETIC_PREFIX}LOAN-{number:04}"}
        for number, row in enumerate(synthetic_records(_PAST_APPLICATIONS, seed=1), 1)
    ]
    decider, now = request.installation.cache.decider(version), datetime.now(UTC)
    decisions = decider.decide(matrix_of(decider.schema, inputs))
    ages = np.linspace(*_DAYS_AGO, len(inputs)).tolist()
    made_up, granted = [], {}
    for applicant, decision, days, months in zip(
        inputs, decisions, ages, months_to_default(inputs, seed=1), strict=True
    ):
        decided, name = now - timedelta(days), applicant["external_id"]
        [identity], created_at = new_ids(1, int(decided.timestamp()) * 10**9)
        made = {
            "id": identity,
            "external_id": name,
            "model_version": version,
            "created_at": created_at,
        }
        made_up.append(copy_as(decision, Prediction, **made, recorded=True))
        if decision.decision == "approve":
            known_on = decided + timedelta(min(months * _DAYS_TO_A_MONTH, days))
            defaulted = months * _DAYS_TO_A_MONTH < days
            report = PerformanceReport(defaulted, None, f"{known_on.date()}", clock.now())
            granted[named_identity(name)] = Loan(identity, False, (report,))
    with request.transaction() as connection:
        applications.forget(connection, predictions.delete_made_by(connection, _MADE_UP))
        sent = [(Caller(_MADE_UP, "demo", "admin"), x, None) for x in made_up]
        submissions = Submissions(connection, sent)
        made_up = [submissions.add(*each, row=None) for each in sent]
        submissions.store(predictions.rows_of(made_up, inputs, [None] * len(inputs), _MADE_UP))
        # No one is waiting for a letter about these.
        notices.set_due(connection, [str(x.id) for x in made_up], False)
        loans.put(connection, granted, {}, staged=None)


def remove(request: ChangeRequest) -> int:
    with request.transaction() as connection:
        removed = RECORDS.delete_named(connection, SYNTHETIC_PREFIX)
        LOANS.delete_named(connection, SYNTHETIC_PREFIX)
        applications.forget(connection, predictions.delete_made_by(connection, _MADE_UP))
        if schemas.current(connection).document == DEMO_SCHEMA and not applicants.count(connection):
            state.update(connection, schema_id=None)
        audit.add(connection, request.caller, "demo_removed", records=removed)
        open_keys = [key for key in keys.every(connection) if not key.revoked_at]
    for key in open_keys:
        if (key.name, key.role) == (KEY["name"], KEY["role"]):
            revoke_key(request, key.id)
    return removed
