"""Orders of events that a short run of the state machine may miss."""

from tests.support.api import APPLICANT, WEAK, clock_at
from tests.support.books import codes

NAMED = {"external_id": "A"}


def test_a_trial_keeps_an_id_for_its_person_until_it_is_erased(live):
    number = live.put("/v1/policy", {"cutoff": 0.6})["model_version"]
    assert live.predict(APPLICANT | NAMED | {"subject_id": "P1"}, f"version={number}")["trial"]
    refusal = live.predict(APPLICANT | NAMED | {"subject_id": "P2"}, status=409)
    assert refusal["code"] == "id_in_use"
    assert live.recorded(live.predict(APPLICANT | NAMED))["supersedes"] is None
    assert live.erase(subject_id="P1")["predictions"] == 2
    live.predict(APPLICANT | NAMED | {"subject_id": "P2"})


def test_with_no_approval_an_outcome_goes_to_the_last_one_sent_whatever_the_clock_said(live):
    for minute in (30, 29):
        with clock_at(f"2025-03-10T09:{minute}:00Z"):
            last = live.predict(WEAK | NAMED)
    assert live.report("A", False)["prediction_id"] == last["id"]


def test_a_tape_may_repeat_the_months_from_before_its_loan_moved_to_an_approval(live):
    with clock_at("2025-01-10T09:00:00Z"):
        live.predict(WEAK | NAMED)
    live.upload_outcomes(tape := "external_id,as_of,days_past_due\nA,2025-01-31,0\n")
    with clock_at("2025-02-10T09:00:00Z"):
        approval = live.predict(APPLICANT | NAMED)
    assert live.upload_outcomes(tape + "A,2025-02-28,0\n")["unchanged"] == 1
    assert live.recorded(approval)["outcome"] == {"defaulted": False, "as_of": "2025-02-28"}
    live.upload_outcomes(tape + "A,2025-01-30,0\n", status=422)


def test_a_tape_skips_an_erased_application_whose_prediction_it_names(live):
    prediction = live.predict(APPLICANT | NAMED)
    live.erase(**NAMED)
    tape = f"external_id,prediction_id,defaulted\nA,{prediction['id']},yes\n"
    result = live.upload_outcomes(tape)
    assert (result["created"], codes(result["warnings"])) == (0, {"erased_rows"})
