"""Converts the domain's frozen msgspec structs to JSON and to each other, and reads their types."""

from functools import reduce
from operator import or_
from types import NoneType
from typing import Annotated, Any, TypeVar, get_args, get_origin

import msgspec

AnyStruct = TypeVar("AnyStruct", bound=msgspec.Struct)
Declaration = TypeVar("Declaration")

Json = dict[str, Any]

# A number that keeps its spelling: 500 does not come back as 500.0.
Amount = int | float


def inner_type(annotation: Any) -> Any:
    """Returns the type without its `Annotated` and its `| None`."""
    if get_origin(annotation) is Annotated:
        annotation = get_args(annotation)[0]
    options = get_args(annotation)
    if NoneType not in options:
        return annotation
    return reduce(or_, (option for option in options if option is not NoneType))


def declared(annotation: Any, kind: type[Declaration]) -> Declaration | None:
    """Returns the object of this kind that an `Annotated` type carries."""
    extras = get_args(annotation)[1:] if get_origin(annotation) is Annotated else ()
    return next((extra for extra in extras if isinstance(extra, kind)), None)


def as_json(value: object) -> Any:
    """Converts a value to the dictionaries and lists that a client would read."""
    return msgspec.json.decode(msgspec.json.encode(value))


def copy_as(source: msgspec.Struct, kind: type[AnyStruct], **more: object) -> AnyStruct:
    """Copies a struct's fields into another type. `more` gives the fields that `source` lacks."""
    shared = (name for name in kind.__struct_fields__ if name in source.__struct_fields__)
    return kind(**{name: getattr(source, name) for name in shared} | more)
