"""Which decision a loan belongs to, and how its performance reports make its outcome."""

import itertools

import pytest
import sqlalchemy as sa

from service.domain.access import Caller
from service.workflows import demo
from service.workflows.change_request import ChangeRequest
from tests.support import books
from tests.support.api import APPLICANT, DECLINE, WEAK, clock_at
from tests.support.books import codes

A = {"external_id": "A"}
RECORD = APPLICANT | {"approved": True, "decided_at": "2023-01-10"}
FLAGS, TAPE = "external_id,defaulted,as_of\n", "external_id,as_of,days_past_due\n"
MONTHS = (("2024-01-31", 60), ("2024-02-29", 90), ("2024-03-31", 120), ("2024-04-30", 0))


@pytest.fixture
def stored(api):
    api.post("/v1/applicants", [RECORD | {"external_id": name} for name in "ABC"], 201)
    return api


def warned(reply):
    """Each warning's count."""
    return {x["code"]: int(x["detail"].split(": ")[1].split(".")[0]) for x in reply["warnings"]}


def test_an_outcome_belongs_to_the_earliest_final_approval(live):
    sent = [live.predict(x | A) for x in (WEAK, APPLICANT, APPLICANT, WEAK)]
    assert live.report("A", True)["prediction_id"] == sent[1]["id"]
    assert [bool(live.recorded(x)["outcome"]) for x in sent] == [False, True, False, False]
    found = live.get("/v1/backtest")
    assert [found[x] for x in ("defaults", "not_granted", "without_outcome")] == [1, 0, 0]


def test_an_approval_that_an_officer_overruled_is_no_loan(live):
    live.review(live.predict(APPLICANT | A), "decline")
    granted = live.review(live.predict(APPLICANT | A), "approve")
    assert live.report("A", False)["prediction_id"] == granted["id"]


def test_rescoring_a_portfolio_does_not_move_the_back_test(api):
    names = [{"external_id": f"L{n}"} for n in range(100)]
    api.with_repaid_book().batch([APPLICANT | x for x in names])
    api.batch([WEAK | x for x in names[:50]] + [APPLICANT | x for x in names[50:]])
    api.post("/v1/outcomes", [x | {"defaulted": n < 50} for n, x in enumerate(names)], 201)
    found = api.get("/v1/backtest")
    assert (found["loans"], found["auc"], codes(found["alarms"])) == (100, 0.5, {"more_defaults"})


def test_a_report_may_name_its_prediction(live):
    first, second, unnamed = live.batch([APPLICANT | A, APPLICANT | A, APPLICANT])

    def report(prediction, status=201, query="", **more):
        body = {"prediction_id": prediction["id"], "defaulted": False} | more
        return live.post(f"/v1/outcomes?{query}", body, status)

    assert list(report(unnamed, 422, **A)["errors"]) == ["prediction_id"]
    assert report(second, **A)["prediction_id"] == second["id"]
    assert live.report("A", True)["prediction_id"] == second["id"]
    assert "correct=true" in report(first, 422)["detail"]
    assert report(first, query="correct=true")["prediction_id"] == first["id"]
    live.upload_outcomes(f"prediction_id,defaulted\n{unnamed['id']},yes")
    found = [live.recorded(x)["outcome"] for x in (first, second, unnamed)]
    assert [x and x["defaulted"] for x in found] == [False, None, True]


def test_confirming_an_approval_does_not_date_the_loan_anew(live):
    with clock_at("2026-03-01T12:00:00Z"):
        prediction = live.predict(APPLICANT | A)
    with clock_at("2026-06-01T12:00:00Z"):
        live.review(prediction, "approve")
        live.report("A", True, "2026-05-01")
    assert live.outcomes() == {"A": (True, "2026-05-01")}
    assert [x["month"] for x in live.get("/v1/backtest")["by_month"]] == ["2026-03"]


def test_a_report_may_be_of_the_day_of_the_decision_in_the_lenders_time_zone(live):
    evening = "2024-03-01T18:30:00-08:00"
    live.post("/v1/applicants", RECORD | A | {"decided_at": evening}, 201)
    with clock_at(evening):
        live.predict(APPLICANT | {"external_id": "B"})
    assert live.upload_outcomes(f"{FLAGS}A,no,2024-03-01\nB,no,2024-03-01")["created"] == 2
    for name in "AB":
        live.report(name, False, "2024-02-29", 422)


@pytest.mark.parametrize("files", [[(0, 1, 2, 3)], [(0, 2), (1, 3)], [(1, 3), (0, 2)]])
def test_the_earliest_default_stays_in_one_file_or_two(stored, files):
    rows = ("A,yes,2023-06-30", "A,yes,2024-06-30", "B,yes,2023-06-30", "B,no,2024-06-30")
    replies = [stored.upload_outcomes(FLAGS + "\n".join(rows[n] for n in x)) for x in files]
    assert stored.outcomes() == dict.fromkeys("AB", (True, "2023-06-30"))
    assert warned(replies[-1]) == ({"default_kept": 2} if 3 in files[-1] else {})


def test_a_default_that_is_reported_late_counts(stored):
    stored.report("A", False, "2025-12-30")
    reply = stored.report("A", True, "2025-11-15")
    assert (reply["defaulted"], reply["as_of"]) == (True, "2025-11-15")


def test_posting_a_record_as_good_keeps_its_default_and_says_so(stored):
    stored.report("A", True, "2024-06-30")
    reply = stored.post("/v1/applicants", good := RECORD | A | {"defaulted": False}, 201)
    assert (reply["defaulted"], warned(reply["meta"])) == (True, {"default_kept": 1})
    assert warned(stored.post("/v1/applicants", [good], 201)) == {"default_kept": 1}
    assert stored.outcomes() == {"A": (True, "2024-06-30")}


def test_a_tapes_months_give_the_same_default_in_any_order(api):
    orders = {f"L{n}": x for n, x in enumerate(itertools.permutations(MONTHS))}
    api.post("/v1/applicants", [RECORD | {"external_id": name} for name in orders], 201)
    for turn in range(len(MONTHS)):
        rows = [(name, *months[turn]) for name, months in orders.items()]
        if turn % 2:
            api.upload_outcomes(TAPE + "\n".join(",".join(map(str, row)) for row in rows))
        else:
            keys = TAPE.strip().split(",")
            api.post("/v1/outcomes", [dict(zip(keys, row, strict=True)) for row in rows], 201)
    assert api.outcomes() == dict.fromkeys(orders, (True, "2024-02-29"))
    assert api.history("L23") == [(day, None, late) for day, late in MONTHS]


def test_a_file_holds_many_months_and_adds_nothing_the_second_time(stored):
    tape = "external_id,as_of,days_past_due,defaulted\n"
    tape += "A,2024-01-31,89,\nB,2024-01-31,0,yes\nC,2024-01-31,90,no\nA,2024-02-29,89,no"
    assert [stored.upload_outcomes(tape)["unchanged"] for _ in range(2)] == [0, 4]
    assert stored.outcomes() == {
        "A": (False, "2024-02-29"),
        "B": (True, "2024-01-31"),
        "C": (True, "2024-01-31"),
    }
    assert stored.history("A") == [("2024-01-31", None, 89), ("2024-02-29", False, 89)]
    assert stored.get("/v1/outcomes/99/history", 404)["code"] == "unknown_outcome"
    stored.get("/v1/outcomes/1/history", 403, key=stored.key("score"))


def test_the_live_version_says_how_late_a_default_is(live):
    live.post("/v1/applicants", RECORD | A, 201)
    live.upload_outcomes(f"{TAPE}A,2024-01-31,30\nA,2024-02-29,60\nA,2024-03-31,0")
    live.retrain(risk={"days_past_due": 60})
    assert live.outcomes() == {"A": (False, "2024-03-31")}
    assert live.get("/v1/models/2")["data"]["outcomes"]["defaults"] == 1
    live.promote(2)
    assert live.outcomes() == {"A": (True, "2024-02-29")}


def test_a_bad_row_of_a_tape_is_named_and_nothing_is_stored(stored):
    for name, as_of, late, column in (
        ("B", None, 30, "as_of"),
        ("B", "2024-01-31", None, "defaulted"),
        ("B", "2024-01-31", -1, "days_past_due"),
        ("B", "2024-01-31", 1.5, "days_past_due"),
        ("A", "2024-01-31", 95, "external_id"),
    ):
        rows = [A | {"as_of": "2024-01-31", "days_past_due": 0}]
        rows.append({"external_id": name, "as_of": as_of, "days_past_due": late})
        assert list(stored.post("/v1/outcomes", rows, 422)["errors"]["1"]) == [column]
        tape = f"{TAPE}A,2024-01-31,0\n{name},{as_of or ''},{late or ''}"
        refusal = stored.upload_outcomes(tape, status=422)
        # This file has no column `defaulted` to name in the error.
        column = column.replace("defaulted", "days_past_due")
        assert (list(refusal["errors"]), "row 3" in refusal["detail"]) == ([column], True)
    assert stored.outcomes() == {}


def test_a_correction_replaces_the_history_of_each_loan_that_it_names(stored):
    stored.upload_outcomes(TAPE + "".join(f"{x},2024-01-31,95\n" for x in "ABC"))
    right = f"{TAPE}A,2024-01-31,9\nA,2024-02-29,0\n"
    stored.upload_outcomes(right, "correct=true&dry_run=true")
    stored.upload_outcomes(f"{right}A,2024-03-31,x", "correct=true&skip_invalid=true", 422)
    assert stored.history("A") == [("2024-01-31", None, 95)]
    assert warned(stored.upload_outcomes(right, "correct=true")) == {"defaults_cleared": 1}
    stored.post("/v1/outcomes?correct=true", {"external_id": "B", "defaulted": False}, 201)
    assert stored.history("A") == [("2024-01-31", None, 9), ("2024-02-29", None, 0)]
    assert stored.outcomes() == {
        "A": (False, "2024-02-29"),
        "B": (False, None),
        "C": (True, "2024-01-31"),
    }
    assert [x["action"] for x in stored.everything("/v1/audit")[:2]] == ["outcomes_corrected"] * 2
    stored.upload(f"external_id,{','.join(WEAK)},defaulted\nC,1,1,1,1,no", "correct=true")
    assert stored.history("C") == [(None, False, None)]


def test_outcomes_of_declined_applications_do_not_move_the_back_test(api):
    rows = books.repaid_book(400, seed=1)
    predictions = api.with_repaid_book().batch(list(map(books.as_applicant, rows)))
    lines = {"approve": [], "decline": [], "refer": []}
    for row, prediction in zip(rows, predictions, strict=True):
        is_bad = prediction["decision"] == "approve" and bool(row["defaulted"])
        lines[prediction["decision"]].append(f"{row['external_id']},{is_bad},")
    api.upload_outcomes(FLAGS + "\n".join(lines["approve"]))
    before, declined = api.get("/v1/backtest"), FLAGS + "\n".join(lines["decline"])
    count = len(lines["decline"])
    assert warned(api.upload_outcomes(declined, "dry_run=true")) == {"not_granted": count}
    api.upload_outcomes(declined)
    api.report(lines["decline"][0].split(",")[0], True)
    assert before["auc"] > 0.6
    assert api.get("/v1/backtest") == before | {"not_granted": count, "not_granted_defaults": 1}


@pytest.mark.slow
def test_undated_outcomes_do_not_age_when_their_file_comes_again(api):
    rows = books.repaid_book()
    api.post("/v1/applicants", [row | {"defaulted": None} for row in rows], 201)
    text = FLAGS + "".join(f"{x['external_id']},{x['defaulted']},\n" for x in rows if x["approved"])
    for year in (2026, 2027):
        with clock_at(f"{year}-01-15T12:00:00Z"):
            api.upload_outcomes(text)
            api.retrain(risk={"months": 12})
    first, second = (api.get(f"/v1/models/{number}") for number in (1, 2))
    assert (second["risk"], second["data"]) == (first["risk"], first["data"])


def test_thousands_of_reports_on_one_application_read_no_more_than_a_few(live):
    def statements_for(name, count):
        first, *_ = live.batch([APPLICANT | {"external_id": name}] * count)
        reports, seen = [{"external_id": name, "defaulted": True}] * count, []
        listening = live.installation.database.engine, "after_cursor_execute"
        sa.event.listen(
            *listening, note := lambda _, cursor, sql, *more: seen.append((sql, cursor.rowcount))
        )
        reply = live.post("/v1/outcomes", reports, 201)
        sa.event.remove(*listening, note)
        assert (reply["created"], reply["unchanged"]) == (1, count - 1)
        assert {x["prediction_id"] for x in reply["items"]} == {first["id"]}
        assert live.history(name) == [(None, True, None)]
        # The cache reads the state whenever it lapses.
        return [(sql, rows) for sql, rows in seen if not sql.startswith("SELECT state.")]

    assert statements_for("few", 4) == statements_for("many", 4000) != []


def test_importing_the_export_of_outcomes_changes_no_history(api):
    api.post("/v1/applicants", APPLICANT | {"external_id": "A"}, 201)
    api.upload_outcomes("external_id,as_of,days_past_due\nA,2025-05-31,60\nA,2025-06-30,95")
    before, exported = api.get("/v1/outcomes/1/history"), api.get("/v1/outcomes?format=csv")
    for query in ("", "correct=true"):
        assert api.upload_outcomes(exported, query)["unchanged"] == 1
        assert api.get("/v1/outcomes/1/history") == before


def test_a_tape_skips_an_erased_application_that_it_names_by_its_prediction(live):
    prediction = live.predict(APPLICANT | {"external_id": "A"})
    live.post("/v1/admin/erase", {"external_id": "A", "force": True})
    result = live.upload_outcomes(f"prediction_id,defaulted\n{prediction['id']},no")
    assert ([x["code"] for x in result["warnings"]], live.outcomes()) == (["erased_rows"], {})


def test_a_review_spares_an_older_loan_whose_outcome_has_yet_to_come(live):
    record = live.post("/v1/applicants", RECORD | A | {"credit_line": 5000}, 201)
    live.review(live.predict(WEAK | A), "decline")
    assert live.get(f"/v1/applicants/{record['id']}") == record
    assert live.report("A", True, "2024-01-31")["prediction_id"] is None


def test_another_persons_record_cannot_take_over_a_loan(api):
    api.post("/v1/applicants", RECORD | A | {"subject_id": "P1", "defaulted": True}, 201)
    assert api.post("/v1/applicants", RECORD | A | {"subject_id": "P2"}, 409)["code"] == "id_in_use"
    api.upload("external_id,subject_id\nA,P2", "merge=true", 422)
    assert api.call("PATCH", "/v1/applicants/1", {"subject_id": "P2"})["defaulted"] is True


def test_a_correction_takes_back_a_prediction_that_was_named_by_mistake(live):
    approval, decline = (live.predict(x | A) for x in (APPLICANT, WEAK))
    live.post("/v1/outcomes", {"prediction_id": decline["id"], "defaulted": True}, 201)
    corrected = live.post("/v1/outcomes?correct=true", A | {"defaulted": True}, 201)
    assert corrected["prediction_id"] == approval["id"]


def test_training_takes_a_reviews_record_only_if_it_has_the_loans_own_values(live):
    for name, verdicts in (("own", ("decline", "approve")), ("later", ("approve", "decline"))):
        for verdict in verdicts:
            live.review(live.predict(APPLICANT | {"external_id": name}), verdict)
        live.report(name, False)
    known = live.get(f"/v1/models/{live.retrain()['model_version']}")["data"]["outcomes"]
    assert [known[x]["known"] for x in ("approved", "declined", "by_service")] == [1, 0, 1]


def test_a_loan_that_has_defaulted_cannot_be_declined_afterwards(live):
    path = f"/v1/predictions/{live.predict(APPLICANT | A)['id']}/review"
    outcome = live.report("A", True)
    assert live.post(path, {"decision": "decline"}, 409)["code"] == "loan_defaulted"
    assert live.get("/v1/backtest")["defaults"] == 1
    live.call("DELETE", f"/v1/outcomes/{outcome['id']}", status=204)
    live.post(path, DECLINE)


def test_a_correction_says_how_many_defaults_it_clears(stored):
    stored.upload_outcomes(f"{TAPE}A,2024-01-31,95\nB,2024-01-31,95\nC,2024-01-31,0")
    right = f"{TAPE}A,2024-01-31,5\nB,2024-02-29,95\nC,2024-02-29,0"
    assert warned(stored.upload_outcomes(right, "correct=true&dry_run=true")) == {
        "defaults_cleared": 1
    }


@pytest.mark.slow
def test_a_period_does_not_change_what_is_expected_of_its_loans(api):
    demo.install(ChangeRequest(api.installation, Caller("test", "test", "admin")))
    *_, month = api.get("/v1/backtest")["by_month"]
    assert month["predicted_rate"] < 0.02
    assert api.get(f"/v1/backtest?since={month['month']}-01")["by_month"] == [month]
