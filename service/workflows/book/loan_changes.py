"""Adds performance reports to their loans, whether they come by route, file or record."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from service.domain import clock
from service.domain.advice import Advice
from service.domain.book.loans import (
    IncomingReport,
    Loan,
    PredictionFacts,
    RecordFacts,
    RowError,
    contradictions,
    in_order_sent,
    led_to,
    report_error,
)
from service.domain.book.outcomes import PerformanceReport, outcome_of, would_undo_default
from service.domain.book.records import external_id_in
from service.domain.warnings import WarningMessage, warning
from service.store import applicants, applications, loans, predictions, versions
from service.store.database import Connection
from service.store.staging import Staging

UNKNOWN_ID = "external_id", "No historical record and no recorded prediction has this id."
UNKNOWN_PREDICTION = (
    "prediction_id",
    "Is not a recorded prediction of this application, or is a trial.",
)
_TOO_EARLY = "as_of", "Is before the day on which the application was decided."
_PINNED = "prediction_id", "Earlier reports named another prediction."
_ADVICE = {
    "default_kept": [
        Advice("To replace a mistaken default with the loan's right reports", "correct")
    ]
}
_WARNINGS = {
    "default_kept": "Reports that neither clear nor move a loan's earlier default: {:,}.",
    "defaults_cleared": "Loans that had defaulted, and are good after this correction: {:,}.",
    "good_but_dated": "Rows that have a good status, but count as defaults by their date: {:,}.",
    "not_granted": "Applications that have an outcome, but were not finally approved: {:,}. "
    "The back-test leaves them out.",
    "erased_rows": "Rows that are skipped, because their application or person was erased: {:,}.",
}


def warnings_on(counts: Counter[str]) -> tuple[WarningMessage, ...]:
    return tuple(
        warning(code, text.format(counts[code]), None, *_ADVICE.get(code, ()))
        for code, text in _WARNINGS.items()
        if counts[code]
    )


class LoanChanges:
    """What some reports would change. `store` writes the changes."""

    def __init__(
        self,
        connection: Connection,
        groups: Sequence[Sequence[IncomingReport]],
        correct: bool = False,
        records: Mapping[str, RecordFacts] | None = None,
        are_outcomes: bool = False,
    ) -> None:
        """Each group has one loan's reports. `records` are being stored along with the reports.

        `are_outcomes` is for a record or an export: if it repeats the outcome, it adds no report.
        """
        identities = [group[0].identity for group in groups]
        self._connection, self._correct, self._are_outcomes = connection, correct, are_outcomes
        self._stored = loans.by_identity(connection, identities)
        self._records = applicants.facts(connection, identities) if records is None else records
        names = [*filter(None, map(external_id_in, identities))]
        self._applications = applications.read(connection, names)
        ids = {x.approval_id for x in self._applications.values()}
        ids |= {x.content.prediction_id for x in self._stored.values()}
        ids |= {x.prediction_id for group in groups for x in group}
        self._predictions = predictions.facts(connection, "id", [*filter(None, ids)])
        unapproved = [name for name, x in self._applications.items() if not x.approval_id]
        self._unapproved: dict[str, list[PredictionFacts]] = {}
        for found in in_order_sent(predictions.facts(connection, "external_id", unapproved)):
            self._unapproved.setdefault(found.identity, []).append(found)
        self._days = versions.live_risk_options(connection).days_past_due
        self._now = clock.now()
        self._last_day = clock.latest_day(self._now)
        self.changed: dict[str, Loan] = {}
        self.errors: list[tuple[IncomingReport, RowError]] = []
        # The first report of a loan creates it, and each further one updates it.
        self.counts = Counter(created=0, updated=0, unchanged=0)
        self.warnings: Counter[str] = Counter()
        for group in groups:
            self._add(group)

    @property
    def advice(self) -> list[Advice]:
        """The advice on how to avoid the errors."""
        is_pinned = any(error == _PINNED for _, error in self.errors)
        return [Advice("To replace the earlier reports", "correct")] * is_pinned

    def _add(self, group: Sequence[IncomingReport]) -> None:
        identity = group[0].identity
        if not (group := self._without_errors((x, report_error(x, self._last_day)) for x in group)):
            return
        stored = self._stored[identity].content if identity in self._stored else None
        named = next((x.prediction_id for x in group if x.prediction_id), None)
        error = contradictions(group) or (
            self._error_in_naming(named, identity, stored) if named else None
        )
        kept = () if self._correct or not stored else stored.reports
        before = stored
        if stored and self._correct and not self._are_outcomes:
            # The report that named a prediction is replaced too.
            before = stored._replace(is_pinned=False, reports=())
        decision = self._predictions.get(named) if named else self._decision(group, before)
        record = self._records.get(identity)
        timestamps = [x.decided_at for x in (decision, record) if x and x.decided_at]
        first_day = clock.earliest_day(min(timestamps)) if timestamps else ""
        error = error or (None if decision or record or stored else UNKNOWN_ID)
        # A tape may repeat the months from before its loan moved to a later approval.
        early = {x.statement for x in group if x.as_of and x.as_of < first_day}
        early.difference_update(x.statement for x in (stored.reports if stored and early else ()))
        checked = ((x, error or (_TOO_EARLY if x.statement in early else None)) for x in group)
        if not (group := self._without_errors(checked)):
            return
        reports = self._extended(kept, group, stored)
        is_pinned = bool(named or (before and before.is_pinned))
        if (loan := Loan(decision.id if decision else None, is_pinned, reports)) != stored:
            self.changed[identity] = loan
        if stored and self._correct:
            was_bad, is_bad = (
                outcome_of(x, self._days).defaulted for x in (stored.reports, reports)
            )
            self.warnings["defaults_cleared"] += was_bad and not is_bad
        new_reports = max(len(reports) - len(kept), 1) if identity in self.changed else 0
        self.counts["created"] += not stored
        self.counts["updated"] += new_reports - (not stored)
        self.counts["unchanged"] += len(group) - new_reports
        is_granted = decision.is_granted if decision else not record or record.approved is not False
        self.warnings["not_granted"] += not (is_granted or self._are_outcomes)

    def _without_errors(
        self, checked: Iterable[tuple[IncomingReport, RowError | None]]
    ) -> list[IncomingReport]:
        good = []
        for report, error in checked:
            if error:
                self.errors.append((report, error))
            else:
                good.append(report)
        return good

    def _error_in_naming(self, named: str, identity: str, stored: Loan | None) -> RowError | None:
        if named not in self._predictions or self._predictions[named].identity != identity:
            return UNKNOWN_PREDICTION
        is_moved = stored and stored.is_pinned and stored.prediction_id != named
        return _PINNED if is_moved and not self._correct else None

    def _decision(
        self, group: Sequence[IncomingReport], stored: Loan | None
    ) -> PredictionFacts | None:
        """Returns the loan's prediction, normally its application's earliest final approval."""
        identity = group[0].identity
        application = self._applications.get(external_id_in(identity) or "")
        approval = self._predictions.get(application.approval_id or "") if application else None
        day = max(x.as_of or self._last_day for x in group)
        if stored:
            linked = self._predictions.get(stored.prediction_id or "")
            if stored.is_pinned or not (linked and approval) or approval is linked:
                return linked
            # The approval came after the first report. It did not cause what had happened by then.
            has_defaulted = any(x.is_default(self._days) for x in stored.reports)
            return (
                linked
                if has_defaulted or day < clock.earliest_day(approval.decided_at)
                else approval
            )
        others = self._unapproved.get(identity, [])
        in_time = [x for x in others if clock.earliest_day(x.created_at) <= day] or others
        found, record = approval or (in_time[-1] if in_time else None), self._records.get(identity)
        return None if found and record and not led_to(found.created_at, record) else found

    def _extended(
        self,
        kept: Sequence[PerformanceReport],
        group: Sequence[IncomingReport],
        stored: Loan | None,
    ) -> tuple[PerformanceReport, ...]:
        """A report that came before is stored once, with the time at which it first came."""
        if self._are_outcomes and stored:
            outcome = outcome_of(stored.reports, self._days)
            same = {(outcome.defaulted, None, day) for day in (None, outcome.as_of)}
            if all(x.statement in same for x in group):
                return stored.reports
        first = {x.statement: x for x in stored.reports} if stored else {}
        given = [
            first.get(x.statement) or PerformanceReport(*x.statement, self._now) for x in group
        ]
        reports = tuple(dict.fromkeys((*kept, *given)))
        if len(reports) > 1 and (outcome := outcome_of(reports, self._days)).defaulted:
            self.warnings["default_kept"] += sum(
                would_undo_default(x, outcome, self._days) for x in given
            )
        return reports

    def store(self, staged: Staging | None) -> bool:
        """Returns whether any stored loan was replaced."""
        ids = {name: self._stored[name].id for name in self.changed if name in self._stored}
        loans.put(self._connection, self.changed, ids, staged)
        return bool(ids)
