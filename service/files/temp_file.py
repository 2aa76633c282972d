"""Makes temporary files that cannot outlive their process, and so cannot escape an erasure."""

import os
import pickle
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryFile
from typing import Generic, TypeVar, cast

from service.domain.errors import Problem

Item = TypeVar("Item")


@contextmanager
def scratch_file() -> Iterator[Path]:
    """On Linux the file has no name. The path reaches it through this process's open files."""
    if sys.platform == "linux":
        with TemporaryFile() as file:
            yield Path(f"/proc/{os.getpid()}/fd/{file.fileno()}")
    else:
        with NamedTemporaryFile(prefix="creditline-") as file:
            yield Path(file.name)


class Spool(Generic[Item]):
    """A list that keeps its items on disk."""

    def __init__(self) -> None:
        self._file, self._starts = TemporaryFile(), list[int]()  # noqa: SIM115
        weakref.finalize(self, self._file.raw.close)

    def append(self, item: Item) -> None:
        self._starts.append(self._file.seek(0, os.SEEK_END))
        try:
            pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        except OSError as error:
            detail = "There is no room for the rows in the temporary folder, which TMPDIR names."
            # `Unavailable` would be reported as an outage of the database.
            raise Problem("disk_full", detail).with_status(503) from error

    def __getitem__(self, index: int) -> Item:
        self._file.seek(self._starts[index])
        return cast("Item", pickle.load(self._file))

    def __iter__(self) -> Iterator[Item]:
        return map(self.__getitem__, range(len(self._starts)))
