"""What `explain=true` adds: each field's contribution, and what would have changed a decline."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import TypeVar

from msgspec.structs import replace

from service.domain.book.records import canonical
from service.domain.decisioning import reason_text
from service.domain.decisioning.counterfactuals import CounterfactualSearch, Declined
from service.domain.decisioning.decider import Decider
from service.domain.decisioning.decision import Contributions, Counterfactual, Decision
from service.domain.decisioning.scorecard import MODELS
from service.domain.formulas.tree import as_float
from service.domain.schema.fields import Field
from service.domain.schema.matrix import derive
from service.domain.schema.protected_traits import trait_of
from service.domain.structs import Json
from service.learning.arrays import Floats

Explained = TypeVar("Explained", bound=Decision)

BY_AN_OFFICER = (
    "A credit officer declined this application, so no one field is sure to change that."
)
_MOST_IN_WORDS = 4
# By the verdict, and whether it is a counter-offer.
_OUTCOMES = {
    ("approve", False): "approved",
    ("approve", True): "approved for less than was requested",
    ("refer", False): "referred to an officer",
}


def explain(decider: Decider, values: Floats, decisions: Sequence[Explained]) -> list[Explained]:
    by_model = {
        x.name: predictor.contributions(values) for x, predictor in decider.predictors.items()
    }
    named = policy_values(decider, values)
    absent = dict.fromkeys(model.name for model in MODELS)
    counterfactuals: list[list[Counterfactual]] = [[] for _ in decisions]
    if declined := [row for row, x in enumerate(decisions) if x.decision == "decline"]:
        for at, change in _counterfactuals(decider, values[declined]):
            counterfactuals[declined[at]].append(change)
    return [
        replace(
            decision,
            contributions=Contributions(**absent | {name: x[row] for name, x in by_model.items()}),
            would_change=tuple(own),
            would_change_text=_in_words(own, decision, decider)
            if decision.decision == "decline"
            else None,
            values=named[row],
        )
        for row, (decision, own) in enumerate(zip(decisions, counterfactuals, strict=True))
    ]


def policy_values(decider: Decider, values: Floats) -> list[Json]:
    """Returns each of the policy's `values` for each applicant."""
    if not (names := decider.scorecard.policy.values):
        return [{} for _ in values]
    scope, evaluation = decider.underwriter.formulas.scope, decider.underwrite(values).evaluation

    def value(name: str, row: int) -> object:
        found = evaluation.exactly(scope.names[name], row)
        return canonical(as_float(found)) if isinstance(found, Fraction) else found

    return [{name: value(name, row) for name in names} for row in range(len(values))]


def _can_change(field: Field) -> bool:
    is_immutable = trait_of(field) if field.immutable is None else field.immutable
    return field.use != "monitor" and not is_immutable


@lru_cache(16)
def _searches(decider: Decider) -> list[tuple[Field, CounterfactualSearch]]:
    fields = filter(_can_change, decider.schema.fields.values())
    return [(field, CounterfactualSearch(decider, field.name)) for field in fields]


def _counterfactuals(decider: Decider, values: Floats) -> Iterator[tuple[int, Counterfactual]]:
    declined = Declined.of(decider, values)
    for field, search in _searches(decider):
        for rows, found in search(declined):
            changed = values[rows]
            changed[:, decider.schema.position[field.name]] = found
            # A full decision confirms each change, and shows whether it approves or refers.
            decisions = decider.decide(derive(decider.schema, changed)) if len(rows) else []
            for row, x, decision in zip(rows.tolist(), found.tolist(), decisions, strict=True):
                if decision.decision != "decline":
                    value = canonical(x) if field.is_numeric else field.value_of(x)
                    yield (
                        row,
                        Counterfactual(
                            field.name, value, decision.decision, decision.counter_offer
                        ),
                    )


def _in_words(
    counterfactuals: Sequence[Counterfactual], decline: Decision, decider: Decider
) -> str:
    """A letter has room for only a few changes, so approvals and the reasons' fields come first."""
    if not counterfactuals:
        extent = ", within the range of past applications," * bool(decider.scorecard.profile)
        return f"No change to any one field{extent} would change this decision."
    reason_fields, sentences = {reason.field for reason in decline.reasons}, []
    counterfactuals = sorted(
        counterfactuals,
        key=lambda change: (
            change.decision,
            change.counter_offer,
            change.field not in reason_fields,
        ),
    )
    for result, outcome in _OUTCOMES.items():
        if changes := [
            f"{reason_text.within_a_sentence(decider.schema.fields[change.field].label)} "
            f"were {reason_text.value_text(change.value)}"
            for change in counterfactuals[:_MOST_IN_WORDS]
            if (change.decision, change.counter_offer) == result
        ]:
            sentences.append(f"The application would be {outcome} if {', or if '.join(changes)}.")
    return " ".join(sentences)
