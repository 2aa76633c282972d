import json

import pytest

from tests.support import books, tables
from tests.support.visitor import Visitor

SAVE, SHOW = "Save the fields", "Show the changes"
AWKWARD = {
    "fields": {
        "home": {"type": "category", "values": ["a; b", ' "c" ', "d\ne"], "use": "score"},
        "debt": {"type": "number", "min": 1.125, "required": True, "missing_codes": [-1]},
        "age": {"type": "integer", "use": "rules", "monitor": True, "groups": [25, 62]},
        "pay": {"type": "number", "features": [], "label": " Pay\n", "missing_codes": ["7"]},
    },
    "derived": {"burden": {"ratio": ["debt", "pay"], "reason": "Too much"}},
    "columns": {
        "Home\ntype": {"field": "home", "values": {"x = y": "a; b", "": None, '"': "d\ne"}},
        "HOME 2": "home",
        "": None,
        "Status": {"field": "approved", "values": {"1": True, "3": False}},
    },
}


def row_of(page, button, name):
    [row] = [k for k, x in page.values(button).items() if k.endswith(".name") and x == name][:1]
    return row.removesuffix("name")


def edited(page, button, name, **cells):
    return page.press(button, {row_of(page, button, name) + k: x for k, x in cells.items()})


def imported(api, page, values=()):
    job = page.press("Import", values).url.path.removeprefix("/jobs/")
    return api.finished({"id": job})["result"]


@pytest.mark.parametrize("name", ["awkward", *books.NAMES])
def test_one_edit_changes_nothing_else(new_api, name):
    api, schema = new_api(), AWKWARD if name == "awkward" else books.schema_of(name)
    api.put("/v1/schema", schema)
    field = next(iter(schema["fields"]))
    edited(Visitor(api).open("/data/fields").press(SHOW), SAVE, field, reason="New")
    expected = schema | {
        "fields": schema["fields"] | {field: schema["fields"][field] | {"reason": "New"}}
    }
    stored = api.get("/v1/schema")
    assert (stored, list(stored["fields"])) == (expected, list(schema["fields"]))


def test_a_line_added_to_a_value_map_keeps_its_awkward_ones(new_api):
    api = new_api()
    api.put("/v1/schema", AWKWARD)
    page = Visitor(api).open("/data/fields")
    edited(page, SAVE, "home", map=page.values(SAVE)["row.0.map"] + "\r\nnew = a; b")
    old = AWKWARD["columns"]["Home\ntype"]["values"]
    assert api.get("/v1/schema")["columns"]["Home\ntype"]["values"] == old | {"new": "a; b"}


def test_fields_are_added_and_removed_without_json(lender, admin):
    page = admin.open("/data/fields")
    new = row_of(page, SHOW, "")
    cells = {"role": "ratio", "name": "burden", "operands": "current_debt; annual_income"}
    page = page.press(SHOW, {new + key: x for key, x in cells.items()})
    new = row_of(page, SHOW, "")
    cells = {"role": "field", "name": "home", "header": "Tenure", "type": "category"}
    cells |= {"values": "own; rent", "required": "on", "map": "O = own\r\nR = Rent\r\n? ="}
    page = page.press(SHOW, {new + key: x for key, x in cells.items()})
    page = edited(page, SAVE, "age", role="")
    assert ("Stored records have age" in page.text, lender.get("/v1/schema")) == (
        True,
        books.DEFAULT_SCHEMA,
    )
    page.press(SAVE)
    stored = lender.get("/v1/schema")
    assert list(stored["fields"])[-2:] == ["current_debt", "home"]
    assert stored["fields"]["home"] == {
        "type": "category",
        "values": ["own", "rent"],
        "required": False,
    }
    assert stored["derived"] == {"burden": {"ratio": ["current_debt", "annual_income"]}}
    assert stored["columns"] == {
        "Tenure": {"field": "home", "values": {"O": "own", "R": "rent", "?": None}}
    }


@pytest.mark.parametrize(
    ("cells", "control", "fault"),
    [
        ({"max": "1.000"}, "max", "Write 1 or 1000"),
        ({"max": "-1"}, "min", "least value is above its greatest"),
        ({"features": "cubic"}, "features", "is no feature"),
        ({"type": "category", "min": ""}, "values", "needs its values"),
        ({"role": "ratio", "operands": "age, years_in_job"}, "operands", "Name two"),
        ({"map": "high"}, "map", "cell = value"),
        ({"map": "none = -5"}, "map", "Must be at least 0"),
        ({"name": "age"}, None, "Another row has this name"),
        ({"role": "approved"}, "header", "Give the header"),
    ],
)
def test_a_fault_stands_in_its_row(admin, cells, control, fault):
    page = admin.open("/data/fields")
    row = row_of(page, SAVE, "current_debt")
    [(name, found)] = page.press(SAVE, {row + key: x for key, x in cells.items()}).faults.items()
    assert (name, fault in found) == (row + control if control else "row.4.name", True)


def test_a_schema_can_still_be_pasted(new_api):
    api = new_api()
    page = Visitor(api).open("/data/fields").press(SAVE, {"schema": "{"})
    assert list(page.faults) == ["schema"]
    page.press(SAVE, {"schema": json.dumps(AWKWARD)})
    assert api.get("/v1/schema") == AWKWARD


def test_a_corrected_schema_outlasts_proposals_and_corrections_merge(api):
    admin, asked = Visitor(api), tables.AMOUNTS + 7
    book = {
        "id": range(tables.ROWS),
        "income": tables.INCOMES,
        "Credit limit": asked,
        "Final": tables.AMOUNTS,
    }
    book |= {"Decision": tables.either(tables.APPROVED, "Approved", "Declined")}
    page = admin.upload(tables.as_csv(book))
    page = page.press("Import", {"row.2.role": "skip", "row.3.role": "credit_line"})
    assert "Nothing is imported yet" in page.text
    imported(api, page.press("Propose a schema from the file"))
    corrected, records = api.get("/v1/schema"), api.stored()
    assert (
        corrected["columns"] | {"Credit limit": None, "Final": "credit_line"}
        == corrected["columns"]
    )

    page = admin.upload(tables.as_csv(book | {"Cards": tables.drawn(*range(9))}))
    page = page.press("Propose a schema from the file")
    assert "Stored Would become Field cards" in page.text
    imported(api, page)
    extended = api.get("/v1/schema")
    assert extended == corrected | {
        "fields": corrected["fields"] | {"cards": extended["fields"]["cards"]}
    }

    page = admin.upload("id,income\n3,12345\n")
    assert "0 created, 1 updated" in page.text
    imported(api, page)
    for before, after in zip(records, api.stored(), strict=True):
        assert all(before[name] == after[name] for name in ("approved", "credit_line"))
    assert api.everything("/v1/applicants", external_id="3")[0]["income"] == 12345


def test_advice_on_a_file_names_the_controls(admin):
    page = admin.upload("external_id,annual_income\n1,31.000\n")
    assert (
        "Set “Decimal mark” to “Point” to read it as 31.000 or “Comma” to read it as 31000."
        in page.text
    )


def test_what_is_said_of_a_column_and_the_table_never_differ_in_silence(new_api):
    api, risk = new_api(), tables.either(tables.DEFAULTED, 0, 1)
    page = Visitor(api).upload(tables.as_csv({"income": tables.INCOMES, "rating": risk}))
    assert "Your corrections" not in page.text
    page = page.press("Check again", {"row.1.role": "defaulted"})
    page = page.press("Check again", {"defaulted": "rating=0"})
    clash = page.press("Propose a schema from the file", {"row.1.role": "skip"})
    assert list(clash.faults) == ["defaulted"]
    imported(api, page)
    assert sum(x["defaulted"] for x in api.everything("/v1/outcomes")) == tables.DEFAULTED.sum()


def test_the_fields_stay_as_they_are_while_an_import_waits(lender, admin):
    admin.upload("external_id,age\nR0-1,40\n").press("Import")
    page = edited(admin.open("/data/fields"), SAVE, "age", label="Years")
    assert ("An import has yet to end" in page.text, lender.get("/v1/schema")) == (
        True,
        books.DEFAULT_SCHEMA,
    )


def test_a_row_that_says_approved_is_not_taken_for_the_header(admin):
    page = admin.upload("Ref,Pay,Result\n1,500,Approved\n2,300,Declined\n")
    assert 'does not know these columns: "Ref", "Pay", "Result"' in page.text
