"""The domain's types are frozen msgspec structs. These turn them into JSON and into each other."""

from typing import Any, TypeVar

import msgspec

Kind = TypeVar("Kind", bound=msgspec.Struct)

# A number that keeps its spelling: 500 does not come back as 500.0.
Amount = int | float


def as_json(value: object) -> Any:
    """As the dictionaries and lists that a client would read."""
    return msgspec.json.decode(msgspec.json.encode(value))


def recast(source: msgspec.Struct, kind: type[Kind], **more: object) -> Kind:
    """As a wider or a narrower type. `more` gives the fields that `source` lacks."""
    shared = (name for name in kind.__struct_fields__ if name in source.__struct_fields__)
    return kind(**{name: getattr(source, name) for name in shared} | more)
