"""One lender's calls to every route, good and bad, and what came back."""

import json
import re
from pathlib import Path

from tests.support.books import repaid_book
from tests.support.release import content_of

_FIXTURES = Path(__file__).parents[1] / "fixtures/format-1"
MODEL = json.loads((_FIXTURES / "model.json").read_text("utf-8"))
RECORDS = json.loads((_FIXTURES / "expected.json").read_text("utf-8"))["records"]
APPLICANTS = [
    {name: x for name, x in record.items() if name in MODEL["schema"]["fields"]}
    | {"external_id": f"N{index}", "subject_id": f"P{index // 2}"}
    for index, record in enumerate(RECORDS[:40])
]
APPLICANTS.append(APPLICANTS[1] | {"external_id": "odd", "home": "boat", "annual_income": 9e6})
FILE_WITHOUT_IDS = (
    "annual_income;years_in_residence;current_debt;home;insured;approved;credit_line\n"
    + "51.000,50;2;900;own;yes;yes;5.000\n" * 2
    + "18.000;0,5;30.000;rent;no;no;\n"
)
TENSORS = [
    {"name": name, "datatype": "FP64", "shape": [2], "data": [row[name] for row in APPLICANTS[:2]]}
    for name in MODEL["schema"]["fields"]
]
RETRIED = [
    ("/v1/predictions", APPLICANTS[0]),
    ("/v1/predictions?explain=true&version=4", APPLICANTS[3]),
    ("/v1/predictions/batch", {"applicants": APPLICANTS}),
    ("/v2/models/creditline/infer?explain=true", {"inputs": TENSORS}),
    ("/v2/models/creditline/versions/4/infer", {"inputs": TENSORS, "id": "mine"}),
]
# Every key that a policy has, given as people write them: whole numbers, defaults, empty lists.
POLICIES = [
    {"cutoff": 0.6, "unfamiliar": "refer", "rules": [], "line": {}},
    MODEL["policy"]
    | {
        "line": MODEL["policy"]["line"] | {"max": 9000.5},
        "rules": [
            *MODEL["policy"]["rules"],
            {
                "id": "afloat",
                "when": [
                    {"field": "home", "op": "in", "value": ["boat"]},
                    {"field": "insured", "op": "==", "value": False},
                ],
                "then": "refer",
                "reason": "A boat needs insurance",
            },
        ],
    },
]
REPAID = [
    row | {"home": "own" if n % 3 else "rent", "insured": n % 2 == 0}
    for n, row in enumerate(repaid_book(600, seed=2))
]
RISK_POLICY = {
    "risk": {"refer_above": 0.1, "decline_above": 0.3},
    "grades": [{"name": "A", "up_to": 0.05, "interest_rate": 0.129}, {"name": "B"}],
}
_HEADERS = ("Content-Type", "Location", "Content-Disposition", "WWW-Authenticate", "Retry-After")
_DIFFERS_BETWEEN_RUNS = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"  # The id of a prediction or a job.
    r"|20(2[6-9]|[3-9]\d)-\d\d-\d\dT[\d:]{8}Z"  # Now. The book's own dates are earlier.
    r'|(?<=["/])(cl_[\w-]{43}|[0-9a-f]{12}|[0-9a-f]{32})(?="|$)'  # Keys and installations.
    r'|(?<="checksum":")sha256:\w+'  # It covers the moment and the installation.
)


def _forget_where_failures_stopped(jobs):
    """Progress is stored a few times a second, so a failed job's depends on the machine's speed."""
    for job in jobs:
        if job["status"] == "failed":
            assert 0 <= job["progress"] <= 1
            job["progress"] = "*"


class Tour:
    def __init__(self, server, masked=False):
        self.server, self.replies, self.asked, self._masked = server, {}, set(), masked

    def _shown(self, text):
        return _DIFFERS_BETWEEN_RUNS.sub("*", text) if self._masked else text

    def ask(self, method, path, body=None, **details):
        reply = self.server.http.request(method, path, json=body, **details)
        assert reply.status_code < 500, reply.text
        media_type = reply.headers.get("Content-Type", "")
        self.asked.add((method, path.partition("?")[0]))
        name = f"{len(self.replies)} {method} {self._shown(path)}"
        content = reply.text and content_of(media_type, self._shown(reply.text))
        if self._masked and path.startswith("/v1/jobs"):
            _forget_where_failures_stopped(content.get("items", [content]))
        self.replies[name] = {
            "status": reply.status_code,
            "headers": {n: self._shown(reply.headers[n]) for n in _HEADERS if n in reply.headers},
            "content": content,
        }
        return reply.json() if "json" in media_type and reply.text else None

    def _job(self, path, body=None, **details):
        self.server.finished(self.ask("POST", path, body, **details))

    def build(self):
        self.ask("POST", "/v1/predictions", APPLICANTS[0])
        self.ask("PUT", "/v1/schema", {"fields": {"a": {"type": "numbr"}}})
        self.ask("PUT", "/v1/schema", MODEL["schema"] | {"columns": {"Branch": None}})
        self.ask("PUT", "/v1/policy", POLICIES[0])
        self._job("/v1/admin/retrain", {"pocket": {"variant": "tuned"}})
        self.ask("POST", "/v1/applicants", RECORDS[:-1])
        self.ask("POST", "/v1/applicants", RECORDS[-1])
        self.ask("PATCH", "/v1/applicants/2", {"age": None, "current_debt": 7000.5})
        self.ask("DELETE", "/v1/applicants/3")
        self.ask("PUT", "/v1/schema", {"fields": {"age": {"type": "number", "max": 30}}})
        self.ask("POST", "/v1/schema/infer", content=FILE_WITHOUT_IDS)
        self.ask("POST", "/v1/applicants/import", content=FILE_WITHOUT_IDS)
        later = {"content": FILE_WITHOUT_IDS + "lots;1;1;own;no;no;\n"}
        self.ask("POST", "/v1/applicants/import", **later)
        later["headers"] = {"Prefer": "respond-async"}
        self._job("/v1/applicants/import?skip_invalid=true&dry_run=false&decimal=comma", **later)
        self._job("/v1/applicants/import", **later)
        self._job("/v1/admin/retrain", {"promote": True, "pocket": {"variant": "tuned"}})
        self._job("/v1/admin/retrain", {"holdout": 0, "pocket": {"variant": "pla"}, "note": "é"})
        self._job("/v1/admin/retrain", {"split": "latest", "pocket": {"variant": "textbook"}})
        self.ask("PUT", "/v1/policy", {"cutoff": 2})
        self.ask("PUT", "/v1/policy", POLICIES[1])
        self.ask("POST", "/v1/admin/models/2/promote")
        self.ask("POST", "/v1/admin/rollback")
        self.ask("POST", "/v1/admin/models/4/promote", {"force": True})
        self.ask("POST", "/v1/admin/models/import", MODEL)
        self.ask("POST", "/v1/admin/models/import", MODEL | {"note": "edited"})
        self.decide()
        self.ask("POST", "/v1/predictions?record=false&explain=true", APPLICANTS[5])
        self.ask("POST", "/v1/predictions?record=false&version=1", APPLICANTS[5])
        self.ask("POST", "/v1/predictions", APPLICANTS[5] | {"home": "cave"})
        self.ask("POST", "/v1/predictions", {}, headers={"Authorization": "Bearer nobody"})
        self.ask("POST", "/v2/models/creditline/infer", {"inputs": TENSORS[1:]})
        [referral, *_] = self.ask("GET", "/v1/predictions?awaiting_review=true")["items"]
        for _ in range(2):
            review = {"decision": "approve", "credit_line": 4000, "note": "Known"}
            self.ask("POST", f"/v1/predictions/{referral['id']}/review", review)
        self.ask(
            "POST", "/v1/predictions", APPLICANTS[6] | {"external_id": "X", "subject_id": "gone"}
        )
        for force in (False, True):
            self.ask("POST", "/v1/admin/erase", {"subject_id": "gone", "force": force})
        key = self.ask("POST", "/v1/admin/keys", {"role": "read", "name": "auditor"})
        self.ask("DELETE", f"/v1/admin/keys/{key['id']}")
        return self

    def decide(self):
        for index, (path, body) in enumerate(RETRIED):
            self.ask("POST", path, body, headers={"Idempotency-Key": f"try-{index}"})
        return self

    def read(self):
        job = self.ask("GET", "/v1/jobs")["items"][0]
        paths = [f"/v1/jobs/{job['id']}", "/v1/jobs?limit=2", "/v1/jobs/none"]
        for item in self.ask("GET", "/v1/predictions")["items"]:
            paths += [f"/v1/predictions/{item['id']}{more}" for more in ("", "/replay")]
        for version in (1, 2, 3, 4, 5, "live", 9):
            parts = ("", "/export", "/export?format=sql", "/card", "/compare/1")
            paths += [f"/v1/models/{version}{part}" for part in parts]
        for model in ("/v2/models/creditline", "/v2/models/creditline/versions/2"):
            paths += [model, f"{model}/ready"]
        lists = ("applicants", "predictions", "models", "promotions", "audit")
        paths += [f"/v1/{name}{query}" for name in lists for query in ("", "?limit=2", "?limit=0")]
        paths += [f"/v1/{name}?format=csv" for name in lists[:2]]
        paths += ["/v1/applicants/2", "/v1/schema", "/v1/policy", "/v1/admin/keys"]
        paths += ["/v1/monitoring?since=2020-01-01", "/v1/monitoring?until=2020-01-01", "/metrics"]
        paths += ["/health/live", "/health/ready", "/v2", "/v2/health/live", "/v2/health/ready"]
        for path in paths:
            self.ask("GET", path)
        return self

    def lend(self):
        """The routes that came with the latest release: outcomes, risk and corrections."""
        self.ask("POST", "/v1/applicants", REPAID)
        self._job("/v1/admin/retrain", {"promote": True})
        self.ask("PUT", "/v1/policy", RISK_POLICY)
        self.ask("POST", "/v1/admin/models/7/promote?expect_live=6")
        sent = [x | {"external_id": f"L{n}", "subject_id": None} for n, x in enumerate(APPLICANTS)]
        answers = self.ask("POST", "/v1/predictions/batch", {"applicants": sent})["predictions"]
        granted = [x["external_id"] for x in answers if x["decision"] == "approve"]
        referral = next(x for x in answers if x["decision"] == "refer")
        review = f"/v1/predictions/{referral['id']}/review"
        self.ask("POST", review, {"decision": "decline", "reasons": [{"text": "No payslip"}]})
        self.ask("PUT", review, {"decision": "approve", "credit_line": 2500})
        outcomes = [{"external_id": x, "defaulted": n % 3 == 0} for n, x in enumerate(granted)]
        self.ask("POST", "/v1/outcomes", outcomes)
        self.ask(
            "POST", "/v1/outcomes", {"external_id": referral["external_id"], "defaulted": True}
        )
        self.ask("POST", "/v1/outcomes", {"external_id": "nobody", "defaulted": True})
        file = "external_id,defaulted,as_of\nR0-1,no,2025-06-30\nR0-3,yes,2025-03-31\n"
        self.ask("POST", "/v1/outcomes/import?dry_run=true", content=file)
        self._job("/v1/outcomes/import", content=file, headers={"Prefer": "respond-async"})
        self.ask("DELETE", "/v1/outcomes/2")
        self.ask("POST", "/v2/models/creditline/infer", {"inputs": TENSORS})
        return self

    def read_loans(self):
        paths = ["/v1/outcomes?limit=1000", "/v1/outcomes?format=csv", "/v1/backtest", "/v1/report"]
        paths += [f"/v1/models/7{x}" for x in ("", "/cutoffs", "/export?format=sql", "/compare/6")]
        for path in paths:
            self.ask("GET", path)
        return self
