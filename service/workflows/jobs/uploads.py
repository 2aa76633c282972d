"""Keeps uploaded files in the database, so that a process on any machine can read them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from service.domain import ids, limits
from service.domain.errors import NotFound
from service.files.temp_file import scratch_file
from service.store import jobs
from service.workflows.installation import Installation


def keep_upload(installation: Installation, path: Path) -> str:
    upload_id = ids.new_id()
    with path.open("rb") as file:
        for part, data in enumerate(iter(partial(file.read, limits.MEGABYTE), b"")):
            with installation.database.write() as connection:
                jobs.add_file_part(connection, upload_id, part, data)
    return upload_id


@contextmanager
def uploaded_file(installation: Installation, upload_id: str) -> Iterator[Path]:
    with scratch_file() as path:
        if re.match(ids.PATTERN, upload_id):
            with path.open("wb") as file:
                file.writelines(_parts(installation, upload_id))
        if not path.stat().st_size:
            detail = "This upload is empty, has expired, or went in an erasure. Send it again."
            raise NotFound("unknown_upload", detail)
        yield path


def _parts(installation: Installation, upload_id: str) -> Iterator[bytes]:
    with installation.database.read() as connection:
        yield from jobs.file_parts(connection, upload_id)
