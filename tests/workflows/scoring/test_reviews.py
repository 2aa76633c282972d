from tests.support.api import APPLICANT, WEAK

REFER_ALL = {"refer_between": [0, 1]}


def test_a_review_stands_beside_the_answer_and_becomes_a_record(live):
    live.set_policy(REFER_ALL)
    first, second = live.batch([APPLICANT | {"external_id": "A"}, WEAK])
    path, officer = f"/v1/predictions/{first['id']}", live.key("officer", "branch")
    live.post(f"{path}/review", {"decision": "decline", "credit_line": 5}, 422)
    live.post(
        f"{path}/review", {"decision": "approve", "credit_line": 4321, "note": "Known"}, key=officer
    )
    assert live.post(f"{path}/review", {"decision": "decline"}, 409)["code"] == "already_reviewed"
    stored = live.get(path)
    assert (stored["decision"], stored["credit_line"]) == ("refer", first["credit_line"])
    assert (stored["review"]["officer"], stored["review"]["credit_line"]) == ("branch", 4321)
    assert [item["id"] for item in live.everything("/v1/predictions", awaiting_review=True)] == [
        second["id"]
    ]
    [record] = live.stored()[400:]
    assert (record["external_id"], record["approved"], record["credit_line"]) == ("A", True, 4321)


def test_a_review_keeps_who_the_earlier_record_said_the_person_is(live):
    known = {"external_id": "A", "subject_id": "PERSON", "age": 44}
    live.post("/v1/applicants", WEAK | known, 201)
    answer = live.predict(APPLICANT | {"external_id": "A", "subject_id": None})
    live.post(f"/v1/predictions/{answer['id']}/review", {"decision": "decline"})
    assert live.stored()[-1].items() >= (APPLICANT | known).items()
