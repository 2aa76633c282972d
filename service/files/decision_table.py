"""The columns in which decisions are written: for a scored file, and for the export."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import reduce
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec.structs import fields

from service.domain.decisioning.decider import Decider
from service.domain.decisioning.decision import DECISION_KEYS, Reason
from service.domain.decisioning.prediction import Prediction, RecordedPrediction
from service.domain.decisioning.scorecard import MODELS, ModelDescription
from service.domain.schema.fields import Schema
from service.domain.structs import inner_type
from service.files.writer import ColumnType, OutputColumn, TablePage, column_for, type_of

DECISION_COLUMNS = (
    "decision",
    "credit_line",
    "currency",
    "reasons",
    "warnings",
    "approval_score",
    "approval_probability",
    "line_estimate",
    "model_version",
)
RISK_COLUMNS = ("default_probability", "grade", "interest_rate")
# Programs count columns, so any other key of a decision comes after all of these.
LATER_COLUMNS = tuple(key for key in DECISION_KEYS if key not in (*DECISION_COLUMNS, *RISK_COLUMNS))
QUALIFIERS = ("trial", "horizon_months", "arm")

_BY_VALUE_TYPE: dict[str | None, ColumnType] = {"number": "float64", "boolean": "bool"}


class DecisionColumn(NamedTuple):
    name: str
    type: ColumnType
    value_of: Callable[[Any], object]


def _texts(reasons: Sequence[Reason]) -> str | None:
    return "; ".join([reason.text for reason in reasons]) or None


# The columns that are not simply a prediction's key of the same name.
_COMPUTED = (
    DecisionColumn("reasons", "string", lambda x: _texts(x.reasons) if x.reasons else None),
    DecisionColumn(
        "warnings",
        "string",
        lambda x: " ".join([w.detail for w in x.warnings]) if x.warnings else None,
    ),
    DecisionColumn("final.reasons", "string", lambda x: x.final and _texts(x.final.reasons)),
    DecisionColumn(
        "final.reason_codes",
        "string",
        lambda x: (x.final and "; ".join(reason.code for reason in x.final.reasons)) or None,
    ),
    DecisionColumn(
        "review.outside_policy",
        "string",
        lambda x: (x.review and "; ".join(x.review.outside_policy)) or None,
    ),
    DecisionColumn("review.corrections", "int64", lambda x: x.review and len(x.review.history)),
    DecisionColumn(
        "would_change",
        "string",
        lambda x: "; ".join(f"{c.field} {c.value}: {c.decision}" for c in x.would_change) or None,
    ),
    DecisionColumn("would change, in words", "string", attrgetter("would_change_text")),
)


def _column(name: str) -> DecisionColumn:
    """`name` is a key, or a key of a key such as `review.note`."""
    if computed := next((x for x in _COMPUTED if x.name == name), None):
        return computed
    keys, kind = name.split("."), RecordedPrediction
    for key in keys:
        kind = inner_type(next(x.type for x in fields(kind) if x.name == key))

    def nested(item: object) -> object:
        return reduce(lambda found, key: found and getattr(found, key), keys, item)

    own = column_for(keys[-1], kind).type
    return DecisionColumn(name, own, nested if len(keys) > 1 else attrgetter(name))


def _named(*names: str) -> list[DecisionColumn]:
    return list(map(_column, names))


def _input(name: str, schemas: Sequence[Schema]) -> DecisionColumn:
    versions = [x.fields[name] for x in schemas if name in x.fields]
    # An input is stored as it was sent, so a word such as Exempt can stand among numbers.
    kind = "string" if any(x.missing_words for x in versions) else type_of(*versions)
    return DecisionColumn(f"input.{name}", kind, lambda x: x.input.get(name))


def recorded_columns(names: Sequence[str], schemas: Sequence[Schema]) -> list[DecisionColumn]:
    """`names` are the fields to give, and `schemas` those that may have declared them."""
    return [
        *_named("id", "created_at", "external_id", "subject_id", *DECISION_COLUMNS),
        *(_column(f"review.{x}") for x in ("decision", "credit_line", "officer", "note")),
        *(_input(name, schemas) for name in names),
        *_named("final.decision", "final.credit_line", "final.reasons", "final.reason_codes"),
        *_named("final.by", "final.at", "superseded_by", "review.outside_policy"),
        *_named("review.corrections", *RISK_COLUMNS, "outcome.defaulted", "outcome.as_of"),
        *_named("supersedes", *QUALIFIERS, *LATER_COLUMNS, "final.counter_offer"),
    ]


def _contributions(decider: Decider, *models: ModelDescription) -> Iterator[DecisionColumn]:
    def column(model: str, field: str | None) -> DecisionColumn:
        def value_of(prediction: Prediction) -> object:
            parts = getattr(prediction.contributions, model)
            return parts and (parts.fields.get(field) if field else parts.base)

        name = f"{model} from {field}" if field else f"{model} base"
        return DecisionColumn(name, "float64", value_of)

    for model in (x for x in models if x in decider.predictors):
        yield from (column(model.name, x) for x in (None, *decider.predictors[model].fields))


def _policy_value(decider: Decider, name: str) -> DecisionColumn:
    kind = _BY_VALUE_TYPE.get(decider.underwriter.formulas.scope.names[name].type, "string")
    return DecisionColumn(f"value of {name}", kind, lambda x: x.values.get(name))


def _closing(decider: Decider, explain: bool, qualifiers: Container[str]) -> list[DecisionColumn]:
    given = [
        x
        for x in QUALIFIERS
        if x in qualifiers or (x == "horizon_months" and decider.scorecard.horizon_months)
    ]
    if not explain:
        return _named(*RISK_COLUMNS, *given, *LATER_COLUMNS)
    return [
        _column("would_change"),
        *_contributions(decider, *MODELS[:2]),
        *_named("would change, in words", *RISK_COLUMNS),
        *_contributions(decider, *MODELS[2:]),
        *_named(*given, *LATER_COLUMNS),
        *(_policy_value(decider, name) for name in decider.scorecard.policy.values or ()),
    ]


def scored_columns(
    deciders: Sequence[Decider], explain: bool, is_trial: bool
) -> list[DecisionColumn]:
    """Returns the columns that scoring adds. A second decider is the challenger."""
    qualifiers = ["trial"] * is_trial + ["arm"] * (len(deciders) > 1)
    columns = {x.name: x for x in _named(*DECISION_COLUMNS, "id")}
    for own in (x for decider in deciders for x in _closing(decider, explain, qualifiers)):
        # Two policies can give one name to values of different types.
        is_alike = columns.get(own.name, own).type == own.type
        columns[own.name] = own if is_alike else own._replace(type="string")
    return list(columns.values())


def heading_of(columns: Iterable[DecisionColumn]) -> list[OutputColumn]:
    return [OutputColumn(x.name, x.type) for x in columns]


def page_of(columns: Iterable[DecisionColumn], predictions: Sequence[Prediction]) -> TablePage:
    return [list(map(x.value_of, predictions)) for x in columns]


def qualifiers_of(prediction: Prediction) -> dict[str, bool | int | str]:
    """Returns the `QUALIFIERS` that are set."""
    return {name: x for name in QUALIFIERS if (x := getattr(prediction, name))}
