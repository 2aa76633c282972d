"""Decodes a text file, in the encoding that the user states or that chardet detects.

Each step around the one call of chardet stops a silent misread, and says which.
"""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TextIO

import chardet

from service.domain import limits
from service.domain.advice import Advice, Remark
from service.domain.errors import Invalid
from service.domain.text import listed, quoted
from service.files.table import LONGEST_LINE, too_large

# One code page only: a few names are too little to tell Windows-1252 from its neighbours.
_CANDIDATES = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
# Python has these codecs too. They are not character sets, and would change ids such as HQ\101.
_ESCAPE_CODECS = ("idna", "punycode", "raw-unicode-escape", "unicode-escape", "utf-7")
_BLOCK = 1 << 16


def _sample(path: Path) -> bytes:
    """Skips the ASCII start of a file, because chardet examines only the first bytes it gets."""
    with path.open("rb") as file:
        blocks = iter(partial(file.read, _BLOCK), b"")
        return next((block + file.read(_BLOCK) for block in blocks if not block.isascii()), b"")


def lines_of(text: TextIO) -> Iterator[str]:
    return iter(partial(text.readline, LONGEST_LINE), "")


class TextFile:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path, self._stated = path, encoding
        self._sample = b"" if encoding else _sample(path)
        detected = chardet.detect(self._sample, include_encodings=_CANDIDATES, compat_names=False)
        self._encoding = encoding or detected["encoding"]
        if not self._encoding:
            raise self._unreadable()

    def _unreadable(self) -> Invalid:
        tried = self._stated or "UTF-8, UTF-16 or Windows-1252"
        detail = f"This is not text in {tried}. Save it as CSV in UTF-8."
        advice = Advice("To read it in another encoding", "encoding", "windows-1250")
        return Invalid("unreadable_file", detail, advice=[advice])

    @property
    def notes(self) -> list[Remark]:
        """Almost any bytes decode as Windows-1252, so a person must check some of the words."""
        if self._stated or self._encoding != "cp1252":
            return []
        found = re.findall(r'[^ \t\r\n,;|"]{1,40}', self._sample.decode("cp1252", "replace"))
        accented = dict.fromkeys(word for word in found if not word.isascii())
        examples = sorted(accented, key=lambda word: -sum(not c.isascii() for c in word))[:3]
        return [
            f"Read the text as Windows-1252, which gives {listed(map(quoted, examples))}.",
            Advice("If those letters look wrong", "encoding", "windows-1250"),
        ]

    @contextmanager
    def opened(self, newline: str | None = "") -> Iterator[TextIO]:
        try:
            if codecs.lookup(str(self._encoding)).name in _ESCAPE_CODECS:
                raise LookupError
            with self.path.open(encoding=self._encoding, newline=newline) as text:
                # Python keeps a byte order mark when it is told utf-8 or utf-16-le.
                if text.read(1) != "\ufeff":
                    text.seek(0)
                yield text
        except UnicodeError:
            raise self._unreadable() from None
        except (LookupError, ValueError):
            detail = f"{quoted(self._stated)} is not an encoding, such as utf-8 or windows-1250."
            raise Invalid("unknown_encoding", detail) from None

    def read(self, characters: int = -1) -> str:
        with self.opened(newline=None) as text:
            return text.read(characters)

    def lines(self) -> Iterator[str]:
        with self.opened() as text:
            yield from lines_of(text)

    def count_lines(self) -> int:
        lines = 0
        with self.opened(newline=None) as text:
            for block in iter(partial(text.read, _BLOCK), ""):
                # UTF-16 with no byte order mark gives NULs.
                if "\0" in block[:100] and not lines:
                    raise self._unreadable()
                lines += block.count("\n")
                if lines > limits.FILE_ROWS + 1:
                    raise too_large("The file", limits.FILE_ROWS, "rows")
        return lines
