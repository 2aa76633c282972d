"""Writes and reads the JSON text in which a record's fields are stored.

A page of rows is read through a struct, which is faster than a dict.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec
from msgspec.structs import astuple

_ENCODER = msgspec.json.Encoder()


@lru_cache(64)
def _struct_type(kind: object, *names: str) -> type[msgspec.Struct]:
    # A field's name may be a Python keyword.
    renamed = {f"at_{place}": name for place, name in enumerate(names)}
    members: list[Any] = [(member, kind, None) for member in renamed]
    return msgspec.defstruct("Fields", members, rename=renamed, gc=False)


def text_of(values: Mapping[str, Any]) -> str:
    """Sorts the names and leaves out None, so that equal canonical records get equal text."""
    return _ENCODER.encode({x: values[x] for x in sorted(values) if values[x] is not None}).decode()


def values_in(texts: Sequence[str], names: Sequence[str], kind: object = Any) -> list[Any]:
    """Returns the named values of each text in one flat list, with None for an absent value.

    Raises `msgspec.ValidationError` if a value is not of the `kind`.
    """
    records = msgspec.json.Decoder(_struct_type(kind, *names)).decode_lines("\n".join(texts))
    return list(chain.from_iterable(map(astuple, records)))
