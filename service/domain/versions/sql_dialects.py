"""What differs between the SQL engines, beyond the spelling that sqlglot knows."""

from collections.abc import Mapping
from typing import NamedTuple

from service.domain.formulas.sql_expressions import NEAREST


class Dialect(NamedTuple):
    # Reads `cell` as a number. `word` is its text. NULL if it `is_blank`, or else `unreadable`.
    number: str
    # Stops a filter on an output from being pushed into the stages. A planner would replace each
    # column in that filter with its expression, stage after stage, and grow it exponentially.
    output: str
    # Whether the planner merges stages, and so writes an expression out wherever it is read.
    merges_stages: bool = False
    # Whether it compiles the whole query into one Java method, unless an `output` divides it.
    compiles: bool = False
    # The templates that this engine needs in another form.
    templates: Mapping[str, str] = {}


# PostgreSQL raises an error on a bad number, and SQLite casts any text. SQLite has no regular
# expressions, and must run what is written for PostgreSQL. The last test reads a 4-byte float
# through its text, as 0.1, and an 8-byte one directly, because SQLite's text drops digits.
_CHECKED_NUMBER = """CASE WHEN is_blank THEN NULL
    WHEN RTRIM(LTRIM(LTRIM(word, '+-'), '0123456789.'), '0123456789') NOT IN ('', 'e', 'e+', 'e-')
        OR SUBSTR(LTRIM(word, '+-.'), 1, 1) IN ('', 'e') OR SUBSTR(word, 2, 1) IN ('+', '-')
        OR RTRIM(word, 'e+-') <> word OR word LIKE '%.%.%' OR word LIKE '%e_____%'
        OR LENGTH(word) > 1000 THEN unreadable
    WHEN ABS(CAST(word AS DECIMAL) + 0.0) > 1e16 THEN unreadable
    WHEN ABS(CAST(word AS DECIMAL) + 0.0) < 4e-324 THEN 0
    WHEN CAST(CAST(cell AS DOUBLE) AS TEXT) = word THEN CAST(cell AS DOUBLE)
    ELSE CAST(word AS DOUBLE) END"""
# The planner settles TYPEOF, so that a column of these types never goes through text.
_TRIED_NUMBER = """CASE
    WHEN LOWER(TYPEOF(cell)) IN ('double', 'bigint', 'integer', 'int', 'smallint', 'tinyint') THEN
        CASE WHEN ABS(TRY_CAST(cell AS DOUBLE)) > unreadable THEN unreadable
        ELSE TRY_CAST(cell AS DOUBLE) END
    WHEN is_blank THEN NULL
    WHEN word RLIKE '^[+-]?[0-9.]+(e[+-]?[0-9]+)?$' AND ABS(TRY_CAST(word AS DOUBLE)) < unreadable
    THEN TRY_CAST(word AS DOUBLE) ELSE unreadable END"""

DEFAULT_DIALECT = "postgres"
DIALECTS = {
    "postgres": Dialect(_CHECKED_NUMBER, "(SELECT x)", merges_stages=True),
    "sqlite": Dialect(_CHECKED_NUMBER, "(SELECT x)", merges_stages=True),
    "duckdb": Dialect(_TRIED_NUMBER, "UNNEST(LIST_VALUE(x))"),
    # Spark's ROUND goes through a decimal, which is slow.
    "spark": Dialect(
        _TRIED_NUMBER, "EXPLODE(ARRAY(x))", compiles=True, templates={NEAREST: "RINT(x)"}
    ),
}
