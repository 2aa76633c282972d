"""Sample values for whatever a type declares, so that a test covers a new key by itself."""

from typing import Literal, get_args, get_origin

import msgspec

from service.domain.structs import Amount, inner_type


def sample_of(annotation, number=1):
    """A value that is not the default, and that differs from its neighbours'."""
    kind = inner_type(annotation)
    options = [x for x in get_args(kind) if x is not msgspec.UnsetType]
    if get_origin(kind) is Literal:
        return options[-1]
    if get_origin(kind) is tuple:
        return (sample_of(options[0], number),)
    if get_origin(kind) is dict:
        return {"key": sample_of(options[1], number)}
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        keys = enumerate(msgspec.structs.fields(kind), number)
        return kind(**{key.name: sample_of(key.type, n) for n, key in keys})
    plain = {bool: True, int: number, str: f"text {number}", float: number + 0.5}
    return (
        plain[kind] if kind in plain else sample_of(options[0] if kind != Amount else float, number)
    )
