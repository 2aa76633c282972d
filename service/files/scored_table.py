"""Writes a scored file: each row of the input, and then its decision."""

from collections.abc import Container, Iterable, Iterator, Sequence

import msgspec
import orjson

from service.domain.decisioning.prediction import Prediction
from service.domain.schema.fields import IDS, Schema
from service.files.columns import values_of
from service.files.decision_table import (
    DECISION_COLUMNS,
    LATER_COLUMNS,
    QUALIFIERS,
    RISK_COLUMNS,
    DecisionColumn,
    page_of,
)
from service.files.reader import Reader, Rows
from service.files.writer import OutputColumn, TableFormat, copied_columns, type_of, write_table

ScoredRows = Iterable[tuple[Rows, list[Prediction]]]
_ADDED = (*DECISION_COLUMNS, "id")


def _headers(reader: Reader) -> list[str]:
    return [f"input_{x}" if x in (*_ADDED, "created_at") else x for x in reader.table.headers]


def _output_name(taken: Container[str], name: str) -> str:
    """Many lenders have a column of their own called grade, which must come back as it was."""
    is_added = name in (*RISK_COLUMNS, *QUALIFIERS, *LATER_COLUMNS, "values")
    return f"output_{name}" if is_added and name in taken else name


def as_table(
    reader: Reader,
    schema: Schema,
    added: Sequence[DecisionColumn],
    decided: ScoredRows,
    form: TableFormat,
) -> Iterator[bytes]:
    """Cells are copied as they were. If only the output has types, a field gets its values."""
    headers, is_typed = _headers(reader), form == "parquet" and not reader.table.types
    read = {at: name for name, at in reader.places.items() if is_typed and name not in IDS}
    columns = [
        x._replace(
            name=headers[at], type=type_of(schema.fields[read[at]]) if at in read else x.type
        )
        for at, x in enumerate(copied_columns(reader.table))
    ]
    columns += [OutputColumn(_output_name(headers, x.name), x.type) for x in added]
    pages = (
        [
            *(
                rows.column(read[at]) if at in read else rows.chunk.columns[at]
                for at in range(len(headers))
            ),
            *page_of(added, predictions),
        ]
        for rows, predictions in decided
    )
    return write_table(columns, pages, form)


def as_objects(reader: Reader, decided: ScoredRows) -> Iterator[bytes]:
    """Yields each row as JSON under the schema's names. Unread columns are left as they were."""
    headers, places = _headers(reader), reader.places.values()
    for rows, predictions in decided:
        unread = {
            at: values_of(rows.chunk.columns[at])
            for at, name in enumerate(headers)
            if name and at not in places
        }
        read = {f"input_{x}" if x in _ADDED else x: rows.column(x) for x in rows.values}
        for index, (prediction, size) in enumerate(zip(predictions, rows.chunk.sizes, strict=True)):
            own = {headers[at]: cells[index] for at, cells in unread.items() if at < size}
            own |= {name: values[index] for name, values in read.items()}
            decision = msgspec.to_builtins(prediction)
            added = {_output_name(own, name): x for name, x in decision.items()}
            yield orjson.dumps(own | added, default=str)
