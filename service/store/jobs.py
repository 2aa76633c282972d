"""The job queue. A trainer claims a job for the length of a lease, and renews that as it works."""

import time
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from service.domain import clock
from service.domain.checks import Json
from service.store.database import Connection
from service.store.paging import Page, fetch, newest_first
from service.store.tables import job_files, jobs

_c = jobs.c
_OPEN = _c.status.in_(["queued", "running"])


def add(connection: Connection, **values: Any) -> Json:
    fresh = {"status": "queued", "progress": 0, "attempts": 0, "lease_ends": 0}
    added = jobs.insert().values(**fresh, **values, created_at=clock.now())
    return fetch(connection, added.returning(jobs))[0]


def read(connection: Connection, job_id: str) -> Json | None:
    return next(iter(fetch(connection, sa.select(jobs).where(_c.id == job_id))), None)


def page(connection: Connection, limit: int, cursor: str | None) -> Page:
    return newest_first(connection, sa.select(jobs), _c.id, limit, cursor)


def counts(connection: Connection) -> list[Json]:
    query = sa.select(_c.kind, _c.status, sa.func.count().label("count"))
    return fetch(connection, query.group_by(_c.kind, _c.status))


def is_import_open(connection: Connection) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(_OPEN, _c.kind == "import"))))


def next_due(connection: Connection) -> str | None:
    """The oldest open job, unless a trainer has it. A retrain thus sees the imports before it."""
    oldest = connection.execute(
        sa.select(_c.id, _c.lease_ends).where(_OPEN).order_by(_c.id)
    ).first()
    return oldest.id if oldest and oldest.lease_ends < time.time() else None


def claim(connection: Connection, job_id: str, lease_seconds: float) -> Json | None:
    now = time.time()
    claimed = jobs.update().where(_c.id == job_id, _OPEN, _c.lease_ends < now)
    claimed = claimed.values(
        status="running", attempts=_c.attempts + 1, progress=0, lease_ends=now + lease_seconds
    )
    return next(iter(fetch(connection, claimed.returning(jobs))), None)


def update(connection: Connection, job: Json, **values: Any) -> bool:
    """False if the job has ended, or has passed to a later attempt."""
    mine = (_c.id == job["id"]) & (_c.attempts == job["attempts"]) & (_c.status == "running")
    return connection.execute(jobs.update().where(mine).values(values)).rowcount == 1


def add_file_part(connection: Connection, job_id: str, part: int, data: bytes) -> None:
    row = {"job_id": job_id, "part": part, "data": data, "stored": time.time()}
    connection.execute(job_files.insert().values(row))


def file_parts(connection: Connection, job_id: str) -> Iterator[bytes]:
    query = sa.select(job_files.c.data).where(job_files.c.job_id == job_id)
    yield from connection.scalars(query.order_by(job_files.c.part).execution_options(yield_per=4))


def spent_file_parts(connection: Connection) -> list[Json]:
    """Parts of jobs that have ended, and of uploads that never became a job."""
    owner = job_files.outerjoin(jobs, _c.id == job_files.c.job_id)
    query = sa.select(job_files.c.job_id, job_files.c.part).select_from(owner)
    abandoned = _c.id.is_(None) & (job_files.c.stored < time.time() - 3600)
    return fetch(connection, query.where(_c.finished_at.is_not(None) | abandoned))


def drop_file_part(connection: Connection, job_id: str, part: int) -> None:
    connection.execute(job_files.delete().filter_by(job_id=job_id, part=part))
