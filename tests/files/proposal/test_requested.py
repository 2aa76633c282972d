import json

import pytest

from service.domain.errors import Invalid
from tests.support.tables import AMOUNTS, APPROVED, INCOMES, as_csv, drawn, either

DECIDED = {"approved": either(APPROVED, "Y", "N")}
BOOK = DECIDED | {"income": INCOMES, "Loan amount": AMOUNTS}


def offered(advice):
    return [x.value for x in advice if x.option == "requested"]


def test_the_one_amount_asked_for_is_taken(propose):
    found = propose(BOOK)
    assert (found.requested, offered(found.advice)) == ("loan_amount", [])
    assert any(x.startswith('No line will exceed "Loan amount"') for x in found.notes)


def test_a_granted_or_skipped_amount_is_not_taken(propose):
    assert propose(BOOK | {"Loan amount": either(APPROVED, AMOUNTS, 0)}).requested is None
    assert propose(BOOK, line="Loan amount").requested is None
    assert propose(BOOK, skip=("Loan amount",)).requested is None


def test_of_two_amounts_the_user_chooses(propose):
    found = propose(both := BOOK | {"Amount requested": AMOUNTS + 50})
    assert (found.requested, offered(found.advice)) == (None, ["Loan amount", "Amount requested"])
    assert propose(both, requested="Amount requested").requested == "amount_requested"


@pytest.mark.parametrize("header", ["xq", "Credit limit", "Product code", "credit_line"])
def test_a_named_column_is_a_numeric_field_whatever_its_header(propose, header):
    found = propose(DECIDED | {header: drawn(500, 1000, 2000)}, requested=header)
    assert found.fields[found.requested].items() >= {"type": "number", "min": 0}.items()
    assert "unconfirmed" not in found.fields[found.requested]
    assert not any("will not import" in note for note in found.notes)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"requested": "sum"}, "does not name exactly one"),
        ({"requested": "home"}, "holds no amounts"),
        ({"requested": "flag"}, "holds no amounts"),
        ({"requested": "empty"}, "cannot be the amount requested"),
        ({"requested": "age"}, "protected trait"),
        ({"requested": "income", "line": "income"}, "named twice"),
        ({"requested": "income", "skip": ("income",)}, "named twice"),
    ],
)
def test_an_unusable_column_is_refused(propose, options, words):
    columns = {"home": drawn("own", "rent"), "flag": drawn(0, 1), "age": drawn(20, 30, 40)}
    with pytest.raises(Invalid, match=words):
        propose(BOOK | columns | {"empty": drawn("")}, **options)


def test_a_stored_books_choice_is_kept_and_a_change_is_listed(new_api):
    api, text = new_api(), as_csv(BOOK | {"xq": AMOUNTS + 1, "age": drawn(20, 30, 40)})

    def infer(query="", status=200):
        return api.post(f"/v1/schema/infer?{query}", None, status, content=text)

    first = infer("requested=income&skip=xq")["schema"]
    first["fields"]["income"]["immutable"] = True
    api.put("/v1/schema", first)
    api.upload(text)
    assert infer()["schema"] == first
    for query, name in (("requested=xq", "xq"), ("requested=Loan amount", "loan_amount")):
        found = infer(query)
        assert found["schema"]["requested"] == name
        assert f"Change: {name} now holds the amount requested." in found["notes"]
    assert "not a numeric field" in infer("requested=age", 422)["detail"]
    dropped = infer("skip=income")
    assert "requested" not in dropped["schema"]
    assert "Change: no field now holds the amount requested." in dropped["notes"]
    assert "Loan amount" in [x["value"] for x in dropped["advice"] if x["option"] == "requested"]


def test_the_command_names_the_column(command):
    printed = command("schema infer - --requested income --json", input=as_csv(BOOK)).stdout
    assert json.loads(printed)["requested"] == "income"
