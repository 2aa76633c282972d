"""Propose a schema for a file, with a note on each judgement that a person should check."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import msgspec

from service.domain import limits
from service.domain.book.imports import ReadOptions
from service.domain.checks import Json, shown, text_fault
from service.domain.schema.document import SchemaDocument
from service.domain.schema.fields import RECORD_NAMES, RESERVED
from service.files.cells import TRUTHS, VERDICTS, folded
from service.files.headers import as_name, squashed
from service.files.survey import Column, survey

_MOST_CATEGORIES = 200
_CURRENCIES = {"$": "USD", "€": "EUR", "£": "GBP", "₹": "INR"}
_ID = r"_?(id|no|nr|num|number|ref|reference)"
_ROLES = {
    "external_id": rf"(application|app|loan|case|account|record){_ID}|id|ref|reference",
    "subject_id": rf"(customer|client|person|member|borrower|applicant){_ID}",
    "approved": r"(is_|loan_|application_|officer_|final_)?"
    r"(approved|approval|decision|status|outcome|accepted|granted)",
    "credit_line": r"(credit|card|approved|granted|loan)_(line|limit|amount|amnt)|limit(_bal)?|line"
    r"|(line|limit|amount)_(granted|approved)",
    "defaulted": r"defaulted",
    "decided_at": r"(decision|decided|approval|application)_(date|on|time)"
    r"|date(_decided|_of_decision)?|decided",
}
_TARGETS = {"approved": ("the decision", "Result"), "credit_line": ("the credit line", "Amount")}
_PROTECTED = {
    "age": r"age|birth|dob",
    "sex": r"sex|gender|male|female",
    "race": r"race|ethnic\w*|afam|black|hispanic|minority",
    "national origin": r"nationality|foreign",
    "religion": r"religion",
    "marital status": r"marital|married|marriage|single|divorced",
}
_NO_GROUNDS = {
    "it is known only after the decision": r"^defaulted$",
    "it looks like an id or a name": r"(^|_)(id|ssn|iban)$|e_?mail"
    r"|^((first|last|full|applicant|customer|client|member|borrower)_|sur)?name$",
    "where people live can stand in for race": r"(^|_)(zip|zipcode|postcode|post(al)?_code)(_|$)",
    "it is the lender's own entry, and no fact about the applicant": r"^(notes?|comments?|remarks?"
    r"|((loan|credit)_)?officer(_name)?|underwriter|(decided|approved|reviewed)_by)$",
}
# A column with such a name is an id only if its values seldom repeat. `phone` can be yes or no.
_SERIAL = r"(^|_)(phone|telephone|mobile)(_|$)|^(unnamed_\d+|index|row|(row_)?(no|nr|number))$"
_RESIDENCE = r"(years?|yrs?).*(residence|address|home)|(residence|address).*(years?|yrs?)"
_COUNT = r"^(n|num|number)_|_count$|inquiries|enquiries|depend[ae]nts|children"


class Proposal(msgspec.Struct, frozen=True):
    schema: SchemaDocument
    notes: list[str]


def _spoken(header: str) -> str:
    return as_name(header.replace("#", " no "))


def _roles(columns: list[Column]) -> dict[str, str]:
    """The header of each reserved name: its own, or else the first that sounds and looks right."""
    roles = {
        n: c.header for c in columns for n in RECORD_NAMES if squashed(c.header) == squashed(n)
    }
    for name, pattern in _ROLES.items():
        for column in columns:
            sounds_right = re.fullmatch(pattern, _spoken(column.header))
            if name not in roles and column.header not in roles.values() and sounds_right:
                looks_right = {
                    "external_id": column.is_unique,
                    "subject_id": True,
                    "approved": column.holds(VERDICTS),
                    "credit_line": column.is_numeric,
                    "defaulted": column.holds(TRUTHS),
                    "decided_at": column.holds_dates,
                }
                roles |= {name: column.header} if looks_right[name] else {}
    return {header: name for name, header in roles.items()}


def _why_useless(column: Column, name: str) -> str | None:
    if not column.filled:
        return "it is empty"
    for reason, pattern in _NO_GROUNDS.items():
        if re.search(pattern, name):
            return reason
    if re.search(_SERIAL, name) and len(column.texts) > min(column.filled / 2, 1000):
        return "it looks like an id or a name"
    if column.is_numeric and not column.zero_led:
        return None
    if column.holds_dates:
        return "it holds dates, which the models cannot use"
    distinct = len({folded(text) for text in column.texts})
    if distinct > _MOST_CATEGORIES or distinct > max(20, column.filled / 2):
        return "it has too many different values to be a category"
    return "it holds free text" if any(map(text_fault, column.texts)) else None


def _spec(column: Column, name: str, notes: list[str]) -> Json:
    spec: Json
    if (
        column.holds(TRUTHS)
        and (not column.is_numeric or len(column.texts) > 1)
        and not _is_count(name)
    ):
        spec = {"type": "boolean"}
    elif column.is_numeric and not column.zero_led:
        spec = {"type": "integer" if column.whole and _is_count(name) else "number"}
        if codes := column.missing_codes:
            spec |= {"required": False, "missing_codes": codes}
            notes.append(f"{name}: {', '.join(map(str, codes))} seems to mean 'no value'.")
        if re.search(_RESIDENCE, name) and not re.search("prev|prior|former|last", name):
            spec["features"] = ["< 1", "> 5"]
    else:
        spellings = {folded(text): text for text, _ in reversed(column.texts.most_common())}
        spec = {"type": "category", "values": sorted(spellings.values())}
    if column.gaps:
        spec["required"] = False
    if column.header != name:
        spec["label"] = column.header
    for trait, pattern in _PROTECTED.items():
        if re.search(rf"(^|_)({pattern})(_|$)", name) and not re.search(
            "account|credit|loan", name
        ):
            spec["use"] = "monitor"
            notes.append(f"{name} looks like {trait}, so it is set to monitor and is never scored.")
            break
    return spec


def _is_count(name: str) -> bool:
    return bool(re.search(_COUNT, name))


def _names(header: str, position: int) -> Iterator[str]:
    name = re.sub(r"[^a-z0-9_]", "", as_name(header)).strip("_")[: limits.NAME_CHARACTERS - 10]
    yield name if re.match("[a-z]", name) else f"field_{name or position}"
    yield f"field_{name}_{position}"


def infer_schema(path: Path, options: ReadOptions) -> Proposal:
    columns = survey(path, options)
    roles = _roles(columns)
    fields: Json = {}
    headers: dict[str, str | None] = {}
    notes: list[str] = []
    for position, column in enumerate(columns, 1):
        header = column.header
        if role := roles.get(header):
            notes.append(f"{shown(header)} is taken as {role}.")
            name = role
        elif reason := _why_useless(column, _spoken(header)):
            notes.append(f"{shown(header)} is left out: {reason}.")
            headers[header] = None
            continue
        else:
            name = next(n for n in _names(header, position) if n not in (*fields, *RESERVED))
            fields[name] = _spec(column, name, notes)
        if squashed(header) != squashed(name):
            headers[header] = name
    notes += [
        f"No column looks like {what}, so that will not be learned. If one is, move it from "
        f'fields to columns, as in "columns": {{"{example}": "{name}"}}.'
        for name, (what, example) in _TARGETS.items()
        if name not in roles.values()
    ]
    units = sum((column.units for column in columns), Counter[str]())
    codes = [_CURRENCIES.get(unit, unit) for unit, _ in units.most_common()]
    currency = next((code for code in codes if re.fullmatch("[A-Z]{3}", code)), "USD")
    document = {"currency": currency, "fields": fields, "columns": headers or None}
    return Proposal(msgspec.convert(document, SchemaDocument), notes)
