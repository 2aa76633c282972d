import json

import pandas as pd
import pytest

from service.domain import clock
from tests.support import books, tables
from tests.support.visitor import Page, Visitor

SAVE, SHOW = "Save the fields", "Show the changes"
AWKWARD = {
    "fields": {
        "home": {"type": "category", "values": ["a; b", ' "c" ', "d\ne"], "use": "score"},
        "debt": {"type": "number", "min": 1.125, "required": True, "missing_codes": [-1]},
        "age": {"type": "integer", "use": "rules", "monitor": True, "groups": [25, 62]},
        "born_here": {"type": "boolean", "immutable": True},
        "pay": {"type": "number", "features": [], "label": " Pay\n", "missing_codes": ["7"]},
    },
    "derived": {"burden": {"ratio": ["debt", "pay"], "reason": "Too much"}},
    "requested": "debt",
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


def edited(page, button, name, /, **cells):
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
    ("cells", "control", "error"),
    [
        ({"max": "1.000"}, "max", "Write 1 or 1000"),
        ({"max": "-1"}, "min", "least value is above its greatest"),
        ({"features": "cubic"}, "features", "is not a feature"),
        ({"type": "category", "min": ""}, "values", "needs its values"),
        ({"role": "ratio", "operands": "age, years_in_job"}, "operands", "Name two"),
        ({"map": "high"}, "map", "cell = value"),
        ({"map": "none = -5"}, "map", "Must be at least 0"),
        ({"name": "debt"}, "name", "would not follow a new name"),
        ({"percent": "points", "type": "boolean"}, "percent", "takes no percent"),
        ({"role": "approved"}, "header", "Give the header"),
        ({"groups": "25"}, "groups", "Only a monitored field"),
        ({"role": "ratio", "operands": "years_in_job; pay"}, "operands", "not a numeric field"),
        ({"role": "alias", "name": "owed", "header": "Owed"}, "name", "is not a field"),
    ],
)
def test_an_error_stands_in_its_row(admin, cells, control, error):
    page = admin.open("/data/fields")
    row = row_of(page, SAVE, "current_debt")
    [(name, found)] = page.press(SAVE, {row + key: x for key, x in cells.items()}).errors.items()
    assert (name, error in found) == (row + control, True)


def test_the_amount_requested_is_chosen_and_follows_its_row(new_api):
    api = new_api()
    fields = Visitor(api).open

    fields("/data/fields").press(SAVE, {"requested": "current_debt"})
    edited(fields("/data/fields"), SAVE, "current_debt", name="asked", immutable="on")
    stored = api.get("/v1/schema")
    assert (stored["requested"], stored["fields"]["asked"]["immutable"]) == ("asked", True)
    page = edited(fields("/data/fields"), SAVE, "asked", use="monitor")
    assert list(page.errors) == ["requested"]
    edited(fields("/data/fields"), SAVE, "asked", role="")
    assert "requested" not in api.get("/v1/schema")


def test_a_colleagues_amount_requested_is_merged(lender, admin):
    mine, rival, theirs = (admin.open("/data/fields") for _ in "abc")
    theirs.press(SAVE, {"requested": "current_debt"})
    clash = rival.press(SAVE, {"requested": "annual_income"})
    assert "Amount requested current_debt annual_income" in clash.text
    edited(mine, SAVE, "years_in_job", immutable="on").press(SAVE)
    stored = lender.get("/v1/schema")
    assert stored["requested"] == "current_debt"
    assert stored["fields"]["years_in_job"]["immutable"]


def test_an_upload_keeps_the_proposed_amount_requested(new_api):
    api = new_api()
    book = {"income": tables.INCOMES, "Loan amount": tables.AMOUNTS, "approved": tables.APPROVED}
    imported(api, Visitor(api).upload(tables.as_csv(book)))
    assert api.get("/v1/schema")["requested"] == "loan_amount"


def test_a_first_upload_leaves_a_nested_column_out(new_api):
    api = new_api()
    book = {"income": tables.INCOMES, "approved": tables.APPROVED}
    content = pd.DataFrame(book | {"tags": [["a"]] * len(tables.INCOMES)}).to_parquet()
    imported(api, Visitor(api).upload(content))
    assert list(api.get("/v1/schema")["fields"]) == ["income"]


def test_a_schema_can_still_be_pasted(new_api):
    api = new_api()
    page = Visitor(api).open("/data/fields").press(SAVE, {"schema": "{"})
    assert list(page.errors) == ["schema"]
    page.press(SAVE, {"schema": json.dumps(AWKWARD)})
    assert api.get("/v1/schema") == AWKWARD


@pytest.mark.slow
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
    assert "To read it as 31.000, set “Decimal mark” to “Point”." in page.text
    assert "To read it as 31000, set “Decimal mark” to “Comma”." in page.text


def test_what_is_said_of_a_column_and_the_table_never_differ_in_silence(new_api):
    api, risk = new_api(), tables.either(tables.DEFAULTED, 0, 1)
    page = Visitor(api).upload(tables.as_csv({"income": tables.INCOMES, "rating": risk}))
    assert "Your corrections" not in page.text
    page = page.press("Check again", {"row.1.role": "defaulted"})
    page = page.press("Check again", {"defaulted": "rating=0"})
    clash = page.press("Propose a schema from the file", {"row.1.role": "skip"})
    assert list(clash.errors) == ["defaulted"]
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


def test_a_guess_is_confirmed_with_one_click_and_its_notes_last(new_api):
    api = new_api()
    book = {"income": tables.INCOMES, "xx": tables.drawn(1, 2, 3), "approved": tables.APPROVED}
    page = Visitor(api).upload(tables.as_csv(book)).press("Check again", {"row.1.type": "category"})
    assert '"xx" is scored, but unconfirmed' in page.press("Check again").text
    assert "No column was found for: the credit line, the outcome." in page.text
    assert "--" not in page.text and "`" not in page.text
    imported(api, page)
    wanted = {"type": "category", "values": ["1", "2", "3"]}
    assert api.get("/v1/schema")["fields"]["xx"] == wanted | {"unconfirmed": True}
    assert "are confirmed" in Visitor(api).open("/data").press("Confirm these fields").text
    assert api.get("/v1/schema")["fields"]["xx"] == wanted


def test_the_preview_asks_before_erasing_and_refuses_what_the_import_would(lender, admin):
    before = lender.stored()[0]
    page = admin.upload(f"external_id,approved,years_in_job\n{before['external_id']},,2\n")
    assert "erases stored values" in page.text and "Preview of" in page.text
    assert list(page.press("Import").errors) == ["yes"]
    retyped = page.press("Check again", {"row.2.type": "category"})
    assert ("Stored values contradict" in retyped.text, "Preview of" in retyped.text) == (
        True,
        False,
    )
    imported(lender, page, {"yes": "on"})
    del before["approved"]
    assert lender.stored()[0] == before | {"years_in_job": 2}


def test_bad_rows_name_the_controls(admin):
    page = admin.upload("external_id,current_debt\nR0-1,5%\nR0-2,5\n")
    assert "earlier values go up to" in page.text and "--" not in page.text
    page = page.press("Check again", {"percent": "fraction"})
    assert "mixes percentages" in page.text and "--" not in page.text


def test_outcomes_in_words_get_a_value_map_on_their_page(lender, admin):
    ids = [record["external_id"] for record in lender.stored()[:3]]
    rows = zip(ids, ("Charged Off", "Current", "Sold"), strict=True)
    tape = "external_id,defaulted\n" + "".join(f"{x},{status}\n" for x, status in rows)
    form = admin.open("/data").values("Check the outcomes")
    page = Page(
        admin.http, admin.http.post("/data/uploads", data=form, files={"file": tape.encode()})
    )
    offered = page.values("Import")["status"]
    assert (offered, "1 rejected" in page.text) == (
        "Charged Off = yes\r\nCurrent = no\r\nSold = ?",
        True,
    )
    assert list(page.press("Check again", {"status": "Sold = maybe"}).errors) == ["status"]
    today = clock.now()[:10]
    imported(
        lender, page.press("Check again", {"status": offered.replace("?", "yes"), "day": today})
    )
    assert [lender.outcomes()[x] for x in ids] == [(True, today), (False, today), (True, today)]


def test_an_erasure_discards_an_upload_that_was_never_imported(lender, admin):
    page = admin.upload("external_id,age\nR0-1,40\n")
    lender.erase(external_id="R0-1")
    assert "has expired" in page.press("Check again").text


def test_two_admins_who_change_one_field_are_shown_both_values(lender, admin):
    mine, theirs = (admin.open("/data/fields") for _ in "ab")
    edited(theirs, SAVE, "age", label="Years")
    assert "Field age.label Years Life" in edited(mine, SAVE, "age", label="Life").text


def test_a_second_click_finds_a_training_that_has_ended_already(lender, admin):
    page = admin.open("/data")
    first = page.press("Train a version", {"promote": "on"})
    lender.finished({"id": first.url.path.removeprefix("/jobs/")})
    assert page.press("Train a version", {"promote": "on"}).url == first.url


def test_a_formula_is_kept_and_edited(new_api):
    api, schema = new_api(), AWKWARD | {"derived": {"left": {"formula": "pay\n- debt"}}}
    api.put("/v1/schema", schema)
    edited(Visitor(api).open("/data/fields"), SAVE, "left", label="Left")
    assert api.get("/v1/schema")["derived"] == {"left": {"formula": "pay\n- debt", "label": "Left"}}
    page = edited(Visitor(api).open("/data/fields"), SAVE, "left", formula="")
    assert list(page.errors) == [row_of(page, SAVE, "left") + "formula"]
    edited(page, SAVE, "left", formula="pay - 2 * debt")
    assert api.get("/v1/schema")["derived"]["left"]["formula"] == "pay - 2 * debt"
