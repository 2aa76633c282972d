"""The public credit books, synthetic ones, and training on either with no database."""

import csv
import json
import math
import os
from pathlib import Path

import msgspec
import pytest

from service.domain import clock
from service.domain.book.arrays import read_book, read_loans
from service.domain.book.imports import ReadOptions
from service.domain.book.outcomes import DAYS_PAST_DUE, PerformanceReport, outcome_of
from service.domain.book.records import content_of
from service.domain.book.synthetic import months_to_default, synthetic_records
from service.domain.decisioning.decider import Decider
from service.domain.decisioning.explanation import explain
from service.domain.decisioning.policy import Policy
from service.domain.schema import document
from service.domain.schema.fields import BOOK_NAMES
from service.domain.schema.matrix import matrix_of
from service.domain.schema.validation import parse_schema
from service.domain.structs import as_json
from service.domain.training.holdout import held_out
from service.domain.training.options import training_options
from service.domain.training.policy_effect import under_policy
from service.domain.training.train import train
from service.domain.versions.formats import FORMAT, read_version
from service.files.reader import Reader
from service.files.writer import OutputColumn, by_column, write_table

DEFAULT_SCHEMA = as_json(document.DEFAULT_SCHEMA)
NO_DATA = "needs the public data: set CREDITLINE_TEST_DATA"
NAMES = ("amex", "crx", "german", "hmda", "lending_club", "taiwan")
WITH_OUTCOMES = ("amex", "club2011", "hmeq", "taiwan")


def shared(*parts):
    return Path(os.environ.get("CREDITLINE_TEST_DATA") or pytest.skip(NO_DATA), *parts).resolve()


def raw_path(name):
    return csv_path("crx").parents[1] / "raw" / name


def csv_path(name):
    return shared("books", f"{name}.csv")


def schema_of(name):
    return json.loads(shared("books", f"{name}.schema.json").read_text())


def records_of(name):
    schema = parse_schema(schema_of(name))
    chunks = Reader(csv_path(name), schema, ReadOptions())
    return [row for rows in chunks for row in rows.as_objects([*BOOK_NAMES, *schema.fields])]


def with_outcomes(name):
    """A book's records, with `defaulted` from the file beside it where it has one."""
    records, known = records_of(name), {}
    if (path := csv_path(f"{name}.outcomes")).exists():
        known = {row[0]: row[1] == "true" for row in csv.reader(path.read_text().splitlines())}
    return [
        row | {"defaulted": known.get(row["external_id"], row.get("defaulted"))} for row in records
    ]


def as_applicant(record):
    return {k: v for k, v in record.items() if k not in BOOK_NAMES[2:]}


def small_book(count=400, seed=0):
    """Synthetic, for the default schema, without the ids that mark the demo's records."""
    rows = synthetic_records(count, seed)
    return [row | {"external_id": f"R{seed}-{index}"} for index, row in enumerate(rows)]


def repaid_book(count=1500, seed=0):
    """As `small_book`, with the outcome of each approved loan."""
    rows = small_book(count, seed)
    return [
        row | {"defaulted": math.isfinite(months) if row["approved"] else None}
        for row, months in zip(rows, months_to_default(rows, seed), strict=True)
    ]


def outcome(defaulted, as_of):
    return outcome_of([PerformanceReport(defaulted, None, as_of, clock.now())], DAYS_PAST_DUE)


def known_on(day):
    """The loans of `club_dated` as they were known on that day, each with its eventual outcome."""
    rows = csv.DictReader(csv_path("club_dated.outcomes").read_text().splitlines())
    default_dates = {x["external_id"]: x["as_of"] for x in rows if x["defaulted"] == "true"}
    return [
        row
        | {"defaulted": (failed := default_dates.get(row["external_id"], "never")) <= day}
        | {"as_of": min(failed, day), "eventually": failed != "never"}
        for row in records_of("club_dated")
        if row["decided_at"][:10] <= day
    ]


def arrays(schema, records):
    """The book and its loans, with ids from 1. A record's `as_of` dates its outcome."""
    rows = [
        (index + 1, f"id:{record.get('external_id', index)}", *content_of(record))
        for index, record in enumerate(records)
    ]
    loans = [
        (*row, row[0], outcome(record["defaulted"], record.get("as_of")))
        for row, record in zip(rows, records, strict=True)
        if record.get("defaulted") is not None
    ]
    return read_book(parse_schema(schema), [rows]), read_loans(parse_schema(schema), [loans])


def held_out_records(name):
    records = with_outcomes(name)
    book, _ = arrays(schema_of(name), records)
    return [records[number - 1] for number in book.ids[held_out(book, training_options({}), None)]]


def trained(schema, records, policy=None, **options):
    """A version as the API would give it."""
    book, loans = arrays(schema, records)
    weights = train(parse_schema(schema), book, training_options(options), loans)
    scorecard = under_policy(weights, msgspec.convert(policy or {}, Policy), book)
    made = {"created_at": "2026-01-01T00:00:00Z", "created_by": "someone", "note": ""}
    made |= {"format": FORMAT, "version": 1, "origin": "training", "based_on": None}
    return as_json(scorecard) | made


def decide(version, applicants, explained=False):
    decider = Decider(read_version(version))
    decisions = decider.decide(values := matrix_of(decider.schema, applicants))
    return as_json(explain(decider, values, decisions) if explained else decisions)


def codes(items):
    return {item["code"] for item in items}


def csv_text(rows):
    """The rows as Creditline would write them. The first row is the header."""
    header, *others = rows
    return b"".join(write_table([*map(OutputColumn, header)], [by_column(others)], "csv")).decode()
