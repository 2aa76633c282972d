"""Writes expressions as one SELECT for an engine, with sqlglot.

The query is a chain of stages. An expression that is read more than once gets a column in an
earlier stage, so the query grows no faster than the expressions do.
"""

import re
from collections import Counter
from collections.abc import Mapping
from functools import cache, reduce
from graphlib import TopologicalSorter
from typing import Any, ClassVar, NamedTuple

from sqlglot import Parser, exp, tokenize

from service.domain.errors import Invalid
from service.domain.formulas.sql_expressions import Cell, Operand, Sql, sql
from service.domain.versions.sql_dialects import DIALECTS

# SQLite's parser has a short stack.
_MOST_NESTING = 8
# PostgreSQL allows 1,664, and SQLite 2,000.
_MOST_COLUMNS = 1_600
# The engines plan a chain by recursion, and PostgreSQL takes many seconds over this one.
_MOST_STAGES = 350
# Java runs a method of over 8,000 bytes about ten times slower. This many nodes stay under that.
_NODES_TO_A_METHOD = 250
# Spark compiles a wider stage in small methods by itself.
_MOST_COMPILED_COLUMNS = 100
_OPERATORS = (exp.Binary, exp.Not, exp.Neg, exp.Predicate)


class _Parser(Parser):
    """Leaves calls as they are. sqlglot would give PostgreSQL forms that SQLite cannot run."""

    FUNCTIONS: ClassVar[dict[str, Any]] = {}
    FUNCTION_PARSERS: ClassVar = {x: Parser.FUNCTION_PARSERS[x] for x in ("CAST", "TRY_CAST")}


class _Written(NamedTuple):
    tree: Any
    # The columns that it reads.
    reads: frozenset[str] = frozenset()
    nesting: int = 0


def select(outputs: Mapping[str, Operand], dialect: str) -> str:
    """Returns a query that gives `external_id` and the outputs, for each row of `applicants`."""
    stages = _Stages(dialect)
    return stages.query({name: sql(DIALECTS[dialect].output, x=x) for name, x in outputs.items()})


class _Stages:
    def __init__(self, dialect: str) -> None:
        self._name, self._dialect = dialect, DIALECTS[dialect]
        self._parsed = cache(self._parse)
        self._written: dict[Sql, _Written] = {}
        # By each column's name: its expression, and the number of its stage.
        self._columns: dict[str, _Written] = {}
        self._stage_of: dict[str, int] = {}
        self._nodes_in_method = 0

    def query(self, outputs: Mapping[str, Sql]) -> str:
        self._write_all([*outputs.values()])
        last = max(self._stage_of.values(), default=1)
        _check("stages", last, _MOST_STAGES)
        results = {name: self._written[x] for name, x in outputs.items()}
        wanted, stages = {name for x in results.values() for name in x.reads}, []
        for number in range(last, 0, -1):
            _check("columns in a stage", len(wanted), _MOST_COLUMNS)
            new = {x: self._columns[x] for x in sorted(wanted) if self._stage_of[x] == number}
            carried = sorted(wanted - new.keys())
            if self._dialect.compiles and len(wanted) < _MOST_COMPILED_COLUMNS:
                new = {name: self._divided(x) for name, x in new.items()}
            source = f"stage_{number - 1}" if number > 1 else "applicants"
            stage = f"{self._projection(carried, new)}\nFROM {source}"
            if self._dialect.merges_stages:
                # An OFFSET would keep stages apart too, but it keeps a filter from the table's
                # index. PostgreSQL still merges a branch that has no WHERE.
                stage += f" WHERE 1 = 1\nUNION ALL SELECT NULL{', NULL' * len(wanted)} WHERE 1 = 0"
            stages.append(f"stage_{number} AS (\n{stage}\n)")
            wanted = {*carried, *(name for x in new.values() for name in x.reads)}
        chain = f"WITH {', '.join(reversed(stages))}\nSELECT * FROM stage_{last}"
        return f"{self._projection([], results)}\nFROM (\n{chain}\n) AS stages\n"

    def _divided(self, column: _Written) -> _Written:
        """Starts a new method at this column, if the last one is long enough."""
        self._nodes_in_method += len([*column.tree.walk()])
        if self._nodes_in_method < _NODES_TO_A_METHOD:
            return column
        self._nodes_in_method, output = 0, self._parsed(self._dialect.output)
        tree = output.transform(lambda x: column.tree if isinstance(x, exp.Column) else x)
        return column._replace(tree=tree)

    def _projection(self, carried: list[str], new: Mapping[str, _Written]) -> str:
        aliases = (exp.alias_(x.tree, name, copy=False).sql(self._name) for name, x in new.items())
        return "SELECT " + ",\n  ".join([", ".join(["external_id", *carried]), *aliases])

    def _parse(self, template: str) -> Any:
        template = self._dialect.templates.get(template, template)
        return _Parser(dialect=self._name).parse(tokenize(template), template)[0]

    def _write_all(self, outputs: list[Sql]) -> None:
        """Uses no recursion, because a decision can be deeper than Python's stack."""
        operands: dict[Sql, list[Sql]] = {}
        waiting = [*outputs]
        while waiting:
            if (node := waiting.pop()) not in operands:
                names = (x.name for x in self._parsed(node.template).find_all(exp.Column))
                operands[node] = [x for n in names if isinstance(x := node.operands[n], Sql)]
                waiting += operands[node]
        readers = Counter(x for own in operands.values() for x in own)
        for node in TopologicalSorter(operands).static_order():
            own = self._write(node)
            is_large = own.nesting > _MOST_NESTING and readers[node]
            if node.name or readers[node] > 1 or is_large:
                # The number keeps names apart, and the underscore keeps them from keywords.
                name = f"_{len(self._columns) + 1}_{node.name[:50]}".rstrip("_")
                self._stage_of[name] = 1 + max(
                    map(self._stage_of.__getitem__, own.reads), default=0
                )
                self._columns[name], own = own, _Written(exp.column(name), frozenset([name]))
            self._written[node] = own

    def _write(self, node: Sql) -> _Written:
        if isinstance(node, Cell):
            # SQLite would take an unknown name in quotes for text, unless it has a table.
            return _Written(exp.column(exp.to_identifier(node.name, quoted=True), "applicants"))
        root, nesting = exp.Paren(this=self._parsed(node.template).copy()), 0
        reads: set[str] = set()
        for place in [*root.find_all(exp.Column)]:
            x = node.operands[place.name]
            own = self._written[x] if isinstance(x, Sql) else _Written(self._literal(x))
            # Only a column can have several readers.
            tree = own.tree.copy() if isinstance(own.tree, exp.Column) else own.tree
            depth = own.nesting + _nesting_of(place)
            if _needs_brackets(tree, place):
                tree, depth = exp.Paren(this=tree), depth + 1
            place.replace(tree)
            reads, nesting = reads | own.reads, max(nesting, depth)
        return _Written(root.this, frozenset(reads), nesting)

    def _literal(self, value: float | str | bool | None) -> Any:
        if value is None or isinstance(value, bool):
            return exp.convert(value)
        if isinstance(value, str):
            # Spark replaces ${name} before it parses a query, even inside quotes.
            pieces: list[Any] = [*map(exp.Literal.string, re.split(r"(?<=\$)(?=\{)", value))]
            return reduce(lambda a, b: exp.DPipe(this=a, expression=b), pieces)
        # Without an exponent, a number is a decimal or an integer. PostgreSQL needs a cast too.
        digits = repr(abs(float(value))).removesuffix(".0")
        number: Any = exp.Literal(this=digits + "e0" * ("e" not in digits), is_string=False)
        number = exp.Neg(this=number) if value < 0 else number
        return exp.cast(number, "DOUBLE") if self._name == "postgres" else number


def _check(what: str, count: int, most: int) -> None:
    if count > most:
        detail = f"As SQL, this version needs {count:,} {what}. The most is {most:,}."
        raise Invalid("too_complex_for_sql", detail)


def _nesting_of(place: Any) -> int:
    """Counts the brackets, calls and cases around a place in a template."""
    count = -1
    while place := place.parent:
        count += isinstance(place, exp.Paren | exp.Anonymous | exp.Cast | exp.Case)
    return count


def _needs_brackets(tree: Any, place: Any) -> bool:
    """sqlglot writes a tree as it stands, whatever the operators' precedence."""
    is_sum = all(isinstance(x, exp.Add | exp.Sub) for x in (tree, place.parent))
    is_operand = all(isinstance(x, _OPERATORS) for x in (tree, place.parent))
    return is_operand and not (is_sum and place.arg_key == "this")
