"""Parsing JSON, and refusing an object that has one key twice."""

import json
from collections import Counter
from contextlib import suppress
from itertools import chain
from typing import Any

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


def _outer_keys(document: object) -> int:
    """Of an object, and the objects in its members and its lists. In a batch, that is all keys."""
    if type(document) is not dict:
        return 0
    inner = chain.from_iterable(x if type(x) is list else (x,) for x in document.values())
    return len(document) + sum([len(x) for x in inner if type(x) is dict])


def refuse_repeated_keys(data: bytes | str, document: object, where: str = "An object") -> None:
    """orjson keeps a repeated key's last value, so the text then has a colon too many.

    If each colon belongs to a key that was kept, there is no need to write the document back.
    """

    def check(pairs: list[tuple[str, object]]) -> None:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise Malformed("bad_json", f"{where} has the key {quoted(key)} twice.")

    raw = data.encode() if isinstance(data, str) else data
    if (colons := raw.count(b":")) == _outer_keys(document):
        return
    # Nesting too deep for these two is refused by whatever reads the document.
    with suppress(orjson.JSONEncodeError, RecursionError):
        if colons != orjson.dumps(document).count(b":") or b"\\u003" in raw:
            json.loads(raw, object_pairs_hook=check)
