"""From bytes to text. One call of chardet finds the encoding, and four things stand around it:

- chardet reads only the start of what it is given, so it gets the first stretch that is not ASCII.
- Any bytes make some text in Windows-1252, so a note shows words for a person to check.
- Python has codecs that are no character sets. Some make text that no reply can hold.
- Python keeps a byte order mark when it is told utf-8, and takes the NULs of unmarked UTF-16 for
  text. Either would end up in the headers.
"""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TextIO

import chardet

from service.domain import limits
from service.domain.advice import Advice, Remark
from service.domain.errors import Invalid
from service.domain.text import listed, quoted
from service.files.table import too_large

# One code page only: a few names are too little to tell Windows-1252 from its neighbours.
_DETECTED = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_NO_CHARACTER_SETS = ("idna", "punycode", "raw-unicode-escape", "unicode-escape", "utf-7")


def _sample(path: Path) -> bytes:
    with path.open("rb") as file:
        blocks = iter(partial(file.read, 1 << 16), b"")
        return next((block + file.read(1 << 16) for block in blocks if not block.isascii()), b"")


def _codec(name: str) -> str:
    with suppress(LookupError, ValueError):
        if "a".encode(name) and (codec := codecs.lookup(name).name) not in _NO_CHARACTER_SETS:
            return codec
    detail = f"{quoted(name)} is no encoding. Give one such as utf-8, windows-1250 or shift_jis."
    raise Invalid("unknown_encoding", detail)


class TextFile:
    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path, self._stated = path, encoding
        self._sample = b"" if encoding else _sample(path)
        name = encoding or chardet.detect(self._sample, include_encodings=_DETECTED)["encoding"]
        if not name:
            raise self._unreadable()
        self._encoding = _codec(name)

    def _unreadable(self) -> Invalid:
        tried = self._stated or "UTF-8, UTF-16 or Windows-1252"
        detail = f"This is not text in {tried}. Save it as CSV in UTF-8."
        advice = Advice("To read it in another encoding", "encoding", "windows-1250")
        return Invalid("unreadable_file", detail, advice=[advice])

    @property
    def notes(self) -> list[Remark]:
        if self._stated or self._encoding != "cp1252":
            return []
        found = re.findall(r'[^ \t\r\n,;|"]{1,40}', self._sample.decode("cp1252", "replace"))
        odd = dict.fromkeys(word for word in found if not word.isascii())
        examples = sorted(odd, key=lambda word: -sum(not c.isascii() for c in word))[:3]
        return [
            f"Read the text as Windows-1252, which gives {listed(map(quoted, examples))}.",
            Advice("If the text is misspelt in Windows-1252", "encoding", "windows-1250"),
        ]

    @contextmanager
    def opened(self, newline: str | None = "") -> Iterator[TextIO]:
        try:
            with self.path.open(encoding=self._encoding, newline=newline) as text:
                if text.read(1) != "\ufeff":
                    text.seek(0)
                yield text
        except UnicodeError:
            raise self._unreadable() from None

    def read(self, characters: int = -1) -> str:
        with self.opened(newline=None) as text:
            return text.read(characters)

    def count_lines(self) -> int:
        lines = 0
        with self.opened(newline=None) as text:
            for block in iter(partial(text.read, io.DEFAULT_BUFFER_SIZE * 64), ""):
                if "\0" in block[:100] and not lines:
                    raise self._unreadable()
                lines += block.count("\n")
                if lines > limits.FILE_ROWS + 1:
                    raise too_large("The file", limits.FILE_ROWS, "rows")
        return lines
