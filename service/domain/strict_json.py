"""Parses JSON, and refuses an object that has the same key twice."""

import json
from collections import Counter
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import orjson

from service.domain.errors import Malformed
from service.domain.text import quoted


def parse_json(data: bytes | str) -> Any:
    try:
        document = orjson.loads(data)
    except orjson.JSONDecodeError as error:
        raise Malformed("bad_json", f"Not valid JSON: {error}.") from None
    refuse_repeated_keys(data, document)
    return document


def _colons(raw: bytes) -> int:
    """NumPy counts a long text several times as fast, but has a cost for each call."""
    if len(raw) < 4096:
        return raw.count(b":")
    return int(np.count_nonzero(np.frombuffer(raw, np.uint8) == ord(":")))


def _outer_keys(document: dict[str, Any]) -> int:
    """Counts the keys of an object and of the objects one level down: all keys, in a batch."""
    inner = chain.from_iterable(x if type(x) is list else (x,) for x in document.values())
    return len(document) + sum([len(x) for x in inner if type(x) is dict])


def refuse_repeated_keys(data: bytes | str, document: object, where: str = "An object") -> None:
    """Detects a repeated key by counting colons, since orjson silently keeps the last value.

    If there are as many colons as parsed keys, the document need not be serialised again.
    """

    def check(pairs: list[tuple[str, object]]) -> None:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise Malformed("bad_json", f"{where} has the key {quoted(key)} twice.")

    raw = data.encode() if isinstance(data, str) else data
    colons = _colons(raw)
    if type(document) is dict and (colons == len(document) or colons == _outer_keys(document)):
        return
    # Nesting that is too deep for orjson or json is refused later, by validation.
    with suppress(orjson.JSONEncodeError, RecursionError):
        if colons != _colons(orjson.dumps(document)) or b"\\u003" in raw:
            json.loads(raw, object_pairs_hook=check)
