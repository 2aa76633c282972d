import numpy as np
import orjson
from hypothesis import given
from hypothesis import strategies as st

from service.domain.book.records import canonical
from service.domain.schema.field_texts import text_of, texts_of
from service.domain.schema.matrix import matrix_of, matrix_of_texts
from service.domain.schema.validation import parse_schema

FIELDS = {
    "x10": {"type": "number", "missing_codes": [-1]},
    "x2": {"type": "integer"},
    "class": {"type": "category", "values": ["own", "1"]},
    "at_0": {"type": "boolean"},
}
SCHEMA = parse_schema({"fields": FIELDS, "derived": {"per": {"ratio": ["x10", "x2"]}}})
SIZED = st.builds(lambda x, power: x * 10.0**power, st.floats(-1, 1), st.integers(-20, 15))
VALUES = SIZED | st.text() | st.sampled_from([None, True, False, -1, 1, "own", "1", "\n\u2028"])
ROWS = st.lists(st.dictionaries(st.sampled_from([*FIELDS, "gone"]), VALUES), max_size=4)


@given(ROWS)
def test_fields_are_serialised_as_in_the_last_release(rows):
    """A record with no id is identified by a hash of this text."""
    columns = {name: [canonical(row.get(name)) for row in rows] for name in set().union(*rows)}
    stated = [{name: canonical(x) for name, x in row.items() if x is not None} for row in rows]
    expected = [orjson.dumps(row, option=orjson.OPT_SORT_KEYS).decode() for row in stated]
    assert texts_of(columns, len(rows)) == expected
    assert [text_of(row | {"none": None}) for row in stated] == expected


@given(ROWS)
def test_texts_and_dicts_give_the_same_matrix(rows):
    texts = [orjson.dumps(row).decode() for row in rows]
    np.testing.assert_array_equal(matrix_of_texts(SCHEMA, texts), matrix_of(SCHEMA, rows))
