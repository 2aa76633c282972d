import pytest

from service.domain.errors import Invalid
from service.domain.schema.validation import parse_schema
from tests.support.books import small_book

SCHEMA = {
    "fields": {
        "income": {"type": "number", "missing_codes": ["Exempt", -1]},
        "children": {"type": "integer", "required": False},
    },
    "columns": {
        "deny": {"field": "approved", "values": {"yes": False, "no": True}},
        "defaulted": {"field": "defaulted", "values": {"0": True, "1": False, "Current": None}},
        "Kids": {"field": "children", "values": {"0": 0, "3+": 3}},
    },
}
FILE = "external_id,income,DENY,defaulted,Kids\nA,5, No ,0.0,3+\nB,EXEMPT,YES,,0\nC,7,no,current,\n"
STORED = [
    {"external_id": "A", "income": 5, "approved": True, "defaulted": True, "children": 3},
    {"external_id": "B", "approved": False, "children": 0},
    {"external_id": "C", "income": 7, "approved": True},
]


def test_values_are_translated_once_and_an_export_is_not_translated_again(api):
    assert api.put("/v1/schema", SCHEMA) == api.get("/v1/schema") == SCHEMA
    api.upload(FILE)
    assert api.stored() == STORED
    assert api.upload(api.get("/v1/applicants?format=csv"))["unchanged"] == 3
    for unlisted in ("maybe", "true", "unknown"):
        refusal = api.upload(FILE.replace("YES", unlisted), status=422)["detail"]
        assert (
            'DENY: Must be one of "yes", "no", which this column\'s value map lists. (row 3'
            in refusal
        )


def test_outcomes_use_the_map_and_pass_over_loans_that_have_none_yet(new_api):
    api = new_api()
    api.put("/v1/schema", SCHEMA)
    api.upload(FILE)
    result = api.upload_outcomes("external_id,defaulted\nA,1\nC,Current\n", "correct=true")
    assert api.outcomes() == {"A": (False, None)}
    assert "Rows left out because they give no outcome yet: 1." in result["notes"]
    api.upload_outcomes("external_id,defaulted\nC,\n", status=422)


def test_a_text_code_is_missing_in_a_request_and_travels_with_a_version(new_api):
    api, other = new_api(), new_api()
    schema = api.get("/v1/schema") | {"columns": {"deny": SCHEMA["columns"]["deny"]}}
    schema["fields"]["current_debt"]["missing_codes"] = ["Exempt"]
    api.put("/v1/schema", schema)
    book = small_book()
    api.post("/v1/applicants", [book[0] | {"current_debt": "exempt"}, *book[1:]], 201)
    assert "current_debt" not in api.stored()[0]
    api.retrain()
    other.post("/v1/admin/models/import", api.get("/v1/models/1/export"), 201)
    applicant = {"annual_income": 50_000, "years_in_residence": 3, "years_in_job": 2}
    coded = other.predict(applicant | {"current_debt": "Exempt"}, "version=1")
    assert coded["approval_score"] == api.predict(applicant)["approval_score"]
    assert other.get(f"/v1/predictions/{coded['id']}/replay")["matches"]
    api.predict(applicant | {"current_debt": "lots"}, status=422)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"field": "approved", "values": {"a": "yes"}}, "Must be true or false"),
        ({"field": "approved", "values": {"a": True, " A": False}}, "two meanings"),
        ({"field": "children", "values": {"a": 1.5}}, "whole number"),
        ({"field": "children", "values": {"a": [1]}}, "single value"),
        ({"field": "external_id", "values": {"a": "b"}}, "takes no values"),
        ({"field": "nothing", "values": {"a": 1}}, "is not a field"),
        ({"field": "approved"}, "values"),
    ],
)
def test_a_map_that_cannot_work_is_refused(entry, words):
    with pytest.raises(Invalid, match=words):
        parse_schema(SCHEMA | {"columns": {"x": entry}})
