"""Propose a schema for a file, with a note on each judgement that a person should check."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from service.domain import limits
from service.domain.checks import Json, shown, text_fault
from service.domain.errors import Invalid
from service.domain.records import canonical
from service.domain.schema import RECORD_NAMES, RESERVED
from service.files.cells import TRUTHS, VERDICTS, folded, is_no_value
from service.files.conventions import DECIMAL_MARK, Conventions
from service.files.dates import date_readings
from service.files.formats import open_table
from service.files.headers import IDENTITY_COLUMN, as_name, squashed
from service.files.numbers import plain_column, written

_MOST_CATEGORIES = 200
_MOST_DISTINCT = 2_000
_MISSING_CODES = (-1, -9, -99, -999, -9999, -99999, 999, 9999, 99999, 999999, 9999999, 99999999)
_CURRENCIES = {"$": "USD", "€": "EUR", "£": "GBP", "₹": "INR"}
_ID = r"_?(id|no|nr|num|number|ref|reference)"
_ROLES = {
    "external_id": rf"(application|app|loan|case|account|record){_ID}|id|ref|reference",
    "subject_id": rf"(customer|client|person|member|borrower|applicant){_ID}",
    "approved": r"(is_|loan_|application_|officer_|final_)?"
    r"(approved|approval|decision|status|outcome|accepted|granted)",
    "credit_line": r"(credit|card|approved|granted|loan)_(line|limit|amount|amnt)|limit(_bal)?|line"
    r"|(line|limit|amount)_(granted|approved)",
    "decided_at": r"(decision|decided|approval|application)_(date|on|time)"
    r"|date(_decided|_of_decision)?|decided",
}
_PROTECTED = {
    "age": r"age|birth|dob",
    "sex": r"sex|gender|male|female",
    "race": r"race|ethnic\w*|afam|black|hispanic|minority|religion|nationality|foreign",
    "marital status": r"marital|married|marriage|single|divorced",
}
_RESIDENCE = r"(years?|yrs?).*(residence|address|home)|(residence|address).*(years?|yrs?)"
_COUNT = r"^(n|num|number)_|_count$|inquiries|enquiries|depend[ae]nts|children"


@dataclass
class _Column:
    """What a pass over the file saw in one column."""

    header: str
    filled: int = 0
    gaps: int = 0
    numeric: int = 0
    whole: bool = True
    zero_led: bool = False
    texts: Counter[str] = field(default_factory=Counter)
    units: Counter[str] = field(default_factory=Counter)
    codes: set[float] = field(default_factory=set)
    low: float = np.inf
    high: float = -np.inf

    def see(self, cells: Sequence[Any]) -> None:
        given = [str(canonical(cell)).strip() for cell in cells if not is_no_value(cell)]
        self.filled += len(given)
        self.gaps += len(cells) - len(given)
        if len(self.texts) <= _MOST_DISTINCT:
            self.texts.update(given)
            self.zero_led |= any(re.fullmatch(r"0\d+", text) for text in set(given))

    def see_numbers(self, cells: Sequence[Any], mark: str | None) -> None:
        numbers = plain_column(cells, mark)
        if numbers is None:
            found = [float(cell) for cell in cells if type(cell) in (int, float)]
            for text, count in Counter(cell for cell in cells if type(cell) is str).items():
                readings, unit = written(text)
                if readings:
                    found += [
                        float(readings.get(mark or "", next(iter(readings.values()))))
                    ] * count
                    self.units[unit] += count
            numbers = np.array(found)
        numbers = numbers[np.isfinite(numbers)]
        self.numeric += len(numbers)
        self.whole &= bool((numbers == np.floor(numbers)).all())
        coded = np.isin(numbers, _MISSING_CODES)
        self.codes |= set(numbers[coded].tolist())
        self.low = numbers[~coded].min(initial=self.low)
        self.high = numbers[~coded].max(initial=self.high)

    @property
    def is_numeric(self) -> bool:
        # A few stray words make bad rows, and not a category of every number in the column.
        return self.numeric >= 0.8 * self.filled > 0

    @property
    def is_unique(self) -> bool:
        return max(self.texts.values(), default=0) == 1

    def holds(self, spellings: dict[str, bool]) -> bool:
        known = sum(n for text, n in self.texts.items() if folded(text) in spellings)
        return known >= (1 if self.is_numeric else 0.9) * self.texts.total() > 0

    @property
    def holds_dates(self) -> bool:
        sample = list(self.texts)[:50]
        return sum(bool(date_readings(text)) for text in sample) > 0.8 * len(sample)

    @property
    def missing_codes(self) -> list[int]:
        """Codes that lie far apart from every other value."""
        return sorted(
            int(code)
            for code in self.codes
            if (code < 0 <= self.low < np.inf)
            or code < 3 * self.low < 0
            or code > 3 * self.high > 0
        )


def _survey(path: Path, options: Json) -> list[_Column]:
    table = open_table(path, (), options.get("sheet"))
    columns = [_Column(header) for header in table.headers]
    marks = Conventions(table, DECIMAL_MARK, range(len(columns)), options.get("decimal"))
    for _, rows in table.chunks():
        for index, cells in zip(
            range(len(columns)), zip_longest(*rows, fillvalue=""), strict=False
        ):
            columns[index].see(cells)
            columns[index].see_numbers(cells, marks.settle(index, cells))
    if not any(column.filled for column in columns):
        raise Invalid("empty_file", "The file has no rows under its header.")
    return [column for column in columns if column.header and column.header != IDENTITY_COLUMN]


def _roles(columns: list[_Column]) -> dict[str, str]:
    """The header of each reserved name: its own, or else the first that sounds and looks right."""
    roles = {
        n: c.header for c in columns for n in RECORD_NAMES if squashed(c.header) == squashed(n)
    }
    for name, pattern in _ROLES.items():
        for column in columns:
            sounds_right = re.fullmatch(pattern, as_name(column.header))
            if name not in roles and column.header not in roles.values() and sounds_right:
                looks_right = {
                    "external_id": column.is_unique,
                    "subject_id": True,
                    "approved": column.holds(VERDICTS),
                    "credit_line": column.is_numeric,
                    "decided_at": column.holds_dates,
                }
                roles |= {name: column.header} if looks_right[name] else {}
    return {header: name for name, header in roles.items()}


def _why_useless(column: _Column, name: str) -> str | None:
    if not column.filled:
        return "it is empty"
    if name == "defaulted":
        return "it is known only after the decision"
    if re.search(r"(^|_)(id|ssn|iban)$|^(first_|last_|full_|sur)?name$|e_?mail", name):
        return "it looks like an id or a name"
    if column.is_numeric and not column.zero_led:
        return None
    if column.holds_dates:
        return "it holds dates, which the models cannot use"
    distinct = len({folded(text) for text in column.texts})
    if distinct > _MOST_CATEGORIES or distinct > max(20, column.filled / 2):
        return "it has too many different values to be a category"
    return "it holds free text" if any(map(text_fault, column.texts)) else None


def _spec(column: _Column, name: str, notes: list[str]) -> Json:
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


def infer_schema(path: Path, options: Json) -> tuple[Json, list[str]]:
    columns = _survey(path, options)
    roles = _roles(columns)
    fields: Json = {}
    headers: dict[str, str | None] = {}
    notes: list[str] = []
    for position, column in enumerate(columns, 1):
        header = column.header
        if role := roles.get(header):
            notes.append(f"{shown(header)} is taken as {role}.")
            name = role
        elif reason := _why_useless(column, as_name(header)):
            notes.append(f"{shown(header)} is left out: {reason}.")
            headers[header] = None
            continue
        else:
            name = next(n for n in _names(header, position) if n not in (*fields, *RESERVED))
            fields[name] = _spec(column, name, notes)
        if squashed(header) != squashed(name):
            headers[header] = name
    if not {"approved", "credit_line"} & set(roles.values()):
        notes.append(
            "No column looks like the decision or the credit line. Move it from fields to "
            'columns, as in "columns": {"Result": "approved"}, or there is nothing to learn.'
        )
    units = sum((column.units for column in columns), Counter[str]())
    codes = [_CURRENCIES.get(unit, unit) for unit, _ in units.most_common()]
    currency = next((code for code in codes if re.fullmatch("[A-Z]{3}", code)), "USD")
    return {
        "currency": currency,
        "fields": fields,
        **({"columns": headers} if headers else {}),
    }, notes
