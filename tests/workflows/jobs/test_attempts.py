import pytest

from service.workflows.jobs import attempts
from tests.support.api import APPLICANT

LEASE = 15
BOOK = ",".join(APPLICANT) + "\n1,2,3,4\n"


def queued(api, kind="retrain"):
    if kind == "retrain":
        return api.post("/v1/admin/retrain", {"promote": True}, 202)["id"]
    return api.upload(BOOK, status=202, headers={"Prefer": "respond-async"})["id"]


def run(api, attempt):
    attempts.run(api.installation, attempt, lambda share: None)


def standing(api, job_id):
    job = api.get(f"/v1/jobs/{job_id}")
    return job["status"], job["attempts"]


@pytest.mark.parametrize(("kind", "done"), [("retrain", (2, 400)), ("import", (1, 401))])
def test_an_attempt_that_lost_its_job_changes_nothing(live, later, kind, done):
    def versions_and_records():
        return len(live.everything("/v1/models")), live.get("/v1/applicants")["total"]

    job_id, stale = queued(live, kind), attempts.claim(live.installation)
    later(LEASE + 1)
    current = attempts.claim(live.installation)
    run(live, stale)
    assert (standing(live, job_id), versions_and_records()) == (("running", 2), (1, 400))
    for _ in range(2):
        run(live, current)
        assert (standing(live, job_id), versions_and_records()) == (("succeeded", 2), done)
