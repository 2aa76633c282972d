import re

from tests.support import books
from tests.support.visitor import Visitor


def ticks_under(page, label):
    """Returns the tick labels of the first chart whose horizontal axis has this label."""
    chart = next(x for x in page.split("<figure") if f'across">{label}<' in x)
    return re.findall(r'text-anchor="middle"[^>]*>([^<]*)', chart)


def test_a_curve_spans_all_that_was_seen_and_names_years_and_no_value(new_api):
    api, rows = new_api(), books.small_book()
    extra = {
        name: {"type": "integer", "required": False, "features": ["linear"]}
        for name in ("reports", "built")
    }
    derived = {"burden": {"ratio": ["current_debt", "annual_income"]}}
    api.put("/v1/schema", {"fields": books.DEFAULT_SCHEMA["fields"] | extra, "derived": derived})
    for at, row in enumerate(rows):
        row |= {"reports": 20 if at < 3 else int(at % 50 == 0), "built": 1975 + at % 20}
    api.post("/v1/applicants", rows, 201)
    api.retrain(promote=True, holdout=0)
    card = api.get("/v1/models/1/card")
    assert (ticks_under(card, "Reports")[-1], "1980" in ticks_under(card, "Built")) == ("20", True)
    assert "With no value: " in card
    assert "current_debt / annual_income" in card


def test_a_version_that_only_refers_shows_no_total_line_of_0(new_api):
    api = new_api()
    rows = [row | {"approved": None} for row in books.small_book() if row["credit_line"]]
    api.post("/v1/applicants", rows, 201)
    api.retrain(promote=True)
    effect = Visitor(api).open("/policy").press("Save and see the effect", {"line.max": 3000})
    totals = api.get("/v1/models/1/compare/2")["records"]["referred_line"]
    assert totals["a"] > totals["b"] > 0
    assert ("Total line granted" in effect.text, "proposed for referrals" in effect.text) == (
        False,
        True,
    )


def test_versions_show_their_author(lender):
    ana = Visitor(lender, lender.key("admin", "Ana"))
    ana.open("/policy").press("Save and see the effect", {"line.max": 3000})
    rows = re.findall(r">Version (\d)</a>.*?UTC</td>\s*<td>(\w+)", ana.open("/versions").html, re.S)
    assert rows == [("2", "Ana"), ("1", "admin")]
