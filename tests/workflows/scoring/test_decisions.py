from service.domain.decisioning.prediction import PredictionFilters
from service.store import predictions, tables
from tests.support.api import APPLICANT, WEAK


def test_replay_survives_a_new_schema_and_notices_tampering(live):
    prediction = live.predict(WEAK)
    live.put("/v1/schema", {"fields": {"pets": {"type": "integer"}}})
    assert live.get(f"/v1/predictions/{prediction['id']}/replay")["matches"]
    with live.installation.database.write() as connection:
        connection.execute(tables.predictions.update().values(input=APPLICANT))
    assert "decision" in live.get(f"/v1/predictions/{prediction['id']}/replay")["differences"]


def test_replay_tolerates_the_last_bits_of_a_score_and_no_more(live):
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


def test_replay_holds_a_line_to_the_last_bit_and_a_reason_only_to_its_code(live):
    def differences(applicant, alter):
        stored = live.get(f"/v1/predictions/{live.predict(applicant)['id']}/replay")
        with live.installation.database.write() as connection:
            altered = stored["recorded"] | alter(stored["recorded"])
            connection.execute(tables.predictions.update().values(answer=altered))
        return live.get(f"/v1/predictions/{stored['id']}/replay")["differences"]

    def with_reasons(**changed):
        return lambda prediction: {
            "reasons": [reason | changed for reason in prediction["reasons"]]
        }

    assert differences(APPLICANT, lambda x: {"credit_line": x["credit_line"] - 1e-11}) == [
        "credit_line"
    ]
    assert differences(WEAK, with_reasons(text="Older words")) == []
    assert differences(WEAK, with_reasons(code="other")) == ["reasons"]


def test_a_score_key_reads_its_own_predictions_and_no_others(live):
    mine, theirs = live.key("score"), live.key("score")
    other = live.predict(APPLICANT | {"external_id": "B", "subject_id": "P"}, key=theirs)
    own = live.predict(WEAK | {"external_id": "A", "subject_id": "P"}, key=mine)
    live.review(other, "decline")
    read = live.get(f"/v1/predictions/{own['id']}?explain=true", key=mine)
    assert (read["final"]["decision"], "would be approved" in read["would_change_text"]) == (
        "decline",
        True,
    )
    for query in ("", "subject_id=P", "final_decision=decline", "version=1"):
        assert [x["id"] for x in live.get(f"/v1/predictions?{query}", key=mine)["items"]] == [
            own["id"]
        ]
    for query in ("external_id=B", "reviewed_since=2020-01-01", "decision=approve"):
        assert live.get(f"/v1/predictions?{query}", key=mine)["items"] == []
    assert other["id"] not in live.get("/v1/predictions?format=csv", key=mine)
    live.get("/v1/predictions?key_id=settings", 422, key=mine)
    live.get(f"/v1/predictions/{other['id']}", 404, key=mine)
    live.post("/v1/admin/erase", {"subject_id": "P", "force": True})
    for prediction, status in ((own, 410), (other, 404)):
        live.get(f"/v1/predictions/{prediction['id']}", status, key=mine)


def test_postgresql_reads_one_page_of_a_search_before_it_has_statistics(new_api, new_database):
    api = new_api(new_database("postgresql")).with_small_book()
    with api.installation.database.write() as connection:
        connection.exec_driver_sql("ALTER TABLE predictions SET (autovacuum_enabled = false)")
    wanted = PredictionFilters(final_decision=api.batch([WEAK] * 500)[0]["decision"])
    rows_read = """
        SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables
        WHERE relid = 'predictions'::regclass
    """
    with api.installation.database.snapshot() as connection:
        before = connection.exec_driver_sql(rows_read).scalar()
        assert len(predictions.newest_ids(connection, wanted, 10, None)) == 10
        assert connection.exec_driver_sql(rows_read).scalar() - before == 10
