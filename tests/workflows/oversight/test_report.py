import time
from decimal import Decimal

from tests.support.api import APPLICANT, WEAK
from tests.support.html_tables import tables_of

DAY = 86_400


def test_a_period_holds_its_own_decisions_and_the_versions_that_were_live_in_it(live, monkeypatch):
    def on(day):
        """Counted from 2100-01-01."""
        now = 4_102_444_800 + day * DAY
        monkeypatch.setattr(time, "time", lambda: now)
        monkeypatch.setattr(time, "time_ns", lambda: now * 10**9)

    live.predict()
    live.set_policy({"cutoff": 0.6})
    on(10)
    predictions = live.batch([APPLICANT] * 3 + [WEAK])
    on(40)
    live.post("/v1/admin/rollback", key=live.key("admin", "<b>risk</b>"))
    live.predict(WEAK)
    on(59)
    live.set_policy({})
    live.predict()
    page = live.get("/v1/report?since=2100-01-01&until=2100-03-01")
    report = tables_of(page)
    assert {month: row["Final"] for month, row in report["By month"].items()} == {
        "2100-01": "4",
        "2100-02": "1",
    }
    assert {name: row["Put live"] for name, row in report["Which version was live"].items()} == {
        "Version 2": "Promoted by admin",
        "Version 1": "Rolled back to by <b>risk</b>",
    }
    assert "Versions 1, 2" in report
    assert f"come to {3 * Decimal(str(predictions[0]['credit_line'])):,.2f}" in page
    assert not [mark for mark in ("<b>", "<script", "src=", "href=", "url(") if mark in page]


def test_an_empty_service_has_a_report_and_a_backward_period_is_refused(api):
    assert "No version was live" in api.get("/v1/report")
    assert "until" in api.get("/v1/report?since=2026-02-01&until=2026-01-01", 422)["errors"]
