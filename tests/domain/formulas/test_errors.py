"""Formulas that are refused, with what their writer is told."""

import re

import pytest

from service.domain import limits
from service.domain.decisioning.policy_validation import parse_policy
from service.domain.errors import Invalid
from service.domain.formulas.tree import FormulaError
from service.domain.schema.validation import parse_schema
from tests.domain.formulas.support import SCOPE, RandomFormulas, evaluation, examples

NO_COMMA = "Write a number as 1000 or 0.5, with no comma."
DIGITS = "Write a number in plain digits"
NO_OPERATOR = "An operator, a comma or a word such as AND is missing before"
JOIN = "Join two comparisons with AND or OR, or put one in brackets."
SIZE = "A number's size is 0, or from 1e-30 to 1e+15."
PLACES = "ROUND takes a whole number of places, from -15 to 15."
EXPONENT = "An exponent or a number of periods is at most 12,000."

# In each text, » stands before the character that the message points to.
REFUSED = {
    "» ": "The formula is empty.",
    "2 * »incme": '"incme" is not a known name. Did you mean income?',
    'home = »"rent"': '"rent" is not a known name. Text goes in single quotes.',
    "1 + »RUOND(x)": '"RUOND" is not a known function. Did you mean round?',
    "»SQRT(x)": '"SQRT" is not a known function. Use one of ABS, FLOOR',
    "»MIN(x, y)": '"MIN" is not a known function. Use LEAST.',
    "»ABS(x, y)": "ABS takes 1 argument, not 2.",
    "»PAYMENT(x, y)": "PAYMENT takes 3 arguments, not 2.",
    "x + »home": "This is text, where a number is needed.",
    "x + »TRUE": "This is a condition, where a number is needed.",
    "a AND ».5": "This is a number, where a condition is needed.",
    "a = »1": "This is a number, where a condition is needed.",
    "»home < 'own'": "This is text, where a number is needed.",
    "CASE WHEN a THEN 1 ELSE »'one' END": "This is text, where a number is needed.",
    "home = »'Rent'": '"Rent" is not one of "own", "rent", "it\'s free".',
    "home IN ('own', »'rnt')": '"rnt" is not one of',
    "CASE home WHEN »'onw' THEN 1 END": '"onw" is not one of',
    "x = »NULL": "A comparison with NULL never holds. Use IS NULL.",
    "x NOT IN (1, »NULL)": "A comparison with NULL never holds.",
    "x / (»2 - 2)": "This divides by zero.",
    "x + »POWER(-1, 0.5)": "This has no value, whoever applies.",
    "CASE WHEN »a THEN NULL END": "This has no value, whoever applies.",
    "x * 5»%": '"%" is not allowed in a formula. Write 5% as 0.05.',
    "x »^ 2": "Use POWER(x, n).",
    "x »** 2": "Use POWER(x, n).",
    "x »== 1": '"==" is not allowed in a formula. Use =.',
    "x »=> 1": "Use >=.",
    "x»≥1": "Use >=.",
    "home = »‘own’": "Use straight quotes.",
    "x > »$5": '"$" is not allowed in a formula.',
    "x»::int": '":" is not allowed in a formula.',
    "x > »10k": DIGITS,
    "x > »1_000": DIGITS,
    "x > »1.000.000": DIGITS,
    "x > »0x10": DIGITS,
    "x > »1e100": DIGITS,
    "x > 1»,000": NO_COMMA,
    "x > 0»,5": NO_COMMA,
    "(x > 0»,5)": NO_COMMA,
    "LEAST(x,1»,500)": NO_COMMA,
    "LEAST(x, 0»,5)": NO_COMMA,
    "PAYMENT(10»,500, 12)": NO_COMMA,
    "x IN (1»,500, 2,500)": NO_COMMA,
    "x > 10 »500": NO_OPERATOR,
    "x > ». 5": 'A value is missing before ".".',
    "x »--1": "A formula has no comments",
    "»/* why */ x": "A formula has no comments",
    "home = »'own": "This quote or comment is never closed.",
    "x > (»SELECT 1)": '"SELECT" is not allowed in a formula.',
    "x IN (»select y from t)": '"select" is not allowed in a formula.',
    "x»; y": '";" is not allowed in a formula. Write one expression.',
    "2 * »(x + 1": "This bracket or CASE is never closed.",
    "x + 1»)": '")" has nothing to close.',
    "x »+": 'A value is missing after "+".',
    "LEAST(x, », y)": 'A value is missing before ",".',
    "1 + »end": "If that is a field's name, put it in double quotes.",
    "x »IN 1": "IN takes a list in brackets",
    "a »IS TRUE": "Write IS NULL or IS NOT NULL.",
    "1 < x »< 3": JOIN,
    # sqlglot accepts these, though PostgreSQL refuses them or reads them in another way.
    "x BETWEEN 1 »2": NO_OPERATOR,
    "CASE WHEN a »1 END": NO_OPERATOR,
    "»CASE WHEN x IS NULL -1 END": "with a THEN for each WHEN.",
    "x »NOT NULL": "Here NOT can only start NOT IN or NOT BETWEEN.",
    "x »NOT IS NULL": "Here NOT can only start",
    "home = »+'own'": 'A value is missing before "+".',
    "ABS(»+)": 'A value is missing before "+".',
    "a = b »IS NULL": JOIN,
    "a = b »IS NOT NULL": JOIN,
    "x < y »IS NULL": JOIN,
    "»x BETWEEN 1 AND 2 = a": JOIN,
    "»a = NOT b": JOIN,
    "x * »1000000000000001": SIZE,
    "x * »0.9e-30": SIZE,
    "x + »1e15 * 2": SIZE,
    "ROUND(x, »16)": PLACES,
    "ROUND(x, »0.5)": PLACES,
    "ROUND(x, »y)": PLACES,
    "POWER(x, »12001)": EXPONENT,
    "POWER(x, -»12001)": EXPONENT,
    "PRINCIPAL(x, y, »12001)": EXPONENT,
}


@pytest.mark.parametrize("marked", REFUSED)
def test_a_bad_formula_is_told_what_is_wrong_and_where(marked):
    with pytest.raises(FormulaError) as refusal:
        SCOPE.checked(marked.replace("»", ""))
    assert REFUSED[marked] in str(refusal.value)
    assert str(refusal.value).startswith(f"At character {marked.index('»') + 1}: ")


@pytest.mark.parametrize(
    "text",
    ["x * 1e15", "x * 1e-30", "ROUND(x, -15)", "POWER(x, -12000)", "PAYMENT(x, 0.01, 12000)"],
)
def test_a_number_at_its_limit_is_accepted(text):
    assert evaluation([{"x": 1}])(SCOPE.checked(text)) >= 0


@pytest.mark.parametrize(
    ("write", "most", "message"),
    [
        (lambda n: "ABS(" * n + "x" + ")" * n, limits.FORMULA_NESTING, "nest at most 20 deep"),
        (lambda n: "CASE WHEN a THEN " * n + "x" + " END" * n, 20, "nest at most 20 deep"),
        (lambda n: f"({'+'.join('x' * n)})", limits.FORMULA_DEPTH, "at most 100 operations deep"),
        (lambda n: "- " * (n - 1) + "x", limits.FORMULA_DEPTH, "at most 100 operations deep"),
        (lambda n: f"LEAST({','.join('x' * (n - 1))})", limits.FORMULA_SIZE, "5,000 parts"),
    ],
)
def test_a_formula_may_reach_a_limit_but_not_pass_it(write, most, message):
    formula, given = SCOPE.checked(write(most)), evaluation([{"x": 1, "a": True}])
    assert given(formula) == given.exactly(formula, 0)
    with pytest.raises(FormulaError, match=message):
        SCOPE.checked(write(most + 1))


def test_more_operators_than_the_parser_can_follow_are_refused():
    with pytest.raises(FormulaError, match="at most 100 operations deep"):
        SCOPE.checked("NOT " * 999 + "a")


@pytest.mark.parametrize(("step", "last"), [("{0} + {0}", 10), ("{0} + 1", 49)])
def test_named_values_count_as_written_out(step, last):
    values = {"v0": "x"} | {f"v{n + 1}": step.format(f"v{n}") for n in range(60)}
    name, error = next(iter(SCOPE.with_definitions(values).errors.items()))
    assert (name, "With its names written out" in error) == (f"v{last + 1}", True)


def test_a_cycle_is_named():
    assert SCOPE.with_definitions({"p": "1 + p"}).errors == {
        "p": "At character 5: p depends on itself: it reads p."
    }
    assert SCOPE.with_definitions({"p": "1 + q", "q": "r", "r": "p"}).errors == {
        "p": "At character 5: p depends on itself: it reads q, r, p."
    }


def test_a_policy_may_not_read_a_monitored_field_or_pass_the_length():
    schema = parse_schema(
        {"fields": {"x": {"type": "number"}, "age": {"type": "number", "use": "monitor"}}}
    )

    def refusal(text):
        with pytest.raises(Invalid) as raised:
            parse_policy({"values": {"v": text}}, schema)
        return str(vars(raised.value))

    assert "At character 5: age is monitored, and may never affect" in refusal("x + age")
    assert "Did you mean" not in refusal("x + aged")
    parse_policy({"values": {"v": (longest := "x".ljust(limits.FORMULA_CHARACTERS))}}, schema)
    assert re.search("4,?000", refusal(longest + " "))


SOUP = """x y a home 1 0 .5 1e15 1e-9 'own' '' "x" NULL TRUE + - * / < <= = <> ( ) ( ) , . AND OR
NOT IN BETWEEN IS CASE WHEN THEN ELSE END ABS( LEAST( ROUND( POWER( COALESCE( PAYMENT( FLOOR( ' " ;
-- /* {# % ! [ @ \\ ? é ² \0 \ud800 interval unknown symmetric at filter over within escape N 0x"""


@pytest.mark.slow
def test_any_text_is_refused_or_has_a_value():
    generator, soup, accepted = RandomFormulas(5), SOUP.split(), 0
    given = evaluation(generator.rows(4, generator.everyday))
    for _ in range(examples(4000)):
        if generator.random() < 0.3:
            tokens = generator.choices(soup, k=generator.randint(1, 6))
        else:
            text = generator.choice([generator.number, generator.condition])(2).formula
            tokens = re.findall(r"[\w.]+|'[^']*'+|<>|[<>]=|\S", text)
            for _ in range(generator.randint(1, 2)):
                at = generator.randrange(len(tokens) + 1)
                new = generator.choices(soup, k=generator.randrange(2))
                tokens[at : at + generator.randrange(2)] = new
        text = generator.choice([" ", " ", " ", ""]).join(tokens)
        try:
            formula = SCOPE.checked(text)
        except FormulaError as error:
            assert str(error).startswith("At character"), text
        else:
            assert given(formula).shape == (4,), text
            given.exactly(formula, 0)
            accepted += 1
    assert accepted > 300
