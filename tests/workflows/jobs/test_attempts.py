import pytest

from service.domain.access import Caller
from service.domain.book.imports import ImportOptions
from service.domain.errors import Conflict, NotFound, Unavailable
from service.domain.schema.document import DEFAULT_SCHEMA, SchemaDocument
from service.domain.schema.fields import Schema
from service.store import jobs, tables
from service.workflows.book.imports import SourceFile
from service.workflows.change_request import ChangeRequest
from service.workflows.jobs import attempts, queue, uploads
from tests.support.api import APPLICANT

LEASE = 15
BOOK = ",".join(APPLICANT) + "\n1,2,3,4\n"


def queued(api, kind="retrain"):
    if kind == "retrain":
        return api.post("/v1/admin/retrain", {"promote": True}, 202)["id"]
    return api.upload(BOOK, status=202, headers={"Prefer": "respond-async"})["id"]


def run(api, attempt):
    attempts.run(api.installation, attempt, lambda share: None)


def status_of(api, job_id):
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
    assert (status_of(live, job_id), versions_and_records()) == (("running", 2), (1, 400))
    for _ in range(2):
        run(live, current)
        assert (status_of(live, job_id), versions_and_records()) == (("succeeded", 2), done)


def test_jobs_run_oldest_first_and_one_at_a_time(api, later):
    first, _ = queued(api), queued(api)
    attempt = attempts.claim(api.installation)
    later(LEASE - 5)
    attempts.renew(api.installation, attempt.job, 0.5)
    later(LEASE - 5)
    assert (attempt.job.id, attempts.claim(api.installation)) == (first, None)
    # A second trainer that saw the job as due a moment before the first one claimed it.
    with api.installation.database.write() as connection:
        assert jobs.claim(connection, first, LEASE) is None


def test_a_job_whose_trainers_keep_vanishing_fails_after_three(api, later):
    job_id, claimed = queued(api), []
    for _ in range(4):
        claimed.append(bool(attempts.claim(api.installation)))
        later(LEASE + 1)
    assert claimed == [True, True, True, False]
    assert api.get(f"/v1/jobs/{job_id}")["problem"]["code"] == "trainer_died"


def test_a_shutdown_costs_the_job_no_attempt(api):
    job_id = queued(api)
    attempts.release(api.installation, attempts.claim(api.installation).job)
    assert status_of(api, job_id) == ("queued", 0)


def test_an_outage_does_not_fail_the_job(live):
    def outage(share):
        raise Unavailable("database_unavailable", "Away.")

    job_id = queued(live)
    with pytest.raises(Unavailable):
        attempts.run(live.installation, attempts.claim(live.installation), outage)
    assert status_of(live, job_id) == ("running", 1)


def test_an_upload_is_queued_once_and_kept_until_its_job_ends_or_an_hour_passes(
    api, later, tmp_path
):
    def is_kept(upload_id):
        attempts.tidy(api.installation)
        try:
            with uploads.uploaded_file(api.installation, upload_id) as stored:
                return stored.read_text() == BOOK
        except NotFound:
            return False

    (path := tmp_path / "book.csv").write_text(BOOK)
    used, abandoned = (uploads.keep_upload(api.installation, path) for _ in range(2))
    request = ChangeRequest(api.installation, Caller("id", "me", "admin"))
    source = SourceFile(path, ImportOptions())
    with pytest.raises(Conflict, match="schema has just changed"):
        queue.queue_import(request, used, source._replace(schema=Schema(SchemaDocument(fields={}))))
    for _ in range(2):
        queue.queue_import(request, used, source._replace(schema=Schema(DEFAULT_SCHEMA)))
    assert (is_kept(used), is_kept(abandoned), len(api.everything("/v1/jobs"))) == (True, True, 1)
    later(3601)
    assert (is_kept(used), is_kept(abandoned)) == (True, False)
    api.finished({"id": used})
    assert not is_kept(used)


def test_tidying_drops_idempotency_keys_that_have_expired(live, later):
    live.predict(headers={"Idempotency-Key": "once"})
    for seconds, left in ((0, 1), (25 * 3600, 0)):
        later(seconds)
        attempts.tidy(live.installation)
        with live.installation.database.read() as connection:
            assert len(connection.execute(tables.idempotency_keys.select()).all()) == left


@pytest.mark.parametrize("kind", ["retrain", "import"])
def test_a_job_that_is_cancelled_before_or_while_it_runs_changes_nothing(live, kind):
    running, waiting = queued(live, kind), queued(live, kind)
    attempt = attempts.claim(live.installation)
    live.call("DELETE", f"/v1/jobs/{waiting}", status=403, key=live.key("officer"))
    for job_id in (waiting, running):
        live.call("DELETE", f"/v1/jobs/{job_id}", status=204)
    run(live, attempt)
    assert attempts.claim(live.installation) is None
    for job_id in (waiting, running):
        job = live.get(f"/v1/jobs/{job_id}")
        assert (job["status"], job["problem"]["code"]) == ("failed", "cancelled")
        assert live.call("DELETE", f"/v1/jobs/{job_id}", status=409)["code"] == "job_finished"
    assert (len(live.everything("/v1/models")), live.get("/v1/applicants")["total"]) == (1, 400)
    assert [x["action"] for x in live.everything("/v1/audit")[:2]] == ["job_cancelled"] * 2
    live.call("DELETE", "/v1/jobs/nothing", status=404)
