"""The JSON text in which a record's fields are stored, written and read a page at a time.

A struct stands between the text and the columns, since it costs less than a dict.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec
from msgspec.structs import astuple

_ENCODER = msgspec.json.Encoder()


@lru_cache(64)
def _shape(kind: object, *names: str) -> type[msgspec.Struct]:
    # A field may have a name that Python keeps for itself.
    renamed = {f"at_{place}": name for place, name in enumerate(names)}
    members: list[Any] = [(member, kind, None) for member in renamed]
    return msgspec.defstruct("Fields", members, rename=renamed, omit_defaults=True, gc=False)


def text_of(values: Mapping[str, Any]) -> str:
    """Names in order and None left out. With canonical values, equal records get equal text."""
    return _ENCODER.encode({x: values[x] for x in sorted(values) if values[x] is not None}).decode()


def texts_of(columns: Mapping[str, Sequence[Any]], rows: int) -> list[str]:
    """The same, for each row."""
    if not (names := sorted(columns)):
        return ["{}"] * rows
    records = list(map(_shape(Any, *names), *(columns[name] for name in names)))
    return _ENCODER.encode_lines(records).decode().split("\n")[:-1]


def values_in(texts: Sequence[str], names: Sequence[str], kind: object = Any) -> list[Any]:
    """The named values of each text in turn, and None for any that is absent.

    Raises `msgspec.ValidationError` if one is not of the `kind`.
    """
    records = msgspec.json.Decoder(_shape(kind, *names)).decode_lines("\n".join(texts))
    return list(chain.from_iterable(map(astuple, records)))
