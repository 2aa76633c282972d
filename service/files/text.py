"""From bytes to text."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TextIO

import charset_normalizer

from service.domain import limits
from service.domain.errors import Invalid
from service.files.table import too_large

_UNREADABLE = "This is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV in UTF-8."


def _sample(path: Path) -> bytes:
    """The first stretch that is not plain ASCII, since a whole file may not fit in memory."""
    with path.open("rb") as file:
        blocks = iter(partial(file.read, 1 << 16), b"")
        block = next((block for block in blocks if not block.isascii()), b"")
        return block if b"\0" in block else block + file.readline(1 << 20)


class TextFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        matches = charset_normalizer.from_bytes(
            _sample(path), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10
        )
        # Windows text is hardly ever valid UTF-8 by chance, however likely its letters look.
        match = min(matches, key=lambda match: match.encoding != "utf_8", default=None)
        if match is None:
            raise Invalid("unreadable_file", _UNREADABLE)
        self._encoding = {"utf_8": "utf-8-sig"}.get(match.encoding, match.encoding)

    @contextmanager
    def opened(self, newline: str | None = "") -> Iterator[TextIO]:
        try:
            with self.path.open(encoding=self._encoding, newline=newline) as text:
                yield text
        except UnicodeError:
            raise Invalid("unreadable_file", _UNREADABLE) from None

    def read(self, characters: int = -1) -> str:
        with self.opened() as text:
            return text.read(characters)

    def count_lines(self) -> int:
        lines = 0
        with self.opened(newline=None) as text:
            for block in iter(partial(text.read, io.DEFAULT_BUFFER_SIZE * 64), ""):
                if "\0" in block[:100] and not lines:
                    raise Invalid("unreadable_file", _UNREADABLE)
                lines += block.count("\n")
                if lines > limits.FILE_ROWS + 1:
                    raise too_large("The file", limits.FILE_ROWS, "rows")
        return lines
