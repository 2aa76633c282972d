"""Queue long work, and see how it is going."""

import re
import time
from pathlib import Path

from service.domain import ids
from service.domain.access import Caller
from service.domain.book.imports import ImportOptions
from service.domain.errors import Conflict, NotFound
from service.domain.events import JobFinished
from service.domain.jobs import Failure, ImportJob, Job, JobCount, TrainingJob
from service.domain.schema.document import SchemaDocument
from service.domain.structs import copy_as
from service.domain.training.options import TrainingOptions
from service.store import audit, events, jobs, schemas, state, versions
from service.store.idempotency_keys import IdempotencyKey
from service.store.paging import Page
from service.workflows.cache import wait_for_caches
from service.workflows.idempotency import run_once, stored_result
from service.workflows.installation import Installation
from service.workflows.jobs.uploads import keep_upload


def queue_retrain(
    installation: Installation,
    caller: Caller,
    options: TrainingOptions,
    idempotency_key: IdempotencyKey | None = None,
) -> TrainingJob:
    def change() -> TrainingJob:
        asked = options.inheriting(versions.live_risk_options(connection))
        return copy_as(jobs.add(connection, ids.new_id(), caller, TrainingJob, asked), TrainingJob)

    with installation.database.write() as connection:
        return run_once(connection, idempotency_key, TrainingJob, change)


def queue_import(
    installation: Installation,
    caller: Caller,
    upload_id: str,
    options: ImportOptions,
    kind: type[ImportJob],
    checked_by: SchemaDocument,
) -> Job:
    """The job takes the upload's id, so queueing it twice makes one job."""
    with installation.database.write() as connection:
        state.lock(connection)
        if job := jobs.read(connection, upload_id):
            return job
        if schemas.current(connection).document != checked_by:
            raise Conflict(
                "changed_meanwhile", "The schema has just changed. Nothing was imported."
            )
        return jobs.add(connection, upload_id, caller, kind, options)


def queue_file(
    installation: Installation,
    caller: Caller,
    path: Path,
    options: ImportOptions,
    idempotency_key: IdempotencyKey | None,
    kind: type[ImportJob],
) -> ImportJob:
    def change() -> ImportJob:
        return copy_as(jobs.add(connection, upload_id, caller, kind, options), kind)

    with installation.database.read() as connection:
        if job := stored_result(connection, idempotency_key, kind, time.time()):
            return job
    upload_id = keep_upload(installation, path)
    with installation.database.write() as connection:
        return run_once(connection, idempotency_key, kind, change)


def find(installation: Installation, job_id: str) -> Job | None:
    with installation.database.read() as connection:
        return jobs.read(connection, job_id) if re.match(ids.PATTERN, job_id) else None


def read(installation: Installation, job_id: str) -> Job:
    if not (job := find(installation, job_id)):
        raise NotFound("unknown_job", "There is no job with this id.")
    if isinstance(job, TrainingJob) and job.result and job.result.promoted:
        # Whoever reads that a version went live must find it live on every worker.
        wait_for_caches()
    return job


def as_seen_by(caller: Caller, job: Job) -> Job:
    """An import quotes its bad cells, and those may hold monitored traits."""
    if isinstance(job, TrainingJob) or caller.may("monitored"):
        return job
    return job.without_quotations("The import failed. An admin or a read key can see why.")


def cancel(installation: Installation, caller: Caller, job_id: str) -> None:
    """A job ends in the transaction that makes its result, so a cancelled one changes nothing."""
    job, cancelled = (
        read(installation, job_id),
        Failure("cancelled", f"{caller.name} cancelled this job.", {}),
    )
    with installation.database.write() as connection:
        state.lock(connection)
        if not jobs.cancel(connection, job_id, cancelled):
            raise Conflict("job_finished", "This job has ended already.")
        events.add(connection, JobFinished(job_id, job.kind, "failed"))
        audit.add(connection, caller, "job_cancelled", job_id=job_id)


def page(installation: Installation, limit: int, cursor: str | None = None) -> Page[Job]:
    with installation.database.read() as connection:
        return jobs.page(connection, limit, cursor)


def counts(installation: Installation) -> list[JobCount]:
    with installation.database.read() as connection:
        return jobs.counts(connection)
