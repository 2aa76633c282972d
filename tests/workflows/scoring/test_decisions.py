from service.store import tables
from tests.support.api import APPLICANT, WEAK


def test_replay_survives_a_new_schema_and_notices_tampering(live):
    answer = live.predict(WEAK)
    live.put("/v1/schema", {"fields": {"pets": {"type": "integer"}}})
    assert live.get(f"/v1/predictions/{answer['id']}/replay")["matches"]
    with live.installation.database.write() as connection:
        connection.execute(tables.predictions.update().values(input=APPLICANT))
    assert "decision" in live.get(f"/v1/predictions/{answer['id']}/replay")["differences"]


def test_replay_forgives_the_last_bits_of_a_score_and_no_more(live):
    stored = live.get(f"/v1/predictions/{live.predict()['id']}/replay")
    for error, differences in ((1e-14, []), (1e-9, ["approval_score"])):
        score = stored["recorded"]["approval_score"] + error
        with live.installation.database.write() as connection:
            altered = stored["recorded"] | {"approval_score": score}
            connection.execute(tables.predictions.update().values(answer=altered))
        assert live.get(f"/v1/predictions/{stored['id']}/replay")["differences"] == differences


def test_only_referrals_join_the_queue(live):
    live.batch([APPLICANT, WEAK])
    assert live.everything("/v1/predictions", awaiting_review=True) == []
