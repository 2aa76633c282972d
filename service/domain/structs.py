"""The domain's types are frozen msgspec structs. These turn them into JSON and into each other."""

from typing import Any, TypeVar

import msgspec

AnyStruct = TypeVar("AnyStruct", bound=msgspec.Struct)

Json = dict[str, Any]

# A number that keeps its spelling: 500 does not come back as 500.0.
Amount = int | float


def as_json(value: object) -> Any:
    """As the dictionaries and lists that a client would read."""
    return msgspec.json.decode(msgspec.json.encode(value))


def copy_as(source: msgspec.Struct, kind: type[AnyStruct], **more: object) -> AnyStruct:
    """As a wider or a narrower type. `more` gives the fields that `source` lacks."""
    shared = (name for name in kind.__struct_fields__ if name in source.__struct_fields__)
    return kind(**{name: getattr(source, name) for name in shared} | more)
