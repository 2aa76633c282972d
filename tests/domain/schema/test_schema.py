import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from service.domain.errors import Invalid
from service.domain.schema.applicants import ApplicantReader
from service.domain.schema.columns import Columns
from service.domain.schema.matrix import matrix_of
from service.domain.schema.validation import parse_schema

NUMBER = {"type": "number"}
FIELDS = {
    "income": {"type": "number", "min": 0, "max": 100},
    "count": {"type": "integer", "min": 0, "required": False, "missing_codes": [-999]},
    "home": {"type": "category", "values": ["own", "rent"]},
    "vip": {"type": "boolean", "required": False},
}
SCHEMA = parse_schema({"fields": FIELDS, "derived": {"per": {"ratio": ["income", "count"]}}})
READER = ApplicantReader(SCHEMA, parse_schema({"fields": FIELDS | {"later": NUMBER}}))
GOOD = {"income": 5, "count": 3, "home": "own", "vip": True}
VALUES = [None, True, False, 0, 1, 3.0, 3.5, -1, -999, 101, 1e300, "3", "own", "", "a\0", [], {}]


@settings(max_examples=600)
@given(
    st.dictionaries(
        st.sampled_from([*GOOD, "later", "external_id", "per"]), st.sampled_from(VALUES), max_size=2
    ),
    st.sets(st.sampled_from(list(GOOD)), max_size=1),
)
@pytest.mark.slow
def test_the_check_by_column_agrees_with_marshmallow(changed, dropped):
    row = {name: x for name, x in (GOOD | changed).items() if name not in dropped}
    quick = READER.by_column([GOOD, row])
    assert (quick is None) == bool(READER.validation_schema.validate(row))
    as_tensors = READER.by_column(Columns({name: [x, x] for name, x in row.items()}))
    assert (as_tensors is None) == (quick is None)
    if quick is not None:
        np.testing.assert_array_equal(quick, matrix_of(SCHEMA, [GOOD, row]))
        np.testing.assert_array_equal(as_tensors, quick[[1, 1]])


def test_a_count_is_a_whole_json_number():
    assert READER.read([GOOD | {"count": 3.0}]).tolist() == READER.read([GOOD]).tolist()
    for count in (3.5, True, "3"):
        with pytest.raises(Invalid, match="count: Must be a"):
            READER.read([GOOD | {"count": count}], single=True)


def test_an_unknown_category_gets_the_list_of_values():
    with pytest.raises(Invalid, match='one of "own", "rent", not "boat"'):
        READER.read([GOOD | {"home": "boat"}], single=True)


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ([], "Must be a JSON object"),
        ({"fields": {}}, "1 to 500 fields"),
        ({"fields": {f"f{n}": NUMBER for n in range(501)}}, "1 to 500 fields"),
        ({"fields": {"Income": NUMBER}}, "starts with a letter"),
        ({"fields": {"approved": NUMBER}}, "reserved"),
        ({"fields": {"a": NUMBER | {"features": ["^11"]}}}, "is not a feature"),
        ({"fields": {"a": NUMBER | {"min": 2, "max": 1}}}, "least value is above"),
        ({"fields": {"a": NUMBER | {"requried": False}}}, "Did you mean required"),
        ({"fields": {"a": {"type": "category"}}}, "needs its values"),
        ({"fields": {"a": {"type": "category", "values": list(map(str, range(5001)))}}}, "5000"),
        ({"fields": {"a": NUMBER}, "derived": {"d": {"ratio": ["a", "b"]}}}, "not a numeric"),
        (
            {
                "fields": {"a": NUMBER | {"use": "monitor"}},
                "derived": {"d": {"product": ["a", "a"]}},
            },
            "is monitored",
        ),
    ],
)
def test_a_bad_schema_is_refused_with_its_cause(document, words):
    with pytest.raises(Invalid, match=words):
        parse_schema(document)
