"""The features that a schema may declare for a field, such as `log` or `< 1`."""

import re

from marshmallow import ValidationError

from service.domain.text import quoted
from service.domain.validation import number_error
from service.learning.terms import Term

_THRESHOLD = re.compile(r"(<=|>=|<|>) *(-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)")


def parse_feature(field: str, text: str) -> Term | None:
    if text == "linear":
        return Term(field, "linear")
    if text == "log":
        return Term(field, "log")
    if re.fullmatch(r"\^([2-9]|10)", text):
        return Term(field, "power", power=int(text[1:]))
    if (match := _THRESHOLD.fullmatch(text)) and not number_error(float(match[2])):
        return Term(field, "step", op=match[1], threshold=float(match[2]))
    return None


def check_feature(text: str) -> None:
    if text != "auto" and not parse_feature("x", text):
        raise ValidationError(
            f"{quoted(text)} is not a feature. Use auto, linear, log, ^2 to ^10, "
            "or a threshold such as < 1."
        )
