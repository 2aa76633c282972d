from service.store import tables
from tests.support.api import APPLICANT, WEAK


def test_replay_survives_a_new_schema_and_notices_tampering(live):
    answer = live.predict(WEAK)
    live.put("/v1/schema", {"fields": {"pets": {"type": "integer"}}})
    assert live.get(f"/v1/predictions/{answer['id']}/replay")["matches"]
    with live.installation.database.write() as connection:
        connection.execute(tables.predictions.update().values(input=APPLICANT))
    assert "decision" in live.get(f"/v1/predictions/{answer['id']}/replay")["differences"]
