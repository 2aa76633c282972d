"""Works on a whole column of cells at once. Python sees only the distinct cells that need it."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from types import NoneType
from typing import Any, TypeAlias

import numpy as np
import orjson
from numpy.typing import NDArray

from service.domain.book.records import canonical
from service.files.arrow import pa, pc
from service.files.cells import unambiguous
from service.learning.arrays import Floats, Ints, Mask

Objects = NDArray[np.object_]
# An Arrow array, or Python's objects where a workbook or JSON mixes types in one column.
Cells: TypeAlias = "pa.Array | Objects"

_ARROW_TYPES = {str: "string", bool: "bool", int: "int64", float: "float64"}


def objects(values: Sequence[Any]) -> Objects:
    return np.fromiter(values, object, len(values))


def cells_of(values: Sequence[Any], ints_as_floats: bool = False) -> Cells:
    """With `ints_as_floats`, a mix of the two is a column of floats."""
    kinds = set(map(type, values)) - {NoneType}
    kind, *others = {float} if ints_as_floats and kinds == {int, float} else kinds or {str}
    if not others and kind in _ARROW_TYPES:
        with suppress(OverflowError, ValueError):
            return pa.array(values, _ARROW_TYPES[kind])
    return objects(values)


def is_text(cells: Cells) -> bool:
    return not isinstance(cells, np.ndarray) and cells.type == pa.string()


def values_of(cells: Cells) -> list[Any]:
    """Returns the cells as JSON would give them. So a date is text, and a decimal is a number."""
    if isinstance(cells, np.ndarray):
        return list(cells)
    if pa.types.is_temporal(cells.type):
        cells = texts_of(cells)
    elif pa.types.is_floating(cells.type):
        numbers = np.array(_doubles(cells)).tolist()
        return [x if math.isfinite(x) else None if math.isnan(x) else str(x) for x in numbers]
    elif pa.types.is_decimal(cells.type):
        return [None if x is None else _number(x) for x in cells.tolist()]
    return list(cells.tolist())


def _number(x: Decimal) -> int | float | str:
    """A whole number keeps all its digits, because it may be an id."""
    if x != (whole := int(x)):
        return float(x)
    return whole if abs(whole) < 2**63 else str(whole)


def _doubles(numbers: "pa.Array") -> "pa.Array":
    """Through text, a decimal or a single-precision 0.1 becomes the double that 0.1 stands for."""
    is_direct = numbers.type == pa.float64() or pa.types.is_integer(numbers.type)
    return (numbers if is_direct else numbers.cast("string")).cast("float64", safe=False)


def distinct(cells: Cells) -> tuple[list[Any], Ints]:
    """Returns the distinct cells in order of appearance, and each cell's index among them."""
    if not isinstance(cells, np.ndarray):
        encoded = cells.dictionary_encode(null_encoding="encode")
        return values_of(encoded.dictionary), encoded.indices.to_numpy()
    # In Python 1 equals True, so the type is part of the key. A list cannot be a key.
    keys = [id(x) if isinstance(x, list | dict) else (type(x), x) for x in cells]
    found = dict(zip(keys, cells, strict=True))
    index = {key: at for at, key in enumerate(found)}
    return list(found.values()), np.array([index[key] for key in keys], np.intp)


def mapped(function: Callable[[Any], Any], cells: Cells) -> Objects:
    values, indexes = distinct(cells)
    return objects(list(map(function, values)))[indexes]


def matches(texts: "pa.Array", pattern: str) -> Mask:
    """Whether each text has a match for a regular expression in RE2's syntax."""
    return np.array(pc.match_substring_regex(texts, pattern).fill_null(False))


def characters_of(texts: "pa.Array") -> bytes:
    """All the texts, run together. Searching this is far quicker than searching each text."""
    return bytes(texts.buffers()[2] or b"")


def rewritten(texts: "pa.Array", where: Mask, rewrite: Callable[[Any], str | None]) -> "pa.Array":
    if not where.any():
        return texts
    return pc.replace_with_mask(
        texts, where, pa.array(mapped(rewrite, texts.filter(where)), "string")
    )


def _text(cell: Any) -> str | None:
    if type(cell) in (int, float):
        return unambiguous(str(canonical(cell)))
    return None if cell is None else str(cell).lower() if type(cell) is bool else str(cell)


def texts_of(cells: Cells) -> "pa.Array":
    """Writes typed cells as text that reads back as the same values."""
    if isinstance(cells, np.ndarray):
        return pa.array(mapped(_text, cells), "string")
    kind = cells.type
    if pa.types.is_timestamp(kind):
        # Without its zone, a timestamp is in UTC.
        texts = cells.cast(pa.timestamp(kind.unit)).cast("string")
        return pc.binary_join_element_wise(texts, "Z" * bool(kind.tz), "")
    if pa.types.is_floating(kind):
        return _number_texts(_doubles(cells).to_numpy(zero_copy_only=False))
    if pa.types.is_decimal(kind):
        return pa.array(
            [None if x is None else unambiguous(f"{x:f}") for x in cells.tolist()], "string"
        )
    return cells.cast("string")


def _json_numbers(numbers: Floats, before: bytes = b"") -> "pa.Array":
    """Writes each number after a comma and `before`. orjson is thrice as fast as Arrow's cast."""
    listed = orjson.dumps(numbers + 0.0, option=orjson.OPT_SERIALIZE_NUMPY)
    data = (b"," + listed[1:-1] + b",").replace(b".0,", b",").replace(b",", b"," + before)
    starts = np.flatnonzero(np.frombuffer(data, np.uint8) == ord(",")).astype(np.int32)
    is_valid = np.packbits(~np.isnan(numbers), bitorder="little")
    return pa.StringArray.from_buffers(len(numbers), *map(pa.py_buffer, (starts, data, is_valid)))


def json_objects(columns: Mapping[str, NDArray[Any]], rows: int) -> "pa.Array":
    """Writes each row's values as the text that `field_texts.text_of` would give."""

    def members(name: str) -> "pa.Array":
        key, values = orjson.dumps(name) + b":", columns[name]
        if values.dtype != object:
            return _json_numbers(values, key)
        found, indexes = distinct(cells_of(values.tolist()))
        texts = [None if x is None else b"," + key + orjson.dumps(x) for x in found]
        return pa.array(texts, "string").take(indexes)

    parts = [*map(members, sorted(columns)), pa.repeat("}", rows)]
    joined = pc.binary_join_element_wise(*parts, "", null_handling="replace")
    return pc.binary_replace_slice(pc.ascii_ltrim(joined, ","), 0, 0, "{")


def _number_texts(numbers: Floats) -> "pa.Array":
    """Gives what `_text` would."""
    texts = pc.ascii_ltrim(_json_numbers(numbers), ",")
    # Exponents are written differently, and three decimals may need a zero after them.
    sizes = np.abs(numbers).clip(max=1e16)
    has_three = (sizes < 1000) & (sizes.round(3) == sizes) & (sizes.round(2) != sizes)
    if (unusual := (sizes > 0) & (sizes < 1e-4) | (sizes > 1e15) | has_three).any():
        own = pa.array(mapped(_text, pa.array(numbers[unusual])), "string")
        return pc.replace_with_mask(texts, unusual, own)
    return texts


def bare_numbers(cells: Cells, mark: str | None) -> Floats:
    """Casts the cells that are typed numbers, or only digits with a sign and this decimal mark.

    Every other cell gives NaN.
    """
    if isinstance(cells, np.ndarray):
        numbers = np.array([x if type(x) in (int, float) else None for x in cells], float)
    elif is_text(cells):
        numbers = np.array(_cast_texts(cells, {"point": ".", "comma": ",", None: ""}[mark]))
    elif pa.types.is_temporal(cells.type) or cells.type == pa.bool_():
        return np.full(len(cells), np.nan)
    else:
        numbers = np.array(_doubles(cells))
    # Adding zero turns -0 into 0.
    return np.where(np.isfinite(numbers), numbers + 0.0, np.nan)


def _cast_texts(texts: "pa.Array", mark: str) -> "pa.Array":
    def cast(is_bare: Mask) -> "pa.Array":
        bare = texts if is_bare.all() else pc.if_else(is_bare, texts, None)
        return (pc.replace_substring(bare, ",", ".") if mark == "," else bare).cast("float64")

    if not characters_of(texts).translate(None, f"0123456789-{mark}".encode()):
        # These characters make a number, except in a cell such as - or 1.2.3.
        with suppress(pa.ArrowInvalid):
            return cast(np.array(pc.binary_length(texts)) > 0)
    digits = rf"\d+[{mark}]?\d*|[{mark}]\d+" if mark else r"\d+"
    return cast(matches(texts, f"^-?(?:{digits})$"))
