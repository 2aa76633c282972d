"""Random formulas, against PostgreSQL's `numeric`, exact arithmetic and random values."""

import json
import math
from decimal import Context, Decimal
from fractions import Fraction
from itertools import pairwise

import numpy as np
import psycopg
import pytest

from service.domain.formulas.algebra import lower_bound, trend
from service.domain.formulas.tree import as_written
from tests.domain.formulas.support import (
    NUMBERS,
    PLACES,
    SCOPE,
    RandomFormulas,
    constant,
    evaluation,
    examples,
    written,
)

pytestmark = pytest.mark.slow

COLUMNS = ", ".join(f"{x} numeric(100, {PLACES})" for x in NUMBERS)
COLUMNS += ", a boolean, b boolean, home text, past_home text"
# PostgreSQL rounds 1 / 3, so only its first digits are the true result's.
SURE_DIGITS = Context(prec=30)


def in_postgres(connection, texts, rows):
    """Returns a list of results for each text."""
    query = (
        f"SELECT {', '.join(x.postgres for x in texts)} "
        f"FROM jsonb_to_recordset(%s::jsonb) AS applicants({COLUMNS})"
    )
    return list(zip(*connection.execute(query, [json.dumps(rows)]), strict=True))


def at_limits(number, limit):
    """Comparisons and roundings that change their result at the limit, or a hair beside it."""
    hair = max(abs(limit), Decimal("0.001")).scaleb(-19)
    for near in (limit, SURE_DIGITS.add(limit, hair), SURE_DIGITS.subtract(limit, hair)):
        excess = written("({} - {})", number, constant(near))
        # This rounding drops PostgreSQL's own error, and keeps every hair.
        excess = excess._replace(postgres=f"ROUND({excess.postgres}, 45)")
        for op in ("<", "<=", "="):
            yield written(f"{{}} {op} {{}}", number, constant(near))._replace(
                postgres=f"{excess.postgres} {op} 0"
            )
        for call in ("FLOOR({})", "CEIL({})", "ROUND({} - 0.005, 2)"):
            yield written(call, excess)


def test_results_at_and_beside_a_limit_are_those_of_postgresql(postgres_url):
    random, compared = RandomFormulas(1), 0
    with psycopg.connect(postgres_url, autocommit=True, options="-c jit=off") as connection:
        for text, tree in random.checked(lambda: random.number(random.randint(1, 3)), examples(50)):
            rows = random.rows(6, random.everyday)
            [values] = in_postgres(connection, [text], rows)
            given = evaluation(rows)
            exact = [given.exactly(tree, row) for row in range(len(rows))]
            close = [x and pytest.approx(Fraction(x), rel=1e-25, abs=1e-30) for x in values]
            assert exact == close, (text.formula, rows)
            limit = next((x for x in values if x is not None and 1e-9 < abs(x) < 1e9), Decimal(0))
            texts = list(at_limits(text, SURE_DIGITS.plus(limit)))
            for test, expected in zip(texts, in_postgres(connection, texts, rows), strict=True):
                found = given(SCOPE.checked(test.formula))
                message = f"{test.formula} on {rows}"
                np.testing.assert_allclose(
                    found, np.array(expected, float), 1e-15, 0, True, message
                )
                compared += len(rows)
    print(f"Compared {compared:,} results.")


def test_conditions_and_roundings_of_awkward_floats_are_exact():
    random = RandomFormulas(2)

    def write():
        depth = random.randint(1, 3)
        return random.choice([random.condition(depth + 1), random.rounding(random.number(depth))])

    for text, tree in random.checked(write, examples(250)):
        given = evaluation(rows := random.rows(12, random.awkward))
        for row, found in enumerate(given(tree)):
            exact = given.exactly(tree, row)
            if exact is None:
                assert math.isnan(found), (text.formula, rows[row])
            elif abs(exact) < 1e300:
                # A float holds only 15 digits of a large result.
                error = 1e-15 * (abs(exact) > 1e12)
                assert found == pytest.approx(float(exact), error, 0), (text.formula, rows[row])


def test_a_number_compares_exactly_with_its_nearest_float():
    random = RandomFormulas(6)
    for text, tree in random.checked(lambda: random.number(random.randint(1, 3)), examples(100)):
        rows = random.rows(8, random.awkward)
        exact = [evaluation(rows).exactly(tree, row) for row in range(len(rows))]
        for row, x in zip(rows, exact, strict=True):
            row["limit"] = float(x) if x and abs(x) < 1e300 else 0
        test, given = SCOPE.checked(f"{text.formula} {random.choice('<>')} limit"), evaluation(rows)
        expected = np.array([given.exactly(test, row) for row in range(len(rows))], float)
        np.testing.assert_array_equal(given(test), expected, f"{text.formula} on {rows}")


def test_a_result_never_depends_on_the_other_rows():
    random = RandomFormulas(3)
    for text, tree in random.checked(lambda: random.number(3), examples(100)):
        rows = random.rows(5, random.everyday) + random.rows(4, random.awkward)
        for trimmed in (False, True):
            alone = [evaluation([row])(tree, trimmed)[0] for row in rows]
            together = evaluation(rows)(tree, trimmed)
            np.testing.assert_array_equal(together, alone, f"{text.formula} on {rows}")


def test_no_value_contradicts_a_trend_or_a_lower_bound():
    random, claims = RandomFormulas(4), 0
    for text, tree in random.checked(lambda: random.number(random.randint(1, 3)), examples(500)):
        least = {x: random.choice([-math.inf, -2, 0, 0, 0.1, 3]) for x in NUMBERS}
        bound, direction = lower_bound(tree, least), trend(tree, "x", least)
        claims += direction in (1, -1)
        for row in random.rows(3, random.everyday):
            row |= {x: row[x] and max(row[x], least[x]) for x in NUMBERS if row[x] is not None}
            row |= {x: max(0, least[x]) for x in NUMBERS if row[x] == 0}
            rising = [max(x, least["x"]) for x in (-50, -1, 0, 0.05, 0.5, 1, 2.5, 40, 9000)]
            given = evaluation([row | {"x": x} for x in rising])
            values = [x for n in range(len(rising)) if (x := given.exactly(tree, n)) is not None]
            case = text.formula, least, row
            assert bound == -math.inf or all(x >= as_written(bound) for x in values), case
            steps = {(b > a) - (b < a) for a, b in pairwise(values) if abs(b - a) > 1e-60}
            assert math.isnan(direction) or steps <= {direction}, case
    assert claims > 100
