"""Typing errors, second clicks, second tabs and second admins, in Chromium."""

import re

from playwright.sync_api import expect

from tests.support import books
from tests.support.api import APPLICANT
from tests.support.browser import DESKTOP, PHONE
from tests.support.tour import MODEL, RECORDS

REFER_ALL = {"refer_between": [0, 1]}


def test_typed_numbers_are_echoed_or_refused_in_view(console, serve, new_database):
    server = serve(new_database("sqlite"))
    server.put("/v1/schema", books.DEFAULT_SCHEMA | {"currency": "EUR"})
    server.with_small_book()
    console.sign_in(server)
    console.open("Try")
    console.page.set_viewport_size({"width": PHONE, "height": 400})
    typed = {"Annual income": "64.000,00 €", "Years in residence": "4,5", "Years in job": "3"}
    console.fill(typed | {"Current debt": "31.000"})
    console.page.keyboard.press("Enter")
    debt = console.control("Current debt")
    expect(debt).to_have_accessible_description("Can be read in two ways. Write 31 or 31000.")
    expect(debt).to_be_focused()
    expect(console.page.locator(".invalid")).to_be_in_viewport()
    console.fill({"Years in job": "35%", "Current debt": "31k"})
    console.press("Decide")
    console.shows("0.35 or 35", "try-errors")
    expect(debt).to_have_value("31k")
    expect(debt).to_have_accessible_description("Must be a number, written out in digits.")
    console.fill({"Years in job": "3", "Current debt": "31 000"})
    console.press("Decide")
    expect(console.page.locator(".reading")).to_have_text(
        ["Read as 64000", "Read as 4.5", "Read as 31000"]
    )
    meant = dict(
        zip(
            ("annual_income", "years_in_residence", "years_in_job", "current_debt"),
            (64000, 4.5, 3, 31000),
            strict=True,
        )
    )
    console.shows(f"{server.predict(meant)['approval_score']:+.3f}")


def test_a_double_click_makes_one_change(console, serve, new_database):
    server = serve(new_database("postgresql")).with_small_book()
    console.sign_in(server)
    console.open("Data")
    console.page.get_by_label("Make it live at once").check()
    console.press_twice("Train a version")
    console.shows("Version 2 went live")
    console.open("Policy")
    console.fill({"Or refer from probability": 0, "Refer up to probability": "100%"})
    console.press_twice("Save and see the effect")
    console.press_twice("Promote version 3")
    console.shows("History")
    assert [x["version"] for x in server.everything("/v1/models")] == [3, 2, 1]
    server.predict(APPLICANT | {"external_id": "A-1"})
    console.open("Referrals")
    console.press("Start reviewing", "link")
    console.fill({"Final decision": "approve"})
    console.press_twice("Record the decision")
    console.shows("A-1 is approved")
    console.open("Versions")
    console.press("Roll back to version 2")
    console.shows("drops “Referral band”", "rollback")
    console.press_twice("Roll back anyway")
    console.shows("History")
    assert (server.predict()["model_version"], console.page.get_by_role("alert").count()) == (2, 0)


def test_going_back_and_sending_again_changes_nothing_and_says_so(console, serve, new_database):
    server = serve(new_database("sqlite"), workers=1).with_small_book()
    console.sign_in(server)
    console.open("Policy")
    console.fill({"Largest line": 9000})
    console.press("Save and see the effect")
    console.shows("From version 1 to version 2")
    console.page.go_back()
    console.press("Save and see the effect")
    console.shows("Version 2 has this policy already", "compare-again")
    assert len(server.everything("/v1/models")) == 2
    console.page.set_viewport_size({"width": PHONE, "height": 800})
    both = console.page.get_by_role("region", name="Agreement with officers")
    assert both.evaluate("e => e.scrollWidth <= e.clientWidth")

    server.promote(2)
    console.open("Versions")
    console.press("Roll back to version 1")
    console.press("Roll back anyway")
    console.shows("admin rolled back to version 1")
    expect(console.page.locator("main")).not_to_contain_text("Nothing was done this time")
    console.page.go_back()
    console.press("Roll back anyway")
    console.shows("Nothing was done this time")
    assert [x["version"] for x in server.everything("/v1/promotions")] == [1, 2, 1]


def test_a_second_click_on_the_next_page_changes_nothing(console, serve, new_database):
    server = serve(new_database("sqlite"), "--no-trainer", workers=1)
    server.post("/v1/admin/models/import", MODEL, 201)
    server.post("/v1/admin/models/import", MODEL, 201)
    server.promote(1)
    console.sign_in(server)
    for width in (PHONE, DESKTOP):
        console.page.set_viewport_size({"width": width, "height": 800})
        console.page.goto(f"{server.url}/versions/2")
        console.press_again_on_the_next_page("Promote version 2")
        console.shows("admin promoted version 2")
        console.page.goto(f"{server.url}/versions/1")
        console.press_again_on_the_next_page("Promote version 1", then="Promote it anyway")
        console.shows("Nothing has changed yet")
        console.open("Versions")
        console.press_again_on_the_next_page("Roll back to version 1")
        console.shows("admin rolled back to version 1")
    assert [x["version"] for x in server.everything("/v1/promotions")] == [1, 2, 1, 2, 1]

    server.post("/v1/applicants", RECORDS[:1], 201)
    console.open("Data")
    console.press_again_on_the_next_page("Train a version", then="Cancel the job")
    # The page reloads itself, and from then on its button is free at once.
    expect(console.page.locator("body.reloaded")).to_contain_text("Training is queued")
    assert console.page.evaluate("document.getAnimations().length") == 0


def test_two_admins_undo_nothing_of_each_other(new_console, serve, new_database, tmp_path):
    server = serve(new_database("postgresql")).with_small_book()
    ana, ben = new_console(), new_console()
    ana.sign_in(server, server.key("admin", "Ana"))
    ben.sign_in(server, server.key("admin", "Ben"))

    ana.open("Policy")
    ana.fill({"Largest line": 9000})
    ben.open("Policy")
    ben.fill({"Round down to": 100, "Largest line": 8000})
    ben.press("Save and see the effect")
    ben.shows("What would change")
    ben.page.go_back()
    expect(ben.control("Round down to")).to_have_value("100")
    ben.page.go_forward()
    ben.press("Promote version 2")
    ben.shows("History")
    ben.open("Versions")
    ana.press("Save and see the effect")
    ana.shows("Ben promoted version 2")
    ana.shows(re.compile(r"Largest line\s*8000\s*9000"), "policy-stale")
    ana.press("Save and see the effect")
    ana.press("Promote version 3")
    ana.shows("History")
    assert server.get("/v1/policy") == {"line": {"max": 9000, "round_to": 100}}

    ben.press("Roll back to version 1")
    ben.shows("Ana promoted version 3")
    assert server.predict()["model_version"] == 3

    (tmp_path / "more.csv").write_text("external_id,Cards\n1,2\n")
    server.post("/v1/applicants", APPLICANT | {"external_id": "1"}, 201)
    ana.upload(tmp_path / "more.csv")
    ana.shows("say below what each one is", "unknown-column")
    ana.fill(
        {"Role of Cards": "field", "Type of Cards": "integer", "Label of Cards": "Credit cards"}
    )
    ana.press("Check again")
    ana.shows("Field cards", "new-field")
    ben.open("Data")
    ben.press("Edit the fields", "link")
    ben.fill({"Direction of current_debt": "down"})
    ben.shows("", "fields")
    ben.press("Save the fields")
    ben.shows("The fields are saved")
    ana.press("Import")
    ana.shows("Ben changed current_debt")
    ana.press("Check again")
    ana.press("Import")
    ana.shows("Import has finished")
    fields = server.get("/v1/schema")["fields"]
    assert fields["cards"] == {"type": "integer", "label": "Credit cards"}
    assert fields["current_debt"]["direction"] == "down"

    server.set_policy(REFER_ALL)
    prediction = server.predict()
    for admin in (ana, ben):
        admin.page.goto(f"{server.url}/decisions/{prediction['id']}")
    ana.fill({"Final decision": "approve", "Note": "Rang the employer"})
    ben.fill({"Final decision": "decline", "Reason if declined, in your own words": "No payslip"})
    ben.press("Record the decision")
    ben.shows("is declined")
    ana.press("Record the decision")
    ana.shows("Ben has declined this since you opened it", "review-stale")
    expect(ana.control("Note")).to_have_value("Rang the employer")
    assert server.get(f"/v1/predictions/{prediction['id']}")["final"]["decision"] == "decline"


def test_signing_in_loses_neither_the_page_nor_the_form(new_console, serve, new_database):
    server, first = serve(new_database("sqlite")), new_console()
    second = new_console(beside=first)
    first.page.goto(f"{server.url}/policy")
    second.page.goto(f"{server.url}/audit?actor=nobody")
    first.enter_key()
    second.enter_key()
    second.shows("No entry matches")
    first.fill({"Smallest line": 900})
    second.press("Sign out")
    first.press("Save")
    first.shows("Your session has ended", "session-ended")
    first.enter_key()
    first.shows("has not been sent yet", "resume")
    first.press("Send it now")
    first.shows("The policy is saved")
    assert server.get("/v1/policy") == {"line": {"min": 900}}
