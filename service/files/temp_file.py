"""Makes a temporary file that cannot outlive its process, and so cannot escape an erasure."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryFile


@contextmanager
def scratch_file() -> Iterator[Path]:
    """On Linux the file has no name. The path reaches it through this process's open files."""
    if sys.platform == "linux":
        with TemporaryFile() as file:
            yield Path(f"/proc/{os.getpid()}/fd/{file.fileno()}")
    else:
        with NamedTemporaryFile(prefix="creditline-") as file:
            yield Path(file.name)
