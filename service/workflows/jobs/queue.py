"""Queue long work, and see how it is going."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile

from service.domain import ids, limits
from service.domain.checks import Json, load
from service.domain.errors import NotFound
from service.domain.roles import Caller
from service.domain.training.options import RetrainShape
from service.store import jobs
from service.store.paging import Page
from service.workflows.cache import wait_for_caches
from service.workflows.installation import Installation


def _shown(job: Json) -> Json:
    result, problem = job["result"] or {}, job["problem"] or {}
    names = ("id", "kind", "status", "progress", "attempts", "options", "result", "problem")
    return {
        **{name: job[name] for name in (*names, "created_by", "created_at", "finished_at")},
        "model_version": result.get("model_version"),
        "error": problem.get("detail"),
    }


def _new_id() -> str:
    return ids.new_ids(1)[0][0]


def _queue(
    installation: Installation, caller: Caller, job_id: str, kind: str, options: Json
) -> Json:
    owner = {"key_id": caller.key_id, "created_by": caller.name}
    with installation.database.write() as connection:
        job = jobs.read(connection, job_id)
        return _shown(job or jobs.add(connection, id=job_id, kind=kind, options=options, **owner))


def queue_retrain(installation: Installation, caller: Caller, body: object) -> Json:
    return _queue(installation, caller, _new_id(), "retrain", load(RetrainShape(), body))


def queue_import(installation: Installation, caller: Caller, upload_id: str, options: Json) -> Json:
    """The job takes the upload's id, so queueing it twice makes one job."""
    return _queue(installation, caller, upload_id, "import", options)


def keep_upload(installation: Installation, path: Path) -> str:
    """Put a file in the database, where a trainer or a worker on any machine can read it."""
    upload_id = _new_id()
    with path.open("rb") as file:
        for part, data in enumerate(iter(partial(file.read, limits.MEGABYTE), b"")):
            with installation.database.write() as connection:
                jobs.add_file_part(connection, upload_id, part, data)
    return upload_id


@contextmanager
def uploaded_file(installation: Installation, upload_id: str) -> Iterator[Path]:
    with NamedTemporaryFile(prefix="creditline-") as file:
        if re.match(ids.PATTERN, upload_id):
            with installation.database.read() as connection:
                file.writelines(jobs.file_parts(connection, upload_id))
        if not file.tell():
            raise NotFound("unknown_upload", "This upload is empty, or has expired. Send it again.")
        file.flush()
        yield Path(file.name)


def read(installation: Installation, job_id: str) -> Json:
    with installation.database.read() as connection:
        job = jobs.read(connection, job_id) if re.match(ids.PATTERN, job_id) else None
    if not job:
        raise NotFound("unknown_job", "There is no job with this id.")
    if job["result"] and job["result"].get("promoted"):
        wait_for_caches()
    return _shown(job)


def page(installation: Installation, limit: int, cursor: str | None = None) -> Page:
    with installation.database.read() as connection:
        items, further = jobs.page(connection, limit, cursor)
    return Page([_shown(job) for job in items], further)


def counts(installation: Installation) -> list[Json]:
    with installation.database.read() as connection:
        return jobs.counts(connection)
