"""Compares users' text, and quotes it in messages."""

import difflib
import re
import unicodedata
from collections.abc import Iterable

import orjson

CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")


def quoted(value: object) -> str:
    """Returns a user's value as text that is short enough to quote in a message."""
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    text = ascii(value) if CONTROL_CHARACTER.search(str(value)) else orjson.dumps(value).decode()
    return text if len(text) <= 60 else text[:57] + "..."


def folded(text: str) -> str:
    """Normalises case and spacing, so that texts can be compared."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def listed(values: Iterable[str], most: int = 20) -> str:
    names = list(values)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def suggestion(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name[:80].lower(), list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""
