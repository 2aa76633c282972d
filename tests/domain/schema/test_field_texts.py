import numpy as np
import orjson
from hypothesis import given
from hypothesis import strategies as st

from service.domain.book.records import canonical
from service.domain.schema.field_texts import text_of
from service.domain.schema.matrix import matrix_of, matrix_of_texts
from service.domain.schema.validation import parse_schema
from service.files.columns import json_objects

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


NUMBERS = (
    st.none() | SIZED | st.integers(-(10**15), 10**15) | st.decimals(0, 99, places=2).map(float)
)
TYPED = {
    "x10": NUMBERS,
    "x2": NUMBERS,
    "class": st.none() | st.text(),
    "at_0": st.none() | st.booleans(),
}


@given(
    st.lists(st.fixed_dictionaries(TYPED), min_size=1, max_size=4),
    st.sets(st.sampled_from([*TYPED])),
)
def test_fields_are_serialised_as_in_the_last_release(rows, names):
    """A record with no id is identified by a hash of this text."""
    columns = {
        x: np.array([row[x] for row in rows], float if x[0] == "x" else object) for x in names
    }
    stated = [{x: canonical(row[x]) for x in names if row[x] is not None} for row in rows]
    expected = [orjson.dumps(row, option=orjson.OPT_SORT_KEYS).decode() for row in stated]
    assert json_objects(columns, len(rows)).to_pylist() == expected
    assert [text_of(row | {"none": None}) for row in stated] == expected


@given(ROWS)
def test_texts_and_dicts_give_the_same_matrix(rows):
    texts = [orjson.dumps(row).decode() for row in rows]
    np.testing.assert_array_equal(matrix_of_texts(SCHEMA, texts), matrix_of(SCHEMA, rows))
