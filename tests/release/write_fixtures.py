"""`python -m tests.release.write_fixtures FOLDER` stores synthetic data in today's formats."""

import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from service.settings import Settings
from service.workflows.installation import open_installation
from tests.support import books
from tests.support.api import ADMIN_KEY, InProcess
from tests.support.postgres import Postgres, fresh_database, program
from tests.support.scorecards import rule

NUMBER, OPTIONAL = {"type": "number"}, {"type": "number", "required": False}
SCHEMA = {
    "currency": "JPY",
    "fields": {
        "annual_income": NUMBER
        | {"min": 0, "features": ["auto", "log"], "direction": "up", "reason": "Income is too low"},
        "years_in_residence": NUMBER | {"features": ["< 1", "> 5"]},
        "years_in_job": OPTIONAL | {"missing_codes": [-999], "features": ["linear", "^2"]},
        "current_debt": NUMBER | {"min": 0},
        "home": {"type": "category", "values": ["own", "rent", "boat"]},
        "insured": {"type": "boolean"},
        "age": OPTIONAL | {"use": "rules", "monitor": True, "groups": [30, 50]},
    },
    "derived": {"burden": {"ratio": ["current_debt", "annual_income"]}},
}
POLICY = rule(("current_debt", ">", 30_000), name="debt") | {
    "refer_between": [0.1, 0.9],
    "risk": {"refer_above": 0.3, "decline_above": 0.6},
    "grades": [
        {"name": "A", "up_to": 0.2, "interest_rate": 0.129},
        {"name": "B", "max_line": 4000},
    ],
    "line": {"min": 500, "caps": [{"field": "annual_income", "times": 0.12}]},
}
ONCE = {"Idempotency-Key": "once"}


def fill(api):
    records = [
        row
        | {"home": "own" if n % 3 else "rent", "insured": n % 2 == 0}
        | {"defaulted": (row["current_debt"] > 15_000) != (n % 9 == 0) if row["approved"] else None}
        | ({} if n % 11 else {"years_in_job": -999, "external_id": None})
        for n, row in enumerate(books.small_book(100))
    ]
    api.put("/v1/schema", SCHEMA)
    api.post("/v1/applicants", records, 201)
    api.retrain(promote=True)
    api.promote(api.put("/v1/policy", POLICY, headers=ONCE)["model_version"])
    sent = [
        {name: row[name] for name in SCHEMA["fields"]}
        | {"external_id": f"N{n}", "subject_id": f"P{n // 2}"}
        for n, row in enumerate(records[:12])
    ]
    odd = sent[1] | {"external_id": "odd", "annual_income": 9e6, "home": "boat"}
    review = f"/v1/predictions/{api.batch([*sent, sent[0], odd], headers=ONCE)[-1]['id']}/review"
    api.post(review, {"decision": "approve", "credit_line": 5_000_000})
    reasons = [{"code": "score_annual_income"}, {"text": "Employment not verified"}]
    api.put(review, {"decision": "decline", "note": "Corrigé", "reasons": reasons})
    api.report("N2", True)
    api.report("R0-1", False, "2025-06-30")
    assert api.predict(sent[3], "version=1")["trial"]
    api.predict(sent[1] | {"external_id": " odd "})
    tape = "R0-2,2025-04-30,30\nR0-2,2025-06-30,0\nR0-2,2025-05-31,95\nR0-1,2025-07-31,15\n"
    api.upload_outcomes("external_id,as_of,days_past_due\n" + tape)
    api.post("/v1/applicants", records[1] | {"external_id": "erased"}, 201)
    api.predict(sent[4] | {"external_id": "erased", "subject_id": None})
    api.post("/v1/admin/erase", {"external_id": "erased", "force": True})
    api.post("/v1/admin/models/1/allow")


def write(folder, url):
    # No trainer runs, so the events stay in the outbox.
    settings = Settings(url, ADMIN_KEY, webhook_url="http://creditline.test", webhook_secret=b"x")
    fill(api := InProcess(open_installation(settings)))
    expected = {
        "policy": api.get("/v1/policy"),
        "records": api.stored(),
        "outcomes": api.everything("/v1/outcomes"),
        "histories": {x: api.history(x) for x in ("N2", "R0-1", "R0-2")},
        "predictions": api.everything("/v1/predictions"),
        "webhooks_waiting": int(re.search(r"webhooks_waiting (\d+)", api.get("/metrics"))[1]),
    }
    for name, content in (("expected", expected), ("model", api.get("/v1/models/2/export"))):
        (folder / f"{name}.json").write_text(json.dumps(content) + "\n", "utf-8")
    api.installation.database.close()


def main(folder):
    folder.mkdir(exist_ok=True)
    with Postgres() as server, fresh_database(server.url) as url:
        write(folder, url)
        command = [program("pg_dump"), "--inserts", "--no-owner", url]
        lines = subprocess.check_output(command, encoding="utf-8").splitlines(keepends=True)
        statements = (x for x in lines if not x.startswith(("--", "\\", "\n")))
        (folder / "postgresql.sql").write_text("".join(statements), "utf-8")
    with TemporaryDirectory() as place:
        write(folder, f"sqlite:///{place}/creditline.db")
        with closing(sqlite3.connect(f"{place}/creditline.db")) as connection:
            (folder / "sqlite.sql").write_text("\n".join(connection.iterdump()) + "\n", "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
