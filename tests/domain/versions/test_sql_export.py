"""The SQL export on each real engine, against the service's own answers."""

import csv
import io
import json
import math
import random
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path

import pytest
from msgspec.structs import replace

from service.domain import limits
from service.domain.decisioning.decider import Decider
from service.domain.errors import Invalid
from service.domain.schema.applicants import ApplicantReader
from service.domain.schema.bins import Profile
from service.domain.structs import as_json
from service.domain.versions.demo_policy import DEMO_SCHEMA, demo_policy
from service.domain.versions.formats import read_version
from service.domain.versions.sql_export import to_sql
from service.learning.terms import Term
from tests.domain.formulas.support import CHOICES, NUMBERS, RandomFormulas, examples
from tests.support import books, engines, lending_example
from tests.support.engines import DOUBLE
from tests.support.scorecards import ByHand

TYPES = {"number": DOUBLE, "integer": "BIGINT", "boolean": "BOOLEAN", "category": "TEXT"}
OFFER = ["decision", "credit_line", "grade", "interest_rate"]
CHECKS = []


def on_every_engine(check):
    CHECKS.append(check)
    return check


@pytest.fixture
def engine(request, new_database):
    url = new_database("postgresql") if request.param == "postgresql" else None
    with engines.opened(request.param.removesuffix("ql"), url) as opened:
        yield opened


def on(*names):
    return pytest.mark.parametrize("engine", names, indirect=True)


def load(engine, decider, rows, **types):
    fields = {n: x for n, x in decider.schema.fields.items() if x.use != "monitor"}
    columns = {"external_id": "TEXT"} | {name: TYPES[x.type] for name, x in fields.items()}
    engine.load(columns | types, [row | {"external_id": str(n)} for n, row in enumerate(rows)])


def close_to(number):
    return None if number is None else pytest.approx(number, rel=1e-10, abs=1e-9)


def agreed(engine, decider, rows, with_policy=True, cells=None, **types):
    """Asserts that the engine answers as the service does, and returns the decisions.

    `cells` are the rows as the table holds them.
    """
    load(engine, decider, cells or rows, **types)
    found = engine(to_sql(decider, engine.dialect, with_policy))
    given = [{name: row.get(name) for name in decider.schema.fields} for row in rows]
    values, valid = ApplicantReader(decider.schema).read_valid(given)
    decisions = as_json(decider.decide(values))
    outputs = ["approval_score", "line_estimate", *["default_probability"] * bool(decider.risk)]
    assert len(found) == len(rows)
    for n, (row, decision) in enumerate(zip(rows, decisions, strict=True)):
        expected = {x: close_to(decision[x]) for x in outputs}
        expected |= {x: decision[x] for x in OFFER if with_policy}
        expected = expected if valid[n] else dict.fromkeys(expected)
        assert list(found[str(n)].items()) == list(expected.items()), (
            row,
            decider.scorecard.policy,
        )
    return {
        x["decision"] if is_valid else None for x, is_valid in zip(decisions, valid, strict=True)
    }


def optional(**fields):
    return {name: spec | {"required": False} for name, spec in fields.items()}


def awkward_book():
    names = ["O'Brien", 'say "hi" `x`', "50% \\ -- ${env:HOME} \\", "a'; DROP TABLE applicants; --"]
    fields = {
        "order": {"type": "category", "values": names},
        "annual_income": {"type": "number", "features": ["auto", "log", "^2"]},
        "decision": {"type": "integer", "missing_codes": [3], "features": ["linear", "<= 1"]},
    }
    records = [
        row
        | {"order": [*names, None][(n % 3) + 2 * row["approved"]]}
        | {"decision": int(row["years_in_job"])}
        for n, row in enumerate(books.repaid_book())
    ]
    derived = {"grade": {"ratio": ["annual_income", "decision"]}}
    derived["applicants"] = {"formula": "annual_income / 7 - decision"}
    return {"fields": fields, "derived": derived}, records


@cache
def trained_on(name):
    schema, records = (
        awkward_book() if name == "awkward" else (books.schema_of(name), books.with_outcomes(name))
    )
    version = books.trained(schema | {"fields": optional(**schema["fields"])}, records)
    return Decider(read_version(version)), [*records[:1000], {}]


@on("sqlite", "postgresql", "duckdb")
@pytest.mark.parametrize("name", [*books.NAMES, "hmeq"])
@pytest.mark.slow
def test_a_version_of_a_public_book(name, engine):
    assert None not in agreed(engine, *trained_on(name))


@on_every_engine
def quotes_in_values_and_keywords_as_names(engine):
    decider, rows = trained_on("awkward")
    assert agreed(engine, decider, [*rows, {"order": "O''Brien"}]) >= {"approve", "decline", None}


@cache
def demo():
    version = books.trained(as_json(DEMO_SCHEMA), books.repaid_book(), as_json(demo_policy()))
    draw = random.Random(0)
    rows = [
        row
        | {"loan_amount": draw.choice([None, 499.99, 500, 4000.07, 30_000])}
        | {"term_months": draw.choice([None, 5, 6, 36, 84])}
        | {"current_debt": draw.choice([row["current_debt"], 6 * row["annual_income"] / 10])}
        for row in books.small_book(300, seed=1)
    ]
    return Decider(read_version(version)), rows


@on_every_engine
def the_demo_and_a_filter_on_its_decision(engine):
    assert agreed(engine, *demo()) >= {"approve", "decline", None}
    query = to_sql(demo()[0], engine.dialect, with_policy=True)
    approved = {key: x for key, x in engine(query).items() if x["decision"] == "approve"}
    assert engine(f"SELECT * FROM ({query}) AS scores WHERE decision = 'approve'") == approved


def without_models(scorecard):
    return Decider(replace(scorecard.decider.scorecard, approval=None, line=None, profile={}))


@on_every_engine
def the_lending_example(engine):
    decider = without_models(ByHand(lending_example.SCHEMA, lending_example.POLICY))
    rows = [lending_example.KIT_CASE | {"income": x} for x in (4101.10, 4101.11, None)]
    rows += lending_example.synthetic_applicants(300)
    found = agreed(engine, decider, rows, rate="DECIMAL(20, 10)", income="DECIMAL(12, 2)")
    assert found == {"approve", "refer", "decline", None}


@on_every_engine
def stored_formats(engine):
    for name in ("format-1", "format-3"):
        folder = Path(__file__).parents[2] / "fixtures" / name
        decider = Decider(read_version(json.loads((folder / "model.json").read_text())))
        rows = json.loads((folder / "expected.json").read_text())["records"]
        assert agreed(engine, decider, rows) >= {"approve", "refer", "decline"}


@on_every_engine
def values_at_a_limit_and_a_cent_beside_it(engine):
    """The cap's digits cancel, which leaves an error far above the last digit of its result."""
    policy = {
        "rules": [
            {"id": "a", "when": "debt / income > 0.43", "then": "decline"},
            {"id": "b", "when": "income - costs >= 1000.10 OR share > 0.1", "then": "refer"},
        ],
        "line": {"caps": [{"id": "c", "amount": "0.5 * (income - costs)"}]},
        "interest_rate": "0.1 + (income - costs) / 7e4",
    }
    schema = {"fields": {x: {"type": "number"} for x in ("income", "costs", "debt", "share")}}
    rows = [
        {"income": x, "costs": (100 * x - 100_010 + b) / 100, "debt": (43 * x + a) / 100}
        for x, a, b in product(range(3001, 9_000_000, 200_003), (-1, 0, 1), (-1, 0, 1, 2))
    ]
    rows = [row | {"share": 0.1} for row in rows]
    found = agreed(engine, ByHand(schema, policy).decider, rows, share="REAL")
    assert found == {"approve", "refer", "decline"}


@on_every_engine
def probabilities_exactly_at_a_cut_off(engine):
    """A weighted sum of 0 is a probability of exactly 0.5 on every engine."""
    schema, weights = {"fields": {"x": {"type": "number"}}}, {Term("x", "linear"): 1}
    policies = [{"cutoff": 0.5}, {"refer_between": [0.5, 0.6]}, {"refer_between": [0.4, 0.5]}]
    policies += [
        {"risk": {key: 0.5, "replaces_approval": True}} for key in ("refer_above", "decline_above")
    ]
    for policy in ({}, *policies):
        decider = ByHand(schema, policy, weights, start=0, risk=weights).decider
        assert len(agreed(engine, decider, [{"x": x} for x in (-1, -1e-9, 0, 1e-9, 1)])) > 1


BANDS = ["-1 to 0", "=1", "none", " padded", "'90s", "plain"]
FIELDS = {
    "annual_income": {"type": "number", "min": 0, "max": 1e9},
    "balance": {"type": "number", "missing_codes": ["Exempt", "-x", -999]},
    "years": {"type": "integer", "required": False, "features": ["log"], "min": 0},
    "band": {"type": "category", "values": BANDS, "missing_codes": ["Not asked"]},
    "insured": {"type": "boolean", "required": False},
}
AS_TEXT = dict.fromkeys(FIELDS, "TEXT")


@pytest.fixture
def exported(new_api):
    """The decider, its applicants, and the same applicants as the CSV export writes them."""
    api = new_api()
    api.put("/v1/schema", {"fields": FIELDS, "derived": {"per": {"ratio": ["balance", "years"]}}})
    records = [
        {
            **{name: row[name] for name in ("external_id", "approved", "credit_line", "defaulted")},
            "annual_income": row["annual_income"],
            "balance": [-row["current_debt"], "Exempt", -999, 1.125, 2.5e-07][n % 5],
            "years": None if n % 7 == 0 else int(row["years_in_job"]),
            "band": [*BANDS, None][n % 4 + 3 * row["approved"]],
            "insured": [False, None, True][n % 2 + row["approved"] * (n % 3 > 0)],
        }
        for n, row in enumerate(books.repaid_book(600))
    ]
    api.post("/v1/applicants", records, 201)
    api.retrain(promote=True)
    cells = csv.DictReader(io.StringIO(api.get("/v1/applicants?format=csv")))
    by_id = {row["external_id"]: row for row in cells}
    return api.installation.cache.decider(1), records, [by_id[x["external_id"]] for x in records]


def check_text_columns(engine, decider, records, cells):
    assert {"'-1 to 0", "'none", "' padded", "'90s", ""} < {row["band"] for row in cells}
    words = [{}, {"balance": " EXEMPT"}, {"balance": "'-x"}, {"band": "Not asked"}]
    cells = [row | {n: row[n] or x for n, x in own.items()} for row in cells for own in words]
    records = [row for row in records for _ in words]
    refused = {
        "annual_income": ["", None, "Exempt", "-1", "2e9", "12abc", "0x10", "NaN", "inf", "$"],
        "balance": [
            *("withheld", "1e16", "true", "1-2", "1.2.3", "--5", "1e", "e5", ".", "-", "1e+"),
            *("1e999", "1e9999999", "1e5.5", "1e-+5", "1d", "1_000", "1 2", "-Infinity", ".e1"),
        ],
        "years": ["1.5", "-2"],
        "band": ["unheard of", "90s"],
        "insured": ["maybe", "2"],
    }
    changes = [({n: x}, {n: "refused"}) for n, texts in refused.items() for x in texts]
    for text in ("+5", " 5. ", "-.5", "5E+2", "-0", "1e-999", "007"):
        changes.append(({"balance": text}, {"balance": float(text)}))
    cells += [cells[0] | x for x, _ in changes]
    records += [records[0] | x for _, x in changes]
    assert agreed(engine, decider, records, cells=cells, **AS_TEXT) >= {"approve", None}


@on("sqlite", "postgresql", "duckdb")
@pytest.mark.slow
def test_the_csv_export_loaded_as_text(engine, exported):
    check_text_columns(engine, *exported)


@on("sqlite")
@pytest.mark.slow
def test_the_default_runs_on_sqlite_where_a_numeric_column_can_hold_a_word(engine, exported):
    decider, records, cells = exported
    engine.dialect, engine.load = "postgres", engines.Engine("sqlite", engine.connection).load
    cells = [row | {"balance": row["balance"] or "Exempt"} for row in cells]
    bad = records[0] | {"balance": "withheld"}
    assert None in agreed(engine, decider, [*records, bad], False, [*cells, bad])


@on_every_engine
def typed_cells_that_the_service_refuses(engine):
    fields = {"x": {"type": "number", "min": 0, "features": ["log"]}, "n": {"type": "integer"}}
    fields |= {
        "unread": {"type": "boolean", "use": "rules"},
        "sex": {"type": "boolean", "use": "monitor"},
    }
    decider = ByHand({"fields": fields}, weights={Term("x", "log"): 1}, seen=(0, 9)).decider
    good = {"x": 1.5, "n": 2, "unread": True}
    rows = [good | {"x": x} for x in (0, None, -5, 1.1e15, 1e308, math.nan, math.inf, -math.inf)]
    rows += [good | {"n": 2.5}, good | {"unread": None}]
    assert agreed(engine, decider, rows, n=DOUBLE) == {"approve", None}


@on("sqlite", "postgresql")
@pytest.mark.slow
def test_a_lookup_in_the_view_uses_the_key_and_reads_each_cell_once(engine):
    decider, rows = demo()
    load(engine, decider, rows * 3)
    query, run = to_sql(decider, engine.dialect, with_policy=True), engine.connection.execute
    run("CREATE UNIQUE INDEX by_key ON applicants (external_id)")
    run(f"CREATE VIEW scores AS {query}")
    plan, steps = (
        str(run(f"EXPLAIN {how} SELECT * FROM scores WHERE external_id = '7'").fetchall())
        for how in (("QUERY PLAN", "") if engine.dialect == "sqlite" else ("", "VERBOSE"))
    )
    assert ("by_key" in plan, steps.count("ltrim(")) == (True, query.count("LTRIM("))


FORMULAS = [
    "x + y - 0.2",
    "-x * y / -4",
    "x / y",
    "1 / (x + y - 0.3)",
    "ABS(x - y) + LEAST(x, y, 1) + GREATEST(x, 2 * y)",
    "COALESCE(LEAST(NULL, NULL, x), x, y)",
    "ROUND(x, 2) + ROUND(x + y) + ROUND(1000 * x, -1)",
    "FLOOR(100 * x) + FLOOR(y)",
    "CEIL(100 * x) + CEIL(x + y - 0.3)",
    "POWER(x, y)",
    "PAYMENT(1000, y, 360)",
    "PRINCIPAL(x, y / 12, 100 * x)",
    *(f"CASE WHEN x + y {op} 0.3 THEN 1 ELSE 0 END" for op in ("<", "<=", ">", ">=", "=", "<>")),
    "CASE WHEN x * 3 IN (0.3, 0.87) THEN 1 WHEN x IN (0, 2) THEN 2 WHEN x < y THEN 3 END",
    "CASE WHEN insured AND x BETWEEN 0.1 AND 1 THEN 1 WHEN NOT insured OR y IS NULL THEN 2 END",
    "CASE home WHEN 'own' THEN 1 WHEN 'it''s free' THEN 2 ELSE 3 END",
    "CASE WHEN COALESCE(home, 'own') NOT IN ('own') THEN d0 END",
    "ROUND(LEAST(PAYMENT(x, 0.01, 12) / (y + 1), 5), 2)",
    " + ".join("x" * 99),
]


@on_every_engine
def derived_formulas(engine):
    number, home = {"type": "number"}, {"type": "category", "values": ["own", "it's free"]}
    schema = {
        "fields": optional(x=number, y=number, insured={"type": "boolean"}, home=home),
        "derived": {f"d{n}": {"formula": text} for n, text in enumerate(FORMULAS)},
    }
    weights = {}
    for name, (n, op) in product(schema["derived"], enumerate(["<", "<=", ">", ">="])):
        weights[Term(name, "linear", when_missing=-7)] = 1
        weights[Term(name, "step", op=op, threshold=0.1)] = 2**n
    pairs = product([0.1, 0.29, 0.07, 1.005, 2, 0, -2.675, None], [0.2, 0, -2, 12, 1e-9, None])
    rows = [
        {"x": x, "y": y, "insured": [True, False, None][n // 6 % 3]}
        | {"home": [*home["values"], None][n % 3]}
        for n, (x, y) in enumerate(pairs)
    ]
    assert None not in agreed(engine, ByHand(schema, weights=weights).decider, rows, False)


RANDOM_FIELDS = optional(
    **{x: {"type": "number"} for x in (*NUMBERS, "asked")},
    **{x: {"type": "boolean"} for x in "ab"},
    **{x: {"type": "category", "values": [*values]} for x, values in CHOICES.items()},
)


def random_rows(draw, count):
    """Round numbers often meet a limit exactly."""
    rows = draw.rows(count, lambda: draw.randint(-30, 120) / draw.choice([1, 10, 10, 100]))
    return [x | {"asked": draw.choice([None, 0, 99.99, 100, 1234.56, 9000])} for x in rows]


@on_every_engine
def random_formulas(engine):
    """Each condition adds its own power of 3 to the score, once if true and twice if NULL."""
    draw = RandomFormulas(7)
    for _ in range(1 if engine.dialect == "spark" else examples(6)):
        found = draw.checked(lambda: draw.condition(draw.randint(2, 4)), 18)
        texts = [f"CASE WHEN {x.formula} THEN 1 WHEN NOT {x.formula} THEN 0 END" for x, _ in found]
        derived = {f"d{n}": {"formula": text} for n, text in enumerate(texts)}
        weights = {Term(name, "linear", when_missing=2): 3**n for n, name in enumerate(derived)}
        decider = ByHand({"fields": RANDOM_FIELDS, "derived": derived}, weights=weights).decider
        assert None not in agreed(engine, decider, random_rows(draw, 100), False)


def random_version(draw):
    def some(**options):
        return {key: draw.choice(x) for key, x in options.items() if draw.random() < 0.6}

    def limits_of(kind):
        amounts = ["100 * x", "1000 * (y - z) / 3", "700.7", "PRINCIPAL(30 * ABS(x), 0.01, 12)"]
        whens = ["a", "x > y", "home IS NULL", "model.default_probability > 0.4"]
        count = draw.randrange(3)
        return [
            {"id": f"{kind}{n}", "amount": draw.choice(amounts), **some(when=whens)}
            for n in range(count)
        ]

    whens = ["x + y > 12.3", "offer.credit_line < 300", "offer.credit_line IS NULL AND b"]
    whens += [
        "offer.grade = 'B''s ${x}' AND a",
        "offer.interest_rate > 0.3",
        "home = past_home AND b",
    ]
    whens += ["model.approval_probability < 0.3", "model.line_estimate > 2500"]
    grades = [{"name": "A", "up_to": 0.3}, {"name": "B's ${x}", "up_to": 0.5}, {"name": "C\\"}]
    policy = {
        "rules": [
            {"id": f"r{n}", "when": when, "then": draw.choice(["decline", "refer"])}
            for n, when in enumerate(draw.sample(whens, 2))
        ],
        "grades": [x | some(max_line=[400.5, 2000], interest_rate=[0, 0.129]) for x in grades],
        "line": {"caps": limits_of("cap"), "floors": limits_of("floor")}
        | some(min=[0, 100, 250.5], max=[900, 3000.005], round_to=[0.001, 0.05, 2.5, 100])
        | some(start_from=["model", "requested"]),
        "risk": some(refer_above=[0.5], decline_above=[0.8], replaces_approval=[True, False]),
        **draw.choice([{}, {"cutoff": 0.5}, {"refer_between": [0.2, 0.5]}]),
        **some(unfamiliar=["refer", "score"], otherwise=["refer", "approve", "approve"]),
        **some(interest_rate=["x / 30", "CASE WHEN a THEN 0.1 WHEN b THEN 11 ELSE 0.35 END"]),
    }
    schema = {"fields": RANDOM_FIELDS} | some(currency=["JPY", "KWD"], requested=["asked"])
    scorecard = ByHand(
        schema,
        policy,
        weights={Term("x", "linear"): 0.5, Term("home", "category", value="rent"): -1},
        risk={Term("y", "linear", low=-3, high=3): -0.5, Term("a", "boolean"): 1},
        line={Term("z", "ramp", low=-2, high=9): 210.1},
        seen=(-20, 5000),
    ).decider.scorecard
    unseen = {x: scorecard.profile[x] for x in (*NUMBERS, "a", "home")}
    unseen["past_home"] = Profile((), (5, 0, 5, 5), 0, 2)
    loans = {"profile": {x: scorecard.profile[x] for x in "ay"}, "least_approval_score": 0.5}
    loans["profile"]["b"] = Profile((), (0, 9, 9), 0, 1)
    risk = replace(scorecard.risk, borrowers=replace(scorecard.risk.borrowers, **loans))
    reads = str(policy["rules"])
    absent = {
        x: None for x in ("approval", "line") if draw.random() < 0.3 and f"model.{x}" not in reads
    }
    is_old = not (schema.get("requested") or policy["line"]["floors"]) and draw.random() < 0.5
    return Decider(replace(scorecard, profile=unseen, risk=risk, makes_offers=not is_old, **absent))


@on_every_engine
def random_policies(engine):
    draw, decisions, left = (
        RandomFormulas(8),
        set(),
        3 if engine.dialect == "spark" else examples(30),
    )
    while left:
        with suppress(Invalid):
            decider = random_version(draw)
            decisions |= agreed(engine, decider, random_rows(draw, 120))
            left -= 1
    assert decisions == {"approve", "refer", "decline"}


def widest():
    names = [f"x{n}" for n in range(limits.FIELDS)]
    policy = {
        "values": {f"v{n}": f"x{n} - x{n + 1} / 3" for n in range(limits.POLICY_VALUES)},
        "rules": [
            {"id": f"r{n}", "when": f"v{n} > x{n + 300} + 10.5", "then": "decline"}
            for n in range(limits.RULES)
        ],
    }
    schema = {"fields": {x: {"type": "number"} for x in names}}
    draw, weights = random.Random(0), {Term(x, "linear"): 0.01 for x in names}
    rows = [{x: draw.randint(-50, 50) / 10 for x in names} for _ in range(20)]
    return ByHand(schema, policy, weights).decider, rows


def longest_lists():
    values = [f"v{n}" for n in range(limits.CATEGORY_VALUES)]
    fields = {"x": {"type": "number"}, "kind": {"type": "category", "values": values}}
    caps, floors = (
        [{"id": f"{kind}{n}", "amount": f"{base} + {n} * x"} for n in range(limits.CAPS)]
        for kind, base in (("cap", 900), ("floor", 100))
    )
    grades = [{"name": f"G{n}", "up_to": n / limits.GRADES} for n in range(1, limits.GRADES)]
    policy = {"line": {"caps": caps, "floors": floors}, "grades": [*grades, {"name": "last"}]}
    weights = {Term("kind", "category", value=x): -2 for x in values[:1100]}
    scorecard = ByHand({"fields": fields}, policy, weights, risk={Term("x", "linear"): 0.3})
    return scorecard.decider, [{"x": n - 9.5, "kind": values[200 * n]} for n in range(20)]


def deepest(step, count):
    values = {"v0": "x + 0.1"} | {f"v{n + 1}": step.format(f"v{n}") for n in range(count)}
    policy = {"values": values, "rules": [{"id": "r", "when": f"v{count} > 5", "then": "decline"}]}
    rows = [{"x": x} for x in (-99, 0.2, 4.9, 99)]
    return ByHand({"fields": {"x": {"type": "number"}}}, policy).decider, rows


@on("sqlite", "postgresql", "duckdb")
@pytest.mark.slow
def test_a_version_at_the_limits(engine):
    assert agreed(engine, *widest()) == {"approve", "decline"}
    nested = "CASE WHEN x > -50 THEN COALESCE(NULL, 1 * ABS({})) ELSE 0 END"
    for version in (deepest("ROUND({}, 1)", 20), deepest(nested, 19), longest_lists()):
        assert agreed(engine, *version) >= {"approve", "decline"}


def test_a_version_that_needs_too_many_stages_is_refused():
    with pytest.raises(Invalid, match="The most is 350"):
        to_sql(deepest("ROUND(" * 18 + "{}" + ")" * 18, 5)[0], with_policy=True)


@pytest.mark.slow
def test_the_route_takes_a_dialect_and_the_policy(live_on_sqlite):
    api, path = live_on_sqlite, "/v1/models/1/export?"
    query = api.get(path + "format=sql&dialect=duckdb&with_policy=true")
    assert query == to_sql(api.installation.cache.decider(1), "duckdb", with_policy=True)
    assert "under 1e-14 of their terms' size" in query.partition("SELECT")[0]
    assert api.get(path + "format=sql") == api.get(path + "format=sql&dialect=postgres")
    for wrong in ("dialect=spark", "format=json&with_policy=true", "format=sql&dialect=oracle"):
        assert api.get(path + wrong, 422)["code"] == "invalid_values"


@on("sqlite", "postgresql", "duckdb")
@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.slow
def test_the_sql_agrees_with_the_service(check, engine):
    check(engine)


@on("spark")
@pytest.mark.slow
def test_spark_agrees_with_the_service(engine, exported):
    """One test, so that only one worker starts a JVM."""
    for check in CHECKS:
        check(engine)
    check_text_columns(engine, *exported)
