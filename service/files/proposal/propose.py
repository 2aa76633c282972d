"""Proposes a schema for a file, with a note on how each column is used and why."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from service.domain import limits
from service.domain.advice import ANY_COLUMN, Advice, Remark, advice_in, facts_in
from service.domain.book.imports import ProposalOptions
from service.domain.errors import Invalid
from service.domain.schema.document import SchemaDocument, ValueMap
from service.domain.schema.fields import COLUMN_NAMES, RESERVED, Field, Schema
from service.domain.schema.vocabulary import as_name, is_understood
from service.domain.text import listed, quoted
from service.domain.validation import text_error
from service.domain.warnings import TO_CONFIRM
from service.files.currencies import currencies_with_sign, signs_in
from service.files.formats import open_table
from service.files.headers import (
    BOOK,
    IDENTITY_COLUMN,
    REJECT_COLUMNS,
    expected_headers,
    header_key,
    match_headers,
    value_map_of,
)
from service.files.proposal import schema_extension
from service.files.proposal.advice import (
    is_loan_amount,
    offer_candidates,
    suggest_roles,
    suggest_targets,
)
from service.files.proposal.column_summary import Column, summarise_columns
from service.files.proposal.exclusion_reasons import exclusion_reason, leak_reason, why_unusable
from service.files.proposal.field_specs import field_for, is_boolean, number_field
from service.files.proposal.labels import advice_for, bad_option
from service.files.proposal.roles import (
    BY_OPTION,
    OPTIONS,
    ROLE_TITLES,
    Role,
    Roles,
    find_column,
    recognised_roles,
    share_of_declined_with,
    stated_roles,
)

_AS_STORED = "the current schema says so"
_REQUESTED = "the amount requested"


class Proposal(Struct, frozen=True):
    schema: SchemaDocument
    notes: tuple[str, ...]
    advice: tuple[Advice, ...] = ()

    def with_remarks(self, *remarks: Remark) -> "Proposal":
        every = [*self.notes, *self.advice, *remarks]
        return Proposal(self.schema, facts_in(every), advice_in(every))


class StoredBook(NamedTuple):
    schema: Schema
    # Fields that an earlier schema had, and that the lender took out.
    removed: Collection[str]


def infer_schema(path: Path, options: ProposalOptions, stored: StoredBook | None) -> Proposal:
    if options.currency and not re.fullmatch("[A-Z]{3}", options.currency):
        raise Invalid("bad_option", "The currency must be a code such as USD.")
    currency = options.currency or (stored.schema.currency if stored else None)
    table = open_table(path, expected_headers(stored.schema, BOOK, {}) if stored else (), options)
    builder = _SchemaBuilder(summarise_columns(table, options.decimal, currency), stored, options)
    currency, on_currency = (currency, []) if currency else _currency_shown(builder.amounts)
    document = builder.document(currency)
    notes = [*table.notes, *table.skipped, *builder.lines, *builder.advice, *on_currency]
    notes += offer_candidates(builder.candidates)
    if unconfirmed := listed(Schema(document).unconfirmed, limits.FIELDS):
        notes.append(f"These fields are unconfirmed: {unconfirmed}. {TO_CONFIRM}")
        notes.append(Advice("To leave an unconfirmed field out", "skip", ANY_COLUMN))
    if stored:
        notes.insert(0, "A book is stored, so this builds on its schema.")
        notes += suggest_targets(builder.new, builder.roles, must_find=False)
        changes = schema_extension.changes(stored.schema.document, document)
        notes += [f"Change: {text}." for text in changes] or ["The file adds nothing to it."]
        notes.append(Advice("To start a new schema", "fresh"))
    else:
        notes += suggest_roles(builder.free, builder.roles, builder.candidates)
    return Proposal(document, facts_in(notes), advice_in(notes))


def _currency_shown(columns: list[Column]) -> tuple[str, list[Remark]]:
    """A sign on a few of a column's cells marks those as foreign, and says nothing of the book."""
    units = Counter[str]()
    for column in columns:
        units += {x: count for x, count in column.units.items() if 2 * count > column.numeric}
    units += {sign: x.filled for x in columns for sign in signs_in(x.header)}
    advice = Advice("For another currency", "currency", "CODE")
    for unit, _ in units.most_common():
        if codes := currencies_with_sign(unit):
            others = f", which can also mean {listed(codes[1:])}" * (len(codes) > 1)
            return codes[0], [f"Amounts are taken as {codes[0]}, from {unit}{others}.", advice]
    return "USD", ["The file shows no currency, so amounts are taken as USD.", advice]


def _meanings_of(role: Role, name: str) -> Iterator[Remark]:
    labels = role.labels or {}
    titles = ("Approved", "Declined") if name == "approved" else ("Defaulted", "Good")
    sides = [[value for value in labels if labels[value] is x] for x in (True, False, None)]
    for title, values in zip((*titles, "Neither"), sides, strict=True):
        if values:
            yield f"{title}: {listed(map(quoted, values), 6)}."
    is_guessed = role.why not in (_AS_STORED, BY_OPTION) and role.meaning(name) != name
    if is_guessed and sides[0] and not sides[2]:
        purpose = f"To state or change how {quoted(role.column.header)} is read"
        yield advice_for(purpose, OPTIONS[name], role.column, sides[0])


class _SchemaBuilder:
    """Starts from the stored schema, if any, and settles one column after another."""

    def __init__(
        self, summaries: list[Column], stored: StoredBook | None, options: ProposalOptions
    ) -> None:
        self._stored, self._percent = stored, options.percent
        self._base = base = stored.schema if stored else Schema(SchemaDocument(fields={}))
        self._fields, self._meanings = dict(base.document.fields), dict(base.document.columns or {})
        self._headers = [column.header for column in summaries]
        self._alike = Counter(map(header_key, self._headers))
        own = (IDENTITY_COLUMN, *REJECT_COLUMNS)
        columns = [x for x in summaries if x.header not in own]
        columns = [x for x in columns if x.header or x.filled or any(x.gaps)]
        usable = [x for x in columns if x.header and self._headers.count(x.header) == 1]
        self._known = self._known_meanings(usable)
        skipped = [find_column(usable, header, "skip")[0] for header in options.skip]
        # The column that the user named as the amount requested. It takes no other role.
        self._asked = (
            find_column(usable, options.requested, "requested")[0] if options.requested else None
        )
        self.roles, self.candidates = self._roles([x for x in usable if x not in skipped], options)
        if self._asked in (*skipped, *(role.column for role in self.roles.values())):
            detail = f"{quoted(options.requested)} is named twice, but has one role."
            raise bad_option("requested", detail)
        undecided = {role.column: name for name, found in self.candidates.items() for role in found}
        names = {role.column: name for name, role in self.roles.items()}
        self.free = [x for x in columns if x not in (*names, *skipped, self._asked)]
        self.new = [column for column in self.free if column not in self._known]
        # The currency signs in these columns show the book's currency.
        self.amounts = [x for x in columns if names.get(x) == "credit_line"]
        self.lines = []
        self.advice: list[Advice] = []
        self._field_of: dict[Column, str] = {}
        for column in columns:
            if column in names:
                line = self._give_role(column, names[column])
            elif column in skipped:
                self._fields.pop(self._known.get(column) or "", None)
                line = self._leave_out(column, BY_OPTION)
            elif column in undecided:
                line = self._leave_out(column, f"it could be {ROLE_TITLES[undecided[column]]}")
            elif column is self._asked and self._known.get(column) not in base.fields:
                line = self._add(column)
            elif column in self._known:
                line = self._keep(column, self._known[column])
            elif column in usable:
                line = self._add(column)
            else:
                why = "another column has the same header" if column.header else "it has no header"
                line = self._leave_out(column, why)
            subject = quoted(column.header) if column.header else f"Column {column.position}"
            self.lines.append(f"{subject} {line}")
        self._requested = self._choose_requested()

    def document(self, currency: str) -> SchemaDocument:
        base = self._base.document
        derived = {
            name: spec
            for name, spec in (base.derived or {}).items()
            if self._fields.keys() >= self._base.only([name]).fields.keys()
        }
        is_dropped = self._base.fields.keys() - self._fields.keys()
        meanings = self._meanings | {
            header: None
            for header, name in self._base.headers.items()
            if name in is_dropped and self._meanings[header] == (base.columns or {})[header]
        }
        return SchemaDocument(
            currency=base.currency
            if self._stored and currency == self._base.currency
            else currency,
            fields=self._fields,
            derived=base.derived and derived,
            columns=meanings or base.columns,
            requested=self._requested,
        )

    def _choose_requested(self) -> str | None:
        fields = {x: Field(name, self._fields[name]) for x, name in self._field_of.items()}
        amounts = [x for x, field in fields.items() if field.is_numeric and field.use != "monitor"]
        if column := self._asked:
            if column not in amounts:
                detail = f"{quoted(column.header)} is not a numeric field that decisions may read."
                raise bad_option("requested", detail)
            return self._take_as_requested(column, BY_OPTION)
        if self._base.document.requested in self._fields:
            return self._base.document.requested
        likely = list(filter(is_loan_amount, amounts))
        if len(likely) > 1:
            headers = listed(quoted(x.header) for x in likely)
            self.lines.append(f"Each of {headers} could be {_REQUESTED}, so none is taken.")
        # The lender may have chosen not to limit the line by a stored field.
        elif likely and likely[0] not in self._known:
            return self._take_as_requested(likely[0], "its header names a loan amount")
        self.advice += [
            Advice(f"To take {quoted(x.header)} as {_REQUESTED}", "requested", x.header)
            for x in likely
        ]
        return None

    def _take_as_requested(self, column: Column, why: str) -> str:
        self.lines.append(f"No line will exceed {quoted(column.header)}, {_REQUESTED}: {why}.")
        return self._field_of[column]

    def _known_meanings(self, columns: list[Column]) -> dict[Column, str | None]:
        if not self._stored:
            return {}
        found, unknown = match_headers([x.header for x in columns], self._base, BOOK, {})
        names = {at: name for name, at in found.items()}
        return {column: names.get(at) for at, column in enumerate(columns) if at not in unknown}

    def _roles(
        self, columns: list[Column], options: ProposalOptions
    ) -> tuple[Roles, dict[str, list[Role]]]:
        roles = stated_roles(columns, options)
        stated = [self._asked, *(role.column for role in roles.values())]
        for column, name in self._known.items():
            is_own = name in COLUMN_NAMES and name not in self._base.fields
            if name and is_own and name not in roles and column not in stated:
                labels = None
                if name in ("approved", "defaulted"):
                    stored_map = value_map_of(column.header, name, self._base)
                    labels = schema_extension.labels_for(column, name, stored_map)
                roles[name] = Role(column, _AS_STORED, labels)
        unknown = [x for x in columns if x not in self._known and x is not self._asked]
        return recognised_roles(unknown, roles)

    def _set_meaning(self, column: Column, meaning: str | ValueMap | None) -> None:
        header = column.header
        is_evident = isinstance(meaning, str) and header_key(header) == header_key(meaning)
        is_sole = self._alike[header_key(header)] == 1 and column not in self._known
        # A header that no schema can hold is named when the proposal is tried on its file.
        if not (is_evident and is_sole) and not text_error(header, 0):
            self._meanings[header] = meaning

    def _give_role(self, column: Column, name: str) -> str:
        role, meaning = self.roles[name], self.roles[name].meaning(name)
        stored_map = value_map_of(column.header, name, self._base)
        if role.why != _AS_STORED:
            self._fields.pop(self._known.get(column) or "", None)
            self._set_meaning(column, meaning)
        elif stored_map and role.labels and role.labels != stored_map.values:
            self._set_meaning(column, ValueMap(name, dict(role.labels)))
        elif not stored_map and meaning != name:
            self._set_meaning(column, meaning)
        remarks = list(_meanings_of(role, name))
        self.advice += advice_in(remarks)
        return " ".join([f"is taken as {ROLE_TITLES[name]}: {role.why}.", *facts_in(remarks)])

    def _keep(self, column: Column, name: str | None) -> str:
        if name is None:
            return f"is left out: {_AS_STORED}."
        if name not in self._base.fields:
            return self._leave_out(column, f"another column is now {ROLE_TITLES[name]}")
        field, self._field_of[column] = self._base.fields[name], name
        is_translated = bool(value_map_of(column.header, name, self._base))
        self._fields[name] = schema_extension.widened(
            self._fields[name], field, column, is_translated
        )
        use = {"score": "scored", "rules": "for rules only", "monitor": "set to monitor"}[field.use]
        codes = self._fields[name].missing_codes or ()
        unlisted = [str(x) for x in column.missing_codes if field.is_numeric and x not in codes]
        if unlisted:
            self.advice.append(
                Advice(f"If {listed(unlisted)} means no value in {name}", "missing_codes")
            )
        return f"stays {name}, {use}: {_AS_STORED}."

    def _leave_out(self, column: Column, why: str) -> str:
        self._set_meaning(column, None)
        return f"is left out: {why}."

    def _name_for(self, column: Column) -> str:
        name = re.sub(r"[^a-z0-9_]", "", as_name(column.header)).strip("_")
        name = name[: limits.NAME_CHARACTERS - 12]
        found = name if re.match("[a-z]", name) else f"field_{name or column.position}"
        # Another column's header may be this very name, and would be read into it.
        taken = {*self._fields, *self._base.derived, *RESERVED, *self._headers} - {column.header}
        taken |= {*self._fields, *RESERVED, *COLUMN_NAMES}
        numbered = (f"field_{name}_{n}" for n in range(column.position, 10_000))
        return found if found not in taken else next(x for x in numbered if x not in taken)

    def _add(self, column: Column) -> str:
        name, (trait, sign) = self._name_for(column), column.protected_trait or (None, "")
        is_asked = column is self._asked
        if why := self._why_not_added(column, name, bool(trait)):
            if is_asked:
                detail = f"{quoted(column.header)} cannot be {_REQUESTED}: {why}."
                raise bad_option("requested", detail)
            return self._leave_out(column, why)
        spec, remarks, value_map = (
            number_field(column, self._percent)
            if is_asked
            else field_for(column, trait, self._percent)
        )
        has_label = column.header != name and not text_error(column.header)
        self._fields[name] = replace(
            spec,
            label=column.header if has_label else None,
            use="monitor" if trait else None,
            required=False if self._stored else spec.required,
            unconfirmed=None if trait or is_asked or is_understood(column.header) else True,
        )
        self._field_of[column] = name
        self._set_meaning(column, ValueMap(name, dict(value_map)) if value_map else name)
        self.amounts += [column] if column.is_numeric else []
        role = f"is set to monitor, and is never scored: {sign}."
        return " ".join([role if trait else self._why_scored(column), *remarks])

    def _why_not_added(self, column: Column, name: str, is_protected: bool) -> str | None:
        if column is not self._asked:
            if self._stored and name in self._stored.removed:
                return "it was taken out of an earlier schema"
            why = why_unusable(column) if is_protected else exclusion_reason(column, self.roles)
        elif column.is_numeric and not is_boolean(column):
            why = "it looks like a protected trait" if is_protected else why_unusable(column)
        else:
            why = "it holds no amounts"
        is_full = len(self._fields) + len(self._base.derived) >= limits.FIELDS
        return why or (f"a schema has at most {limits.FIELDS} fields" if is_full else None)

    def _why_scored(self, column: Column) -> str:
        if column is self._asked:
            line = f"is scored as an amount asked for: {BY_OPTION}."
        elif not is_understood(column.header):
            line = "is scored, but unconfirmed: its header is not understood."
        elif is_loan_amount(column):
            why = "nothing shows that it was granted"
            if share_of_declined_with(column, self.roles):
                why = "declined rows have one too"
            line = f"is scored as an amount asked for: {why}."
        else:
            line = "is scored: it is a fact about the applicant."
        leak = leak_reason(column, self.roles)
        return f"{line} But {leak}. Check that it is not." if leak else line
