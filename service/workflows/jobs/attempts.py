"""The trainer's side of the queue: claim a job, run it, and account for how it ended."""

import time
from collections.abc import Callable

from service.domain import clock
from service.domain.checks import Json
from service.domain.errors import Conflict, Problem, Unavailable
from service.domain.roles import Caller
from service.store import idempotency, jobs
from service.store.database import Connection
from service.workflows.book.imports import import_file, sweep_if_idle
from service.workflows.installation import Installation
from service.workflows.jobs.queue import uploaded_file
from service.workflows.versions.retrain import retrain
from service.workflows.watcher import Watcher

MOST_ATTEMPTS = 3


def claim(installation: Installation) -> Json | None:
    with installation.database.read() as connection:
        if not (job_id := jobs.next_due(connection)):
            return None
    with installation.database.write() as connection:
        job = jobs.claim(connection, job_id, installation.settings.job_lease_seconds)
    if job and job["attempts"] > MOST_ATTEMPTS:
        _give_up(installation, job, "its trainer vanished")
        return None
    return job


def run(installation: Installation, job: Json, progress: Callable[[float], None]) -> None:
    def finish(connection: Connection, result: Json) -> None:
        ended = {"status": "succeeded", "progress": 1, "finished_at": clock.now()}
        if not jobs.update(connection, job, result=result, **ended):
            raise Conflict("job_lost", "Another trainer has taken this job over.")

    caller, watcher = Caller(job["key_id"], job["created_by"], "admin"), Watcher(progress, finish)
    try:
        if job["kind"] == "retrain":
            retrain(installation, caller, job["options"], watcher)
        else:
            with uploaded_file(installation, job["id"]) as path:
                import_file(installation, caller, path, job["options"], watcher)
    except Unavailable:
        raise
    except Problem as problem:
        _fail(installation, job, problem)


def renew(installation: Installation, job: Json, progress: float) -> None:
    lease_ends = time.time() + installation.settings.job_lease_seconds
    _update(installation, job, lease_ends=lease_ends, progress=progress)


def release(installation: Installation, job: Json) -> None:
    """Hand a job back at a shutdown, which is not the job's fault."""
    _update(installation, job, status="queued", lease_ends=0, attempts=job["attempts"] - 1)


def crashed(installation: Installation, job: Json, cause: str) -> None:
    if job["attempts"] < MOST_ATTEMPTS:
        _update(installation, job, status="queued", lease_ends=0)
    else:
        _give_up(installation, job, cause)


def _give_up(installation: Installation, job: Json, cause: str) -> None:
    detail = (
        f"The job was cut short {MOST_ATTEMPTS} times, the last because {cause}. "
        "Check the trainer's log and its memory, then start the job again."
    )
    _fail(installation, job, Problem("trainer_died", detail))


def _fail(installation: Installation, job: Json, problem: Problem) -> None:
    stated = {"code": problem.code, "detail": problem.detail, "errors": problem.errors}
    _update(installation, job, status="failed", problem=stated, finished_at=clock.now())


def _update(installation: Installation, job: Json, **values: object) -> None:
    with installation.database.write() as connection:
        jobs.update(connection, job, **values)


def tidy(installation: Installation) -> None:
    database = installation.database
    sweep_if_idle(database)
    with database.read() as connection:
        spent = jobs.spent_file_parts(connection)
    for part in spent:
        with database.write() as connection:
            jobs.drop_file_part(connection, **part)
    with database.write() as connection:
        idempotency.drop_expired(connection)
    # A reader may have been in the way when an erasure tried this.
    database.flush_log(0)
