from contextlib import nullcontext

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from service.console.input_values import (
    as_text,
    read_list,
    read_number,
    read_share,
    read_value,
    share_text,
)
from service.domain.schema.document import FieldSpec
from service.domain.schema.fields import Field
from service.files.cells import BadCell


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("64.000,00 €", 64000),
        ("€4.500", 4500),
        ("4,5", 4.5),
        ("1,234,567", 1234567),
        ("0.125", 0.125),
        ("(12)", -12),
        ("６４", 64),
        ("0", 0),
    ],
)
def test_a_number_is_read_as_the_importer_reads_it(text, number):
    assert read_number(text, "EUR") == number


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("31.000", "Write 31 or 31000"),
        ("50,000", "Write 50 or 50000"),
        ("1.125", "Write 1.1250 or 1125"),
        ("35%", "0.35 or 35"),
        ("64k", "Must be a number"),
        ("n/a", "Must be a number"),
        ("inf", "Must be a number"),
        ("1e999", "Must lie within"),
        ("$5", "another currency"),
    ],
)
def test_an_ambiguous_number_is_refused(text, error):
    with pytest.raises(BadCell, match=error):
        read_number(text, "EUR")


def test_a_share_may_be_a_percentage():
    assert [read_share(x, "USD") for x in ("12,9%", "4.125%")] == [0.129, 0.04125]


@pytest.mark.parametrize(("text", "hint"), [("6.9", "690%"), ("5", "500%"), ("1", "100%")])
def test_a_bare_share_from_1_up_is_asked_about(text, hint):
    with pytest.raises(BadCell, match=f"Do you mean {text}%.*If not, write {hint}"):
        read_share(text, "USD")
    assert read_share(hint, "USD") == float(text)


def test_a_comma_groups_thousands_where_the_currency_is_written_so():
    assert [read_number(x, "USD") for x in ("62,000", "4,5", "0,125")] == [62000, 4.5, 0.125]
    for asked in (("62.000", "USD"), ("62,000", "EUR"), ("1,125", "USD", True)):
        with pytest.raises(BadCell, match="two ways"):
            read_number(*asked)


NUMBERS = st.floats(-1e15, 1e15) | st.builds(
    "{}e{}".format, st.integers(-99_999, 99_999), st.integers(-20, 9)
).map(float)


@settings(max_examples=500)
@given(NUMBERS, st.sampled_from(["USD", "EUR", "KWD", "JPY"]))
@example(0.00005, "USD")
@example(1.125e-50, "USD")
def test_a_number_that_a_control_shows_reads_back_the_same(number, currency):
    assert read_number(as_text(number), currency) == number
    assert read_share(share_text(number), currency) == number
    items = read_list(as_text([number, 2]), of_numbers=True)
    assert [read_number(x, currency) for x in items] == [number, 2]


@given(st.lists(st.text(' ;,"ab', min_size=1).map(str.strip).filter(bool), min_size=1))
def test_a_list_that_a_control_shows_reads_back_the_same(items):
    assert read_list(as_text(items)) == items


@pytest.mark.parametrize(("percent", "value"), [("points", 35), ("fraction", 0.35)])
def test_a_percentage_in_a_field_follows_its_scale(percent, value):
    field = Field("dti", FieldSpec("number", percent=percent))
    assert (read_value("35%", field, "USD"), read_value("1.1", field, "USD")) == (value, 1.1)
    with (
        pytest.raises(BadCell, match="Do you mean 45%") if percent == "fraction" else nullcontext()
    ):
        assert read_value("45", field, "USD") == 45
