"""The console's journeys, in Chromium."""

import re

from playwright.sync_api import expect

from tests.support import books, tables
from tests.support.api import APPLICANT, WEAK

SCRIPT = "<script>alert(1)</script>"


def test_from_a_spreadsheet_to_a_decision(console, serve, new_database, tmp_path):
    lines = [
        "Loan book 2024",
        "",
        "Application No;Annual income;Years in residence;Debt;Age;Decision;Credit limit",
    ]
    for row in books.small_book(1500):
        cells = [
            row["external_id"],
            f"{row['annual_income']:,.0f} €",
            row["years_in_residence"],
            row["current_debt"],
            row["age"],
        ]
        lines.append(
            ";".join(
                map(
                    str,
                    [
                        *cells,
                        "Approved" if row["approved"] else "Declined",
                        row["credit_line"] or "",
                    ],
                )
            )
        )
    (tmp_path / "book.csv").write_text(
        "\r\n".join([*lines, f"X;{SCRIPT};1;1;30;Approved;500"]), "cp1252"
    )
    server = serve(new_database("sqlite"))
    console.sign_in(server, "not a key")
    console.shows("unknown, or has been revoked", "sign-in")
    console.sign_in(server)
    console.tour("empty")
    console.open("Overview")
    console.press("Upload a file", "link")
    console.page.locator("[type=file]").first.set_input_files(tmp_path / "book.csv")
    console.press("Check the file")
    console.shows(f"row 1504: {SCRIPT}", "upload")
    console.press("Import")
    console.shows("Nothing was imported")
    console.page.get_by_label("Leave out the bad rows").check()
    console.press("Import")
    console.shows("Import has finished", "imported")
    console.page.go_back()
    console.shows("Nothing was imported")
    console.press("Import")
    console.shows("1,500 created")
    assert len(server.everything("/v1/jobs")) == 1
    console.press("Train a version")
    console.shows("Version 1 went live", "trained")
    console.press("Try an applicant", "link")
    console.fill({"Annual income": 21000, "Years in residence": 0.5, "Debt": 1e16})
    console.press("Decide")
    console.shows("Must lie within")
    console.fill({"Debt": 30000})
    console.press("Decide")
    console.shows("Declined", "declined")
    console.shows("These bars compare with the average applicant")
    console.fill({"Annual income": 90000, "Years in residence": 8})
    console.press("Decide")
    console.shows(re.compile(r"Approved\s+[\d,.]+\sEUR"), "approved")
    assert server.everything("/v1/predictions") == []
    console.press("1", "link")
    console.shows("Error at each update", "version")
    with console.page.expect_download() as download:
        console.press("Model card", "link")
    download.value.save_as(tmp_path / "card.html")
    console.page.goto((tmp_path / "card.html").as_uri())
    console.shows("Limits", "card")


def test_a_raw_file_is_declared_and_later_merged(console, serve, new_database, tmp_path):
    def check(columns):
        (tmp_path / "raw.csv").write_text(tables.as_csv(columns), "cp1250")
        console.upload(tmp_path / "raw.csv")

    server, ids = serve(new_database("sqlite")), [1, *range(1, tables.ROWS)]
    first = {"id": ids, "income": tables.INCOMES, "Oddział": tables.drawn("Łódź", "Płock")}
    console.sign_in(server)
    check(first | {"Sexo": tables.drawn(1, 2), "action": tables.either(tables.APPROVED, 1, 3)})
    console.shows("“action=1” under “The decision”", "proposal")
    console.page.get_by_text("Say what the columns are").click()
    console.page.get_by_text("Say how to read the file").click()
    console.fill({"The decision": "action=1", "Encoding": "windows-1250"})
    # What was said of the columns gives a new proposal, which must be seen first.
    console.press("Import")
    console.shows("Płock; Łódź", "declared")
    with console.page.expect_download() as download:
        console.press("Download the bad rows")
    assert "3,external_id: An earlier row" in download.value.path().read_text("utf-8")
    console.page.get_by_label("Leave out the bad rows").check()
    console.press("Import")
    console.shows("Import has finished")
    console.shows("119 created")
    check({"id": [2], "income": [30_000]})
    console.shows("keep what the file has no column for: the decision", "merge")
    console.press("Import")
    console.shows("Import has finished")
    console.shows("1 updated")
    console.page.go_back()
    console.shows("This file has been sent for import", "sent")
    [record] = server.everything("/v1/applicants", external_id="2")
    assert (record["income"], record["approved"]) == (30_000, tables.APPROVED[2])


def test_policy_promotion_review_and_rollback(console, serve, new_database, tmp_path):
    server = serve(new_database("sqlite")).with_small_book()
    server.batch([books.as_applicant(row) for row in books.small_book(300, seed=1)])
    console.sign_in(server)
    console.open("Policy")
    console.fill(
        {"Or refer from probability": 0.7, "Refer up to probability": 0.3, "Round down to": 100}
    )
    console.fill(
        {
            "If": "current_debt",
            "Test": ">",
            "Value": 35000,
            "Reason for the applicant": "Too much debt",
        }
    )
    console.press("Save and see the effect")
    console.shows("must be below the second", "policy")
    console.fill({"Or refer from probability": 0.3, "Refer up to probability": 0.7})
    console.press("Save and see the effect")
    console.shows("from approve to refer", "comparison")
    console.press("Promote version 2")
    console.shows("History")
    rule = {"id": "current_debt", "when": [{"field": "current_debt", "op": ">", "value": 35000}]}
    rule |= {"then": "decline", "reason": "Too much debt"}
    assert server.get("/v1/policy") == {
        "rules": [rule],
        "refer_between": [0.3, 0.7],
        "line": {"round_to": 100},
    }
    later = [
        books.as_applicant(row) | {"current_debt": row["current_debt"] * 2}
        for row in books.small_book(300, seed=2)
    ]
    server.batch([*later, WEAK | {"external_id": SCRIPT}, APPLICANT])
    console.tour("full")
    console.open("Decisions")
    console.fill({"Id starts with": SCRIPT[:9]})
    console.press("Search")
    console.press(SCRIPT, "link")
    console.shows("version 2 reproduces the model's decision", "decision")
    console.shows("Too much debt")
    console.open("Referrals")
    console.press("Start reviewing", "link")
    console.shows("in the queue", "referral")
    console.fill({"Final decision": "approve", "Note": SCRIPT})
    console.press("Record the decision")
    console.page.get_by_role("status").get_by_role("link").click()
    console.shows("Final decision by admin", "reviewed")
    assert server.get("/v1/applicants")["total"] == 401
    console.fill({"Line if approved, in USD": 5_000_000})
    console.press("Record the correction")
    console.shows("This line is over the largest line and far from", "unusual-line")
    console.page.get_by_label("anyway").check()
    console.press("Record the correction")
    console.shows("outside the policy: over the largest line")
    console.fill({"Final decision": "decline", "Reason if declined, in your own words": SCRIPT})
    console.page.get_by_role("checkbox").first.check()
    console.press("Record the correction")
    console.shows("Before that, admin approved 5,000,000", "corrected")
    [reviewed] = server.everything("/v1/predictions", reviewed_since="2020-01-01")
    assert [reason["kind"] for reason in reviewed["final"]["reasons"]] == ["score", "officer"]
    console.open("Decisions")
    console.fill({"Final decision": "decline", "Model's decision": "refer"})
    console.press("Search")
    expect(console.page.locator("tbody tr")).to_have_text([re.compile(r"Declined\s+–\s+admin")])
    server.predict(APPLICANT | {"external_id": reviewed["external_id"]})
    console.open("Decisions")
    console.press(reviewed["external_id"], "link")
    console.shows("A credit officer has declined this application before", "resent")
    earlier = console.page.get_by_role("region", name="Earlier review")
    expect(earlier).to_contain_text(re.compile(f"by admin.*Declined.*{re.escape(SCRIPT)}", re.S))
    console.open("Monitoring")
    with console.page.expect_download() as download:
        console.press("Oversight report")
    download.value.save_as(tmp_path / "report.html")
    console.page.goto((tmp_path / "report.html").as_uri())
    console.shows("Which version was live", "report")
    console.page.goto(f"{server.url}/versions/1")
    console.press("Promote version 1")
    console.shows("drops rule current_debt, “Referral band”", "keep-policy")
    console.press("Keep the policy in force")
    console.shows("admin promoted version 3", "promoted")
    console.open("Versions")
    console.shows("with the policy in force")
    console.press("Roll back to version 2")
    console.shows("rollback")
    assert server.predict()["model_version"] == 2
    console.page.goto(f"{server.url}/nowhere")
    console.shows("Not found", "not-found")
    console.page.goto(f"{server.url}/docs")
    expect(console.page.locator("#docs")).to_contain_text("Decide on one applicant")


def test_from_outcomes_to_a_cut_off_in_the_policy(console, serve, new_database, tmp_path):
    server = serve(new_database("sqlite"), "--demo")
    server.predict(APPLICANT | {"external_id": "A-1", "loan_amount": 30000})
    demo = server.get("/v1/policy")
    console.sign_in(server)
    console.open("Repayment")
    console.shows("too early to tell", "backtest")
    curves = console.page.locator("figure", has_text="Vintage curves")
    newest = [x for x in server.get("/v1/backtest")["vintages"] if len(x["curve"]) > 1][-8:]
    expect(curves.locator("polyline")).to_have_count(len(newest))
    expect(curves).to_contain_text(newest[-1]["quarter"])
    console.press("Import outcomes", "link")
    (tmp_path / "outcomes.csv").write_text("Loan;Defaulted\nA-1;no\nnobody;yes\n")
    console.page.get_by_label("Loan tape").set_input_files(tmp_path / "outcomes.csv")
    console.press("Check the outcomes")
    console.fill({"Header of the application's id": "Loan"})
    console.press("Check again")
    console.shows("row 3: nobody", "outcomes")
    console.page.get_by_label("Leave out the bad rows").check()
    console.press("Import")
    console.shows("1 created", "outcomes-imported")
    console.open("Decisions")
    console.shows("Counter-offer")
    console.press("A-1", "link")
    console.shows("Why the line is less than requested", "counter-offer")
    console.shows("The loan was good")
    console.fill({"Outcome": "yes"})
    console.press("Record the outcome")
    console.shows("The loan defaulted", "outcome")
    console.press("See the loan, or delete its outcome", "link")
    console.shows("Delete all this loan's reports", "loan")

    console.open("Repayment")
    console.press("Choose a cut-off", "link")
    console.fill({"Margin on a good loan, as a share of its line": 0.15})
    console.press("Show")
    console.shows("earns 0.15 times", "cutoffs")
    console.press("0.2", "link")
    console.unfold("Add grades")
    console.fill({"Grade": "A", "Interest rate": 0.129, "Interest rate formula": ""})
    console.fill({"Formula of months": "COALESCE(term_months,\n  month)"})
    console.press("Check")
    console.shows('At character 25: "month" is not a known name', "formula-error")
    expect(console.control("Formula of months")).to_be_focused()
    console.fill({"Formula of months": "COALESCE(term_months,\n  24)"})
    console.press("Check")
    console.shows("Passed Heavy debt is declined", "policy-check")
    console.press("See what each cut-off would earn")
    console.shows("earns 0.15 times", "cutoffs-from-the-policy")
    console.press("0.2")
    console.shows("Nothing is saved yet")
    console.control("Decline above a risk of").press("Enter")
    console.shows("from approve to decline", "risk-comparison")
    console.press("Promote version 2")
    console.shows("History")
    del demo["interest_rate"]
    assert server.get("/v1/policy") == demo | {
        "values": demo["values"] | {"months": "COALESCE(term_months,\n  24)"},
        "risk": {"decline_above": 0.2},
        "grades": [{"name": "A", "interest_rate": 0.129}],
    }
    console.page.goto(f"{server.url}/versions/2")
    console.shows("Whose outcomes are known", "risk-version")
    console.open("Try")
    console.fill({name.replace("_", " ").capitalize(): x for name, x in APPLICANT.items()})
    console.press("Decide")
    console.shows("12.9%", "risk-decision")
