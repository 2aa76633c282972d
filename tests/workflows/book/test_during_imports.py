"""An import stages its rows long before they show. Other changes meanwhile must not undo it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from service.domain import limits
from service.domain.access import Caller
from service.domain.book.imports import ImportOptions
from service.domain.decisioning.prediction import PredictionFilters
from service.store.database import Database
from service.workflows.book import imports, outcomes, records
from service.workflows.progress import ProgressCallback
from service.workflows.scoring import decisions
from tests.support.api import APPLICANT
from tests.support.load import all_at_once

AUDITOR = Caller("id", "auditor", "read")
HEADER = f"external_id,{','.join(APPLICANT)},age,defaulted\n"


def book(names, income, defaulted="no"):
    return HEADER + "".join(f"{name},{income},1,1,1,{income},{defaulted}\n" for name in names)


@pytest.fixture
def importing(api, tmp_path):
    """Imports a text, and calls `meanwhile` when every row is staged."""

    def run(text, meanwhile):
        (path := tmp_path / "book.csv").write_text(text)
        caller = Caller("cli", "cli", "admin")
        source = imports.SourceFile(path, ImportOptions())
        imports.import_file(api.installation, caller, source, ProgressCallback(checked=meanwhile))

    return run


@pytest.mark.slow
def test_a_change_that_would_undo_a_staged_row_is_refused(live, importing):
    live.upload(book("ABC", 30))
    a, _, c = (f"/v1/applicants/{x['id']}" for x in live.everything("/v1/applicants")[-3:])
    review = f"/v1/predictions/{live.predict(APPLICANT | {'external_id': 'B'})['id']}/review"

    def meanwhile(file):
        crossing = [
            ("PATCH", a, {"current_debt": 7}),
            ("PATCH", c, {"external_id": "NEW"}),
            ("POST", review, {"decision": "approve"}),
            ("POST", "/v1/applicants", APPLICANT | {"external_id": "A", "defaulted": False}),
        ]
        assert [x.json()["code"] for x in all_at_once(live, crossing)] == ["import_running"] * 4
        live.call("PATCH", c, {"current_debt": 7})

    importing(book(["A", "B", "NEW"], 40, "yes"), meanwhile)
    found = [
        (x["external_id"], x["age"], x["current_debt"], x["defaulted"]) for x in live.stored()[-4:]
    ]
    assert found == [
        ("A", 40, 1, True),
        ("B", 40, 1, True),
        ("C", 30, 7, False),
        ("NEW", 40, 1, True),
    ]


def test_a_correction_waits_for_a_short_import_and_both_changes_are_kept(
    api, importing, monkeypatch
):
    api.upload(book("A", 30))
    is_waiting, book_lock, corrections = threading.Event(), Database.book_lock, []

    def meanwhile(file):
        monkeypatch.setattr(Database, "book_lock", lambda x: is_waiting.set() or book_lock(x, 60))
        corrections.append(pool.submit(api.call, "PATCH", "/v1/applicants/1", {"current_debt": 7}))
        assert is_waiting.wait(60)

    with ThreadPoolExecutor() as pool:
        importing(book("A", 40), meanwhile)
    corrections[0].result()
    assert [(x["annual_income"], x["current_debt"]) for x in api.stored()] == [(40, 7)]


def test_what_a_killed_import_left_staged_stops_no_correction(api, importing, monkeypatch):
    api.upload(book("A", 30))

    def die(file):
        monkeypatch.setattr(imports, "sweep", lambda database: None)
        raise SystemExit

    with pytest.raises(SystemExit):
        importing(book("A", 40), die)
    api.call("PATCH", "/v1/applicants/1", {"current_debt": 7})
    assert [(x["annual_income"], x["current_debt"]) for x in api.stored()] == [(30, 7)]


@pytest.mark.parametrize(
    "export",
    [
        partial(records.export, caller=AUDITOR),
        outcomes.export,
        partial(decisions.export, caller=AUDITOR, filters=PredictionFilters()),
    ],
)
@pytest.mark.slow
def test_an_export_holds_one_state(live, export):
    names = [f"N{n}" for n in range(limits.PAGE_ROWS + 50)]
    live.upload(book(names, 30))
    oldest = live.batch([APPLICANT] * len(names))[0]["id"]
    export = partial(export, live.installation, form="csv")
    before, parts = b"".join(export()), export()
    begun = next(parts) + next(parts)
    live.upload(book(names, 40, "yes"))
    live.post(f"/v1/predictions/{oldest}/review", {"decision": "approve"})
    assert begun + b"".join(parts) == before != b"".join(export())
