"""A lender's fields: what an applicant consists of, and what the models may read."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from service.domain.checks import Json, listed, number_fault, shown
from service.learning.terms import Input, Term, plain

IDS = ("external_id", "subject_id")
RECORD_NAMES = (*IDS, "decided_at", "approved", "credit_line")
RESERVED = (*RECORD_NAMES, "id", "intercept", "meta", "defaulted")
DIRECTIONS = {"up": 1, "down": -1, None: 0}

DEFAULT_SCHEMA: Json = {
    "currency": "USD",
    "fields": {
        "annual_income": {"type": "number", "min": 0, "label": "Annual income"},
        "years_in_residence": {"type": "number", "min": 0, "features": ["< 1", "> 5"]},
        "years_in_job": {"type": "number", "min": 0},
        "current_debt": {"type": "number", "min": 0},
        "age": {"type": "number", "min": 0, "required": False, "use": "monitor"},
    },
}

_THRESHOLD = re.compile(r"(<=|>=|<|>) *(-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)")


def parse_feature(field: str, text: str) -> Term | None:
    if text == "linear":
        return Term(field, "linear")
    if text == "log":
        return Term(field, "log")
    if re.fullmatch(r"\^([2-9]|10)", text):
        return Term(field, "power", power=int(text[1:]))
    if (match := _THRESHOLD.fullmatch(text)) and not number_fault(float(match[2])):
        return Term(field, "step", op=match[1], threshold=float(match[2]))
    return None


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    required: bool
    use: str
    label: str
    reason: str | None
    direction: int
    features: tuple[str, ...]
    min: float
    max: float
    values: tuple[str, ...]
    missing_codes: tuple[float, ...]
    # For a derived field: `ratio` or `product`, and the two fields that it combines.
    operation: str | None
    operands: tuple[str, ...]

    @classmethod
    def of(cls, name: str, spec: Json) -> "Field":
        operation = next((key for key in ("ratio", "product") if key in spec), None)
        use = spec.get("use", "score")
        return cls(
            name=name,
            type=spec.get("type", "number"),
            required=spec.get("required", True) and use != "monitor" and not operation,
            use=use,
            label=spec.get("label", name.replace("_", " ").capitalize()),
            reason=spec.get("reason"),
            direction=DIRECTIONS[spec.get("direction")],
            features=tuple(spec.get("features", ["auto"])),
            min=spec.get("min", -math.inf),
            max=spec.get("max", math.inf),
            values=tuple(spec.get("values", ())),
            missing_codes=tuple(spec.get("missing_codes", ())),
            operation=operation,
            operands=tuple(spec[operation]) if operation else (),
        )

    @property
    def is_numeric(self) -> bool:
        return self.type in ("number", "integer")

    @cached_property
    def codes(self) -> dict[Any, float]:
        """The number that stands for each value of a category or a boolean."""
        values = self.values if self.type == "category" else (False, True)
        return {value: float(code) for code, value in enumerate(values)}

    def fault(self, value: Any) -> str | None:
        """Why a value that is present cannot be one of this field's."""
        if self.type == "boolean":
            return None if type(value) is bool else f"Must be true or false, not {shown(value)}."
        if self.type == "category":
            if type(value) is str and value in self.codes:
                return None
            return f"Must be one of {listed(map(shown, self.values))}, not {shown(value)}."
        if fault := number_fault(value):
            return fault
        if value in self.missing_codes:
            return None
        if value < self.min:
            return f"Must be at least {plain(self.min)}, not {plain(value)}."
        if value > self.max:
            return f"Must be at most {plain(self.max)}, not {plain(value)}."
        return number_fault(value, whole=self.type == "integer")


class Schema:
    """A checked schema document. Matrices hold one column for each of `columns`, in order."""

    def __init__(self, document: Json) -> None:
        self.document = document
        self.currency: str = document.get("currency", "USD")
        self.fields = {name: Field.of(name, spec) for name, spec in document["fields"].items()}
        self.derived = {n: Field.of(n, spec) for n, spec in document.get("derived", {}).items()}
        self.headers: dict[str, str | None] = document.get("columns", {})
        self.columns = self.fields | self.derived
        self.position = {name: index for index, name in enumerate(self.columns)}
        self.scored = [name for name, field in self.columns.items() if field.use == "score"]
        self.monitored = [name for name, field in self.fields.items() if field.use == "monitor"]

    def directions_of(self, field: Field) -> set[int]:
        """Its own direction and, if derived, those that its operands' directions force on it."""
        sides = (1, -1 if field.operation == "ratio" else 1)
        inherited = zip(field.operands, sides, strict=False)
        return {field.direction, *(self.fields[n].direction * side for n, side in inherited)} - {0}

    @cached_property
    def inputs(self) -> list[Input]:
        return [self._input(field) for field in self.columns.values()]

    def _input(self, field: Field) -> Input:
        if field.type == "category":
            return Input(field.name, "category", levels=field.values)
        if field.type == "boolean":
            return Input(field.name, "boolean", direction=field.direction)
        parsed = (parse_feature(field.name, text) for text in field.features)
        return Input(
            field.name,
            declared=tuple(dict.fromkeys(term for term in parsed if term)),
            auto="auto" in field.features,
            direction=sum(self.directions_of(field)),
            missing_is_highest=field.operation == "ratio"
            and bool((divisor := self.fields[field.operands[1]]).direction)
            and divisor.min <= 0,
        )
