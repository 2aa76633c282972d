from tests.support.api import APPLICANT


def test_the_audit_log_has_every_change_and_no_applicant(live):
    live.put("/v1/schema", live.get("/v1/schema"))
    live.set_policy({"refer_between": [0, 1]})
    live.post("/v1/admin/rollback")
    key = live.post("/v1/admin/keys", {"role": "read", "name": "auditor"}, 201)
    live.call("DELETE", f"/v1/admin/keys/{key['id']}", status=204)
    live.get("/v1/audit", 401, key=key["key"])
    live.upload(live.get("/v1/applicants?format=csv"))
    live.call("PATCH", "/v1/applicants/1", {"annual_income": 76543})
    prediction = live.predict(APPLICANT | {"external_id": "APP-X"})
    live.post(
        f"/v1/predictions/{prediction['id']}/review", {"decision": "approve", "credit_line": 76543}
    )
    live.post("/v1/admin/erase", {"external_id": "APP-X", "force": True})
    log = live.everything("/v1/audit")
    assert {entry["action"] for entry in log} >= {
        "schema_set",
        "policy_set",
        "promote",
        "rollback",
        "key_created",
        "key_revoked",
        "records_imported",
        "record_corrected",
        "prediction_reviewed",
        "erased",
    }
    assert "APP-X" not in str(log)
    assert " 76543" not in str(log)
    assert key["key"] not in live.dump()


def test_a_schema_change_names_only_the_fields_that_changed(api):
    schema = api.get("/v1/schema")
    schema["fields"]["current_debt"]["label"] = "Debt"
    api.put("/v1/schema", schema)
    [entry] = api.get("/v1/audit?limit=1")["items"]
    assert entry["detail"] == {"added": [], "removed": [], "changed": ["current_debt"]}
